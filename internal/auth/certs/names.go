package certs

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"slices"
)

// checkName applies the rule of Java and OpenSSL: the common name counts if the certificate has no DNS name.
func checkName(c *x509.Certificate, host string) error {
	if len(c.DNSNames) == 0 && c.Subject.CommonName != "" {
		named := *c
		named.DNSNames = []string{c.Subject.CommonName}
		c = &named
	}
	return c.VerifyHostname(host)
}

// ForServer returns a copy of a client's configuration that verifies the server as Kafka's clients do.
// The host is the name to verify, unless the configuration has one.
func ForServer(base *tls.Config, host string) *tls.Config {
	config := base.Clone()
	if config.ServerName == "" {
		config.ServerName = host
	}
	if config.VerifyConnection != nil { // It trusts one certificate only.
		return config
	}
	// The standard check ignores the common name, so verifyServer replaces it.
	config.InsecureSkipVerify = true
	config.VerifyConnection = func(state tls.ConnectionState) error {
		if err := verifyServer(state.PeerCertificates, config.RootCAs, config.ServerName); err != nil {
			return &tls.CertificateVerificationError{UnverifiedCertificates: state.PeerCertificates, Err: err}
		}
		return nil
	}
	return config
}

func verifyServer(sent []*x509.Certificate, roots *x509.CertPool, host string) error {
	leaf, options := sent[0], x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
	for _, intermediate := range sent[1:] {
		options.Intermediates.AddCert(intermediate)
	}
	chains, err := leaf.Verify(options)
	if err != nil || leaf.VerifyHostname(host) == nil {
		return err
	}
	if err := checkName(leaf, host); err != nil {
		return err
	}
	// Verify has not held the common name to an authority's constraints.
	if !slices.ContainsFunc(chains, allowsAnyName) {
		return errors.New("its name is only in its common name, and its authority may sign only some names")
	}
	return nil
}

func allowsAnyName(chain []*x509.Certificate) bool {
	return !slices.ContainsFunc(chain, func(c *x509.Certificate) bool {
		return len(c.PermittedDNSDomains)+len(c.ExcludedDNSDomains) > 0
	})
}
