// Package certstest issues certificates for tests and benchmarks.
package certstest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"time"

	"skerry/internal/auth/certs"
)

// An Authority keeps its files in one directory. It panics if it cannot write there.
type Authority struct {
	// File holds its own certificate.
	File string

	dir         string
	certificate *x509.Certificate
	key         *ecdsa.PrivateKey
}

const year = 365 * 24 * time.Hour

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// NewAuthority makes an authority, and writes NAME.pem.
func NewAuthority(dir, name string, edits ...func(*x509.Certificate)) *Authority {
	a := &Authority{
		File: filepath.Join(dir, name+".pem"), dir: dir, key: must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)),
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotBefore: time.Now().Add(-year), NotAfter: time.Now().Add(10 * year),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	for _, edit := range edits {
		edit(template)
	}
	der := must(x509.CreateCertificate(rand.Reader, template, template, a.key.Public(), a.key))
	a.certificate = must(x509.ParseCertificate(der))
	write(a.File, "CERTIFICATE", der)
	return a
}

// Issue writes NAME.pem and NAME.key, good for a year for a client or for a server
// on loopback, unless edits say otherwise. The result's CA is the authority's file.
func (a *Authority) Issue(name string, edits ...func(*x509.Certificate)) certs.Files {
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotBefore: time.Now().Add(-year), NotAfter: time.Now().Add(year),
		DNSNames: []string{"localhost"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	for _, edit := range edits {
		edit(template)
	}
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	files := certs.Files{Cert: filepath.Join(a.dir, name+".pem"), Key: filepath.Join(a.dir, name+".key"), CA: a.File}
	write(files.Cert, "CERTIFICATE",
		must(x509.CreateCertificate(rand.Reader, template, a.certificate, key.Public(), a.key)))
	write(files.Key, "PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(key)))
	return files
}

// ExpiresIn is an edit for Issue.
func ExpiresIn(d time.Duration) func(*x509.Certificate) {
	return func(c *x509.Certificate) { c.NotAfter = time.Now().Add(d) }
}

func write(path, kind string, der []byte) {
	if err := os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600); err != nil {
		panic(err)
	}
}
