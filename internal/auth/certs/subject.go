package certs

import (
	"crypto/x509"
	"encoding/asn1"
	"fmt"
	"slices"
	"strings"
)

// keywords are the attribute names of RFC 2253. The standard library's names differ, so ACLs written for Kafka would
// not match them.
var keywords = map[string]string{
	"2.5.4.3": "CN", "2.5.4.6": "C", "2.5.4.7": "L", "2.5.4.8": "ST", "2.5.4.9": "STREET", "2.5.4.10": "O",
	"2.5.4.11":                  "OU",
	"0.9.2342.19200300.100.1.1": "UID", "0.9.2342.19200300.100.1.25": "DC",
}

type attribute struct {
	Type  asn1.ObjectIdentifier
	Value asn1.RawValue
}

// attributeSET has the suffix by which encoding/asn1 knows a set.
type attributeSET []attribute

// Subject returns a certificate's subject as Java writes it, such as "CN=pump-4,O=Acme".
func Subject(c *x509.Certificate) string {
	var sets []attributeSET
	_, _ = asn1.Unmarshal(c.RawSubject, &sets) // x509 has parsed it
	var parts []string
	for _, set := range slices.Backward(sets) {
		var values []string
		for _, a := range set {
			values = append(values, a.String())
		}
		parts = append(parts, strings.Join(values, "+"))
	}
	return strings.Join(parts, ",")
}

func (a attribute) String() string {
	keyword, known := keywords[a.Type.String()]
	var text string
	if !known {
		return fmt.Sprintf("%s=#%x", a.Type, a.Value.FullBytes)
	}
	if _, err := asn1.Unmarshal(a.Value.FullBytes, &text); err != nil {
		return fmt.Sprintf("%s=#%x", keyword, a.Value.FullBytes)
	}
	start, end := len(text)-len(strings.TrimLeft(text, " \r")), len(strings.TrimRight(text, " \r"))
	var escaped strings.Builder
	for i, r := range text {
		switch {
		case r == 0:
			escaped.WriteString(`\00`)
			continue
		case i < start || i >= end || strings.ContainsRune(`,=+<>#;"\`, r):
			escaped.WriteByte('\\')
		}
		escaped.WriteRune(r)
	}
	return keyword + "=" + escaped.String()
}
