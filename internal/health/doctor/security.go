package doctor

import (
	"fmt"
	"time"

	"skerry/internal/health"
)

// A certificate gets a finding at a fixed time before it expires, or at a fraction of its life if that is shorter.
// Otherwise a short-lived certificate would always have a finding.
const (
	expiryWarning, warningShare   = 30 * 24 * time.Hour, 4
	expiryCritical, criticalShare = 3 * 24 * time.Hour, 12
)

func expiringCertificates(f *Facts) (findings []health.Finding) {
	if f.Security == nil {
		return nil
	}
	for _, c := range f.Security.Certificates {
		if finding, found := judgeCertificate(c, f.Time); found {
			findings = append(findings, finding)
		}
	}
	health.SortFindings(findings)
	return findings
}

func judgeCertificate(c health.Certificate, now time.Time) (health.Finding, bool) {
	left, life := c.NotAfter.Sub(now), c.NotAfter.Sub(c.NotBefore)
	finding := health.Finding{
		Rule: "certificate-expiry", Subject: c.Subject, Severity: health.Critical,
		Evidence: []string{
			fmt.Sprintf("It is in %s, and is valid from %s to %s.",
				c.File, c.NotBefore.UTC().Format(time.RFC3339), c.NotAfter.UTC().Format(time.RFC3339)),
		},
		Advice: "Put a new certificate and key in the same files. " +
			"New connections get them at once, and open ones stay.",
	}
	what := "The certificate " + health.Quote(c.Subject)
	if c.Authority {
		what, finding.Advice = "The clients' authority "+health.Quote(c.Subject),
			"Add its successor to the file, renew the clients' certificates, and then remove it."
	}
	switch {
	case now.Before(c.NotBefore):
		finding.What = fmt.Sprintf("%s is not valid for another %s.", what, health.Duration(c.NotBefore.Sub(now)))
		finding.Advice = "Check this box's clock, and that of the machine that issued it."
	case left <= 0:
		finding.What = fmt.Sprintf("%s expired %s ago, so new connections that rely on it fail.",
			what, health.Duration(-left))
	case left < min(expiryWarning, life/warningShare):
		finding.What = fmt.Sprintf("%s expires in %s.", what, health.Duration(left))
		if left >= min(expiryCritical, life/criticalShare) {
			finding.Severity = health.Warning
		}
	default:
		return health.Finding{}, false
	}
	return finding, true
}

func unusableCertificates(f *Facts) (findings []health.Finding) {
	if f.Security == nil {
		return nil
	}
	for _, problem := range f.Security.Unusable {
		findings = append(findings, health.Finding{
			Rule: "certificate-files", Severity: health.Warning,
			What:     "A certificate's files have changed and cannot be used, so the broker would not start again.",
			Evidence: []string{problem},
			Advice:   "Fix the files; `skerry check` tests them. Until then the broker serves with the earlier ones.",
		})
	}
	return findings
}

func exposedSecrets(f *Facts) (findings []health.Finding) {
	if f.Security == nil {
		return nil
	}
	for _, file := range f.Security.Exposed {
		findings = append(findings, health.Finding{
			Rule: "secret-exposed", Subject: file, Severity: health.Warning,
			What:     "Every user of this box can read " + health.Quote(file) + ".",
			Evidence: []string{"It holds a key, a password, or hashes from which a weak password can be found."},
			Advice: "Let only the broker read it, as with `chgrp skerry FILE && chmod 640 FILE`. " +
				"If others have had the use of the box, replace what it holds.",
		})
	}
	return findings
}

const recentDenial = 10 * time.Minute

func accessControl(f *Facts) []health.Finding {
	switch a := f.Access; {
	case a == nil:
	case a.LockedDown:
		return []health.Finding{{
			Rule: "locked-down", Severity: health.Critical,
			What:     "Only super users are served, because stored ACLs may have been lost.",
			Evidence: []string{fmt.Sprintf("Clients have been denied %s.", health.Count(a.AllDenials(), "time"))},
			Advice: "The broker's log says what was lost. Check the rest with `skerry acl list`, as a super user. " +
				"Then stop the broker and run `skerry fsck --accept`.",
		}}
	case !a.ACLsOn && a.StoredACLs+a.DeclaredACLs > 0:
		return []health.Finding{{
			Rule: "acls-off", Severity: health.Warning,
			What: "ACLs are off, so every client may do everything.",
			Evidence: []string{
				fmt.Sprintf("The broker has %s, which it does not apply.",
					health.Count(a.StoredACLs+a.DeclaredACLs, "ACL")),
			},
			Advice: "Set acls = true under [security], and restart.",
		}}
	case a.LastDenial != nil && f.Time.Sub(a.LastDenial.Time) < recentDenial:
		d := a.LastDenial
		return []health.Finding{{
			Rule: "access-denied", Subject: d.Principal, Severity: health.Notice,
			What: fmt.Sprintf("%s may not %s the %s %s.",
				health.Quote(d.Principal), d.Operation, d.Resource, health.Quote(d.Name)),
			Evidence: []string{
				fmt.Sprintf("Its %s request from %s was denied %s ago.",
					d.API, d.Host, health.Duration(f.Time.Sub(d.Time))),
				fmt.Sprintf("Clients have been denied %s since the start.", health.Count(a.AllDenials(), "time")),
			},
			Advice: "If it should be allowed to, use `skerry acl add`. The broker's log names the other denials.",
		}}
	}
	return nil
}
