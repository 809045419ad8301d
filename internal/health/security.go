package health

import (
	"fmt"
	"time"
)

// Security is the certificates in use and the logins so far. It is left out if it would be empty.
type Security struct {
	Certificates []Certificate `json:"certificates"`
	// Unusable says why changed files have not been taken into use.
	Unusable []string `json:"unusable,omitempty"`
	// Exposed lists the files with secrets that every user of the box can read.
	Exposed []string `json:"exposed_files,omitempty"`
	Logins  []Logins `json:"logins"`
}

// Certificate is one of the broker's own, or that of an authority for its clients.
type Certificate struct {
	File      string    `json:"file"`
	Subject   string    `json:"subject"`
	Authority bool      `json:"authority"`
	NotBefore time.Time `json:"not_before"`
	NotAfter  time.Time `json:"not_after"`
}

// Logins counts the attempts by a SASL mechanism, by "TLS" for handshakes, at the "admin" port, or with "none".
type Logins struct {
	Method    string `json:"method"`
	Succeeded uint64 `json:"succeeded"`
	Failed    uint64 `json:"failed"`
}

// A short-lived certificate is given shares of its life instead, or it would always be near its end.
const (
	expiryWarning, warningShare   = 30 * 24 * time.Hour, 4
	expiryCritical, criticalShare = 3 * 24 * time.Hour, 12
)

func expiringCertificates(f *Facts) (findings []Finding) {
	if f.Security == nil {
		return nil
	}
	for _, c := range f.Security.Certificates {
		if finding, found := judgeCertificate(c, f.Time); found {
			findings = append(findings, finding)
		}
	}
	SortFindings(findings)
	return findings
}

func judgeCertificate(c Certificate, now time.Time) (Finding, bool) {
	left, life := c.NotAfter.Sub(now), c.NotAfter.Sub(c.NotBefore)
	finding := Finding{
		Rule: "certificate-expiry", Subject: c.Subject, Severity: Critical,
		Evidence: []string{fmt.Sprintf("It is in %s, and is valid from %s to %s.", c.File, c.NotBefore.UTC().Format(time.RFC3339), c.NotAfter.UTC().Format(time.RFC3339))},
		Advice:   "Put a new certificate and key in the same files. New connections get them at once, and open ones stay.",
	}
	what := "The certificate " + quote(c.Subject)
	if c.Authority {
		what, finding.Advice = "The clients' authority "+quote(c.Subject), "Add its successor to the file, renew the clients' certificates, and then remove it."
	}
	switch {
	case now.Before(c.NotBefore):
		finding.What = fmt.Sprintf("%s is not valid for another %s.", what, Duration(c.NotBefore.Sub(now)))
		finding.Advice = "Check this box's clock, and that of the machine that issued it."
	case left <= 0:
		finding.What = fmt.Sprintf("%s expired %s ago, so new connections that rely on it fail.", what, Duration(-left))
	case left < min(expiryWarning, life/warningShare):
		if finding.What = fmt.Sprintf("%s expires in %s.", what, Duration(left)); left >= min(expiryCritical, life/criticalShare) {
			finding.Severity = Warning
		}
	default:
		return Finding{}, false
	}
	return finding, true
}

func unusableCertificates(f *Facts) (findings []Finding) {
	if f.Security == nil {
		return nil
	}
	for _, problem := range f.Security.Unusable {
		findings = append(findings, Finding{
			Rule: "certificate-files", Severity: Warning,
			What:     "A certificate's files have changed and cannot be used, so the broker would not start again.",
			Evidence: []string{problem},
			Advice:   "Mend the files; `skerry check` tests them. Until then the broker serves with the earlier ones.",
		})
	}
	return findings
}

func exposedSecrets(f *Facts) (findings []Finding) {
	if f.Security == nil {
		return nil
	}
	for _, file := range f.Security.Exposed {
		findings = append(findings, Finding{
			Rule: "secret-exposed", Subject: file, Severity: Warning,
			What:     "Every user of this box can read " + quote(file) + ".",
			Evidence: []string{"It holds a key, a password, or hashes from which a weak password can be found."},
			Advice: "Let only the broker read it, as with `chgrp skerry FILE && chmod 640 FILE`. " +
				"If others have had the use of the box, replace what it holds.",
		})
	}
	return findings
}
