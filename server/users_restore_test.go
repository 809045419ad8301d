package server_test

import (
	"crypto/tls"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/auth/certs"
	"skerry/internal/testkit/s3test"
	"skerry/server"
)

func TestUsersAndACLsSurviveARestore(t *testing.T) {
	const guarded = "[security]\nacls = true\n" + quickRefusals + "super.users = 'User:ANONYMOUS'\n"
	b, s3 := newLockedBox(t, ""), s3test.Start(t)
	old := startWith(t, tieredOptions(t, s3, guarded))
	old.alterUser(upsertion("bob", 1, "builder"), nil)
	old.alterUser(upsertion("gone", 1, "builder"), nil)
	old.alterUser(deletion("gone", 1), nil)
	allowed := request[*kmsg.CreateACLsResponse](old, 3,
		&kmsg.CreateACLsRequest{Creations: []kmsg.CreateACLsRequestCreation{{
			ResourceType: kmsg.ACLResourceTypeTopic, ResourceName: "events",
			ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
			Principal:           "User:bob", Host: "*", Operation: kmsg.ACLOperationRead,
			PermissionType: kmsg.ACLPermissionTypeAllow,
		}}})
	old.expect("an ACL", allowed.Results[0].ErrorCode, nil)
	written := old.fillSite()

	locked := guarded + "[[listener]]\n" + allMechanisms + strings.ReplaceAll(withTLS, "server.",
		filepath.Join(b.dir, "server."))
	options := tieredOptions(t, s3, locked)
	_, err := server.Restore(t.Context(), options, func(string) {})
	b.must(err)
	restored := startWith(t, options)
	logIn := func(user string) (*operator, error) {
		o := restored.another()
		o.conn = tls.Client(o.conn, b.tlsConfig(certs.Files{}))
		_, err := o.logIn(1, mechanismsFor(user, "builder")[1])
		return o, err
	}
	o, err := logIn("bob")
	b.must(err)
	o.expectEvents(written) // from the bucket, over TLS
	o.expect("a topic without an ACL", o.fetchFrom(0, "scratch")[0].ErrorCode, kerr.TopicAuthorizationFailed)
	if _, err := logIn("gone"); err == nil {
		t.Error("a deleted user logged in")
	}
}
