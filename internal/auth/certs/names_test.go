package certs_test

import (
	"crypto/tls"
	"crypto/x509"
	"log/slog"
	"net/netip"
	"testing"

	"skerry/internal/auth/certs"
	"skerry/internal/testkit/certstest"
)

func withoutSAN(c *x509.Certificate) { c.DNSNames, c.IPAddresses = nil, nil }

func load(t *testing.T, files certs.Files) *certs.Material {
	t.Helper()
	material, err := files.Load()
	if err != nil {
		t.Fatal(err)
	}
	return material
}

func TestAServerIsVerifiedAsKafkasClientsDo(t *testing.T) {
	dir := t.TempDir()
	ca, foreign := certstest.NewAuthority(dir, "ca"), certstest.NewAuthority(t.TempDir(), "ca")
	limited := certstest.NewAuthority(t.TempDir(), "limited", func(c *x509.Certificate) {
		c.PermittedDNSDomains = []string{"other.example"}
	})
	forClients := func(c *x509.Certificate) { c.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth} }
	for name, c := range map[string]struct {
		server  certs.Files
		ca      *certstest.Authority
		host    string
		trusted bool
	}{
		"a DNS name":                  {ca.Issue("a"), ca, "localhost", true},
		"an address":                  {ca.Issue("b"), ca, "127.0.0.1", true},
		"a common name":               {ca.Issue("c.example", withoutSAN), ca, "C.example", true},
		"a wildcard common name":      {ca.Issue("*.d.example", withoutSAN), ca, "x.d.example", true},
		"another common name":         {ca.Issue("e.example", withoutSAN), ca, "x.example", false},
		"a common name beside a SAN":  {ca.Issue("f.example"), ca, "f.example", false},
		"an address as a common name": {ca.Issue("127.0.0.1", withoutSAN), ca, "127.0.0.1", false},
		"no host":                     {ca.Issue("g.example", withoutSAN), ca, "", false},
		"another authority":           {foreign.Issue("h.example", withoutSAN), ca, "h.example", false},
		"an expired one": {
			ca.Issue("i.example", withoutSAN, certstest.ExpiresIn(-1e10)), ca, "i.example", false,
		},
		"a client's":                  {ca.Issue("j.example", withoutSAN, forClients), ca, "j.example", false},
		"a name that may not be used": {limited.Issue("k.example", withoutSAN), limited, "k.example", false},
	} {
		config := certs.ForServer(&tls.Config{RootCAs: load(t, certs.Files{CA: c.ca.File}).CAs}, c.host)
		sent := []*x509.Certificate{load(t, c.server).Own[0].Leaf}
		if err := config.VerifyConnection(tls.ConnectionState{PeerCertificates: sent}); (err == nil) != c.trusted {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestAClientIsToldANameOfTheCertificate(t *testing.T) {
	ca := certstest.NewAuthority(t.TempDir(), "ca")
	both, box, local := ca.Issue("both"), ca.Issue("box", withoutSAN), ca.Issue("localhost", withoutSAN)
	for _, c := range []struct {
		files                            certs.Files
		configured, reached, asked, want string
	}{
		{both, "localhost", "127.0.0.1", "", "localhost"},
		{both, "0.0.0.0", "127.0.0.1", "localhost", "127.0.0.1"},
		{box, "box", "192.0.2.1", "", "box"},
		{box, "", "192.0.2.1", "box", "box"},
		{box, "other", "192.0.2.1", "another", "192.0.2.1"},
		{local, "127.0.0.1", "127.0.0.1", "", "localhost"},
	} {
		server, err := certs.NewServer(c.files, slog.New(slog.DiscardHandler))
		if err != nil {
			t.Fatal(err)
		}
		if got := server.HostFor(c.configured, netip.MustParseAddr(c.reached), c.asked); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}
