package certs_test

import (
	"bytes"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/pem"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"skerry/internal/auth/certs"
	"skerry/internal/testkit/certstest"
)

// The expected names are those of Java's X500Principal.getName, which Kafka uses.
func TestSubjectsAreWrittenAsKafkaWritesThem(t *testing.T) {
	type name = pkix.AttributeTypeAndValue
	cn := asn1.ObjectIdentifier{2, 5, 4, 3}
	org := asn1.ObjectIdentifier{2, 5, 4, 10}
	unit := asn1.ObjectIdentifier{2, 5, 4, 11}
	domain := asn1.ObjectIdentifier{0, 9, 2342, 19200300, 100, 1, 25}
	email := asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 9, 1}
	ascii := func(text string) asn1.RawValue { return asn1.RawValue{Tag: asn1.TagIA5String, Bytes: []byte(text)} }
	for want, subject := range map[string]pkix.RDNSequence{
		`CN=pump-4,O=Acme`:                 {{name{Type: org, Value: "Acme"}}, {name{Type: cn, Value: "pump-4"}}},
		`O=Acme,CN=pump-4`:                 {{name{Type: cn, Value: "pump-4"}}, {name{Type: org, Value: "Acme"}}},
		`CN=a\,O\=Acme`:                    {{name{Type: cn, Value: "a,O=Acme"}}},
		`CN=\ Bjørn \#1\ ,O=Acme`:          {{name{Type: org, Value: "Acme"}}, {name{Type: cn, Value: " Bjørn #1 "}}},
		`CN=a+OU=b`:                        {{name{Type: cn, Value: "a"}, name{Type: unit, Value: "b"}}},
		`1.2.840.113549.1.9.1=#1603614062`: {{name{Type: email, Value: ascii("a@b")}}},
		`DC=example`:                       {{name{Type: domain, Value: ascii("example")}}},
		`2.5.4.5=#130137`:                  {{name{Type: asn1.ObjectIdentifier{2, 5, 4, 5}, Value: "7"}}},
	} {
		raw, err := asn1.Marshal(subject)
		if got := certs.Subject(&x509.Certificate{RawSubject: raw}); err != nil || got != want {
			t.Errorf("got %s (%v), want %s", got, err, want)
		}
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	ca := certstest.NewAuthority(t.TempDir(), "ca")
	good, other := ca.Issue("good"), ca.Issue("other")
	read := func(path string) string {
		text, _ := os.ReadFile(path)
		return string(text)
	}
	save := func(text string) string {
		path := filepath.Join(t.TempDir(), "saved")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	windows := func(path string) string { return save("\ufeff" + strings.ReplaceAll(read(path), "\n", "\r\n")) }
	joined := func(path, with string) string { return save(strings.ReplaceAll(read(path), "\n", with)) }
	for files, want := range map[certs.Files]string{
		{Cert: windows(good.Cert), Key: windows(good.Key), CA: windows(good.CA)}:                             "",
		{Cert: save(read(good.Key) + read(good.Cert))}:                                                       "",
		{Cert: joined(good.Cert, " "), Key: joined(good.Key, ""), CA: joined(good.CA, `\n`)}:                 "",
		{Cert: joined(good.Cert, " \\\n  "), Key: joined(good.Key, "\n\n\t"), CA: joined(good.CA, "\u00a0")}: "",
		{CA: save("\ufeff" + read(good.CA) + "\ufeff" + read(other.Cert))}:                                   "",
		{CA: save(strings.TrimSpace(read(good.CA)) + read(other.Cert))}:                                      "",
		{CA: save(read(good.CA) + withNegativeSerial(t, read(other.Cert)))}:                                  "",
		{
			Cert: save(read(good.CA) + read(good.Cert)), Key: good.Key,
		}: "wrong order: certificate 2 of 2",
		{
			CA: save(read(good.CA)[:100] + read(good.CA)),
		}: "cut short",
		{
			Cert: good.Cert, Key: other.Key,
		}: "does not match",
		{
			Cert: good.Key, Key: good.Cert,
		}: "no certificate in PEM form",
		{
			CA: save(read(good.CA) + read(good.CA)[:100]),
		}: "cut short",
		{
			Cert: good.Cert, Key: save("-----BEGIN ENCRYPTED PRIVATE KEY-----"),
		}: "passphrase",
		{CA: "/dev/zero"}: "over 1MiB",
	} {
		if _, err := files.Load(); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", files, err, want)
		}
	}
}

// withNegativeSerial sets the sign bit of a certificate's serial number, since the standard library makes no such one.
func withNegativeSerial(t *testing.T, text string) string {
	block, _ := pem.Decode([]byte(text))
	version3 := []byte{0xa0, 3, 2, 1, 2}
	at := bytes.Index(block.Bytes, version3) + len(version3) + 2 // past the serial's tag and length
	block.Bytes[at] = 0x90
	if c, err := x509.ParseCertificate(block.Bytes); err != nil || c.SerialNumber.Sign() >= 0 {
		t.Fatalf("the serial number is not negative, or is refused: %v", err)
	}
	return string(pem.EncodeToMemory(block))
}
