package settings

import (
	"fmt"
	"strings"
	"time"

	"skerry/internal/auth/acl"
)

// SuperUsers names the one list that has semicolons between its items, because a certificate's subject has commas.
const SuperUsers = "super.users"

var accessSettings = []setting{
	{name: SuperUsers, kind: text, noPreset: true, hidden: true,
		doc: "The principals that ACLs do not apply to, as a list or with semicolons between them."},
	{name: "allow.everyone.if.no.acl.found", kind: boolean, preset: "false", hidden: true,
		doc: "Allow everything on a resource that no ACL is about."},
	{name: "quota.window.num", kind: integer, preset: "11", check: between(2, 100),
		doc: "The samples that a client's byte rate is measured over, from 2 to 100."},
	{name: "quota.window.size.seconds", kind: integer, preset: "1", check: between(1, 3600),
		doc: "The length of each sample."},
}

// Access holds the settings of ACLs and quotas.
type Access struct {
	acl.Options
	QuotaSamples int
	QuotaSample  time.Duration
}

func newAccess(static Values) (Access, error) {
	a := Access{
		Options:      acl.Options{AllowIfNoACL: static.orDefault("allow.everyone.if.no.acl.found") == "true"},
		QuotaSamples: int(toInt(static.orDefault("quota.window.num"))),
		QuotaSample:  time.Duration(toInt(static.orDefault("quota.window.size.seconds"))) * time.Second,
	}
	for text := range strings.SplitSeq(static[SuperUsers], ";") {
		if strings.TrimSpace(text) == "" {
			continue
		}
		principal, err := acl.ParsePrincipal(text)
		if err == nil && principal == acl.Everyone {
			err = fmt.Errorf("%s is not a wildcard here; name each user", principal)
		}
		if err != nil {
			return a, fmt.Errorf("%s: %w", SuperUsers, err)
		}
		a.SuperUsers = append(a.SuperUsers, principal)
	}
	return a, nil
}
