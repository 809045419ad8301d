package health

import (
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
