// Package certs reads certificates, keys and CAs from PEM files, for servers and for clients.
//
// A [Server] reads its files again at each handshake, so a renewed certificate needs no reload. [ForServer] gives a
// client the rules by which Kafka's clients check a host name, and [Subject] gives a client certificate the principal
// that Kafka would give it.
package certs

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
)

// Files names what one side of a connection needs. Each may be empty.
type Files struct {
	// Cert is this side's certificate, followed by any intermediates. Key is empty if the key is there too.
	Cert, Key string
	// CA holds the authorities that the other side's certificate must come from.
	CA string
}

// Material is what Files hold.
type Material struct {
	Own []tls.Certificate // none or one
	CAs *x509.CertPool    // nil if there is no such file

	chain, authorities []*x509.Certificate
}

// Load reads and checks the files.
func (f Files) Load() (*Material, error) {
	text, err := f.read()
	if err != nil {
		return nil, err
	}
	return f.parse(text)
}

// contents is the text of Files.
type contents struct{ cert, key, ca string }

func (f Files) read() (text contents, err error) {
	for i, into := range []*string{&text.cert, &text.key, &text.ca} {
		path := []string{f.Cert, f.Key, f.CA}[i]
		if path == "" {
			continue
		}
		if *into, err = readPEM(path); err != nil {
			return contents{}, err
		}
	}
	return text, nil
}

func (f Files) parse(text contents) (m *Material, err error) {
	m = new(Material)
	if f.Cert != "" {
		if m.chain, err = parseCertificates(text.cert); err != nil {
			return nil, fmt.Errorf("%s: %w", f.Cert, err)
		}
		keyPath, key := f.Key, text.key
		if f.Key == "" {
			keyPath, key = f.Cert, text.cert
		}
		pair, err := parsePair([]byte(text.cert), []byte(key))
		if err != nil {
			if at := ownerOf([]byte(key), m.chain); at > 0 {
				return nil, fmt.Errorf("%s is in the wrong order: certificate %d of %d is the key's own, "+
					"and must come first, before its issuers", f.Cert, at+1, len(m.chain))
			}
			return nil, fmt.Errorf("%s, as the key of %s: %w", keyPath, f.Cert, err)
		}
		m.Own = []tls.Certificate{pair}
	}
	if f.CA != "" {
		if m.authorities, err = parseCertificates(text.ca); err != nil {
			return nil, fmt.Errorf("%s: %w", f.CA, err)
		}
		m.CAs = x509.NewCertPool()
		for _, authority := range m.authorities {
			m.CAs.AddCert(authority)
		}
	}
	return m, nil
}

func parsePair(cert, key []byte) (tls.Certificate, error) {
	if bytes.Contains(key, []byte("BEGIN ENCRYPTED")) || bytes.Contains(key, []byte("Proc-Type: 4,ENCRYPTED")) {
		return tls.Certificate{},
			errors.New("it needs a passphrase; remove that with `openssl pkey`, and keep the file private")
	}
	return tls.X509KeyPair(cert, key)
}

// ownerOf returns the place in a chain of the certificate that a key belongs to, or -1.
func ownerOf(key []byte, chain []*x509.Certificate) int {
	return slices.IndexFunc(chain, func(c *x509.Certificate) bool {
		_, err := tls.X509KeyPair(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: c.Raw}), key)
		return err == nil
	})
}

// parseCertificates refuses a file that is half written, where the standard library would take what there is.
func parseCertificates(text string) (found []*x509.Certificate, err error) {
	for block, rest := pem.Decode([]byte(text)); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "CERTIFICATE" {
			continue
		}
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, err
		}
		found = append(found, certificate)
	}
	switch begun := bytes.Count([]byte(text), []byte("-----BEGIN CERTIFICATE-----")); {
	case begun == 0:
		return nil, errors.New(
			"there is no certificate in PEM form; convert DER, JKS or PKCS #12 with openssl or keytool")
	case begun != len(found):
		return nil, errors.New("a certificate is cut short or has been changed")
	}
	return found, nil
}

// TrustOnly makes a client accept the server that has the certificate in a file, under any name, and no other.
func TrustOnly(config *tls.Config, path string) error {
	text, err := readPEM(path)
	if err != nil {
		return err
	}
	chain, err := parseCertificates(text)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	config.InsecureSkipVerify = true // the check below is the stricter
	config.VerifyConnection = func(state tls.ConnectionState) error {
		if !state.PeerCertificates[0].Equal(chain[0]) {
			return &tls.CertificateVerificationError{Err: fmt.Errorf("it is not the one in %s", path)}
		}
		return nil
	}
	return nil
}
