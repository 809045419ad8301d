package health

import (
	"time"

	"skerry/internal/base/memory"
)

// NearShare is how much of a limit is in use when doctor begins to warn.
const NearShare = 0.8

// NearLimit is a kind of state that has reached NearShare of its limit.
type NearLimit struct {
	Kind    memory.Kind `json:"kind"`
	Held    int         `json:"held"`
	Limit   int         `json:"limit"`
	Creator *Creator    `json:"maker,omitempty"`
}

// Creator is the program that has created the most topics, groups or ids since the start. Of says which, and Latest is
// the name of the last one that it created.
type Creator struct {
	ClientID string `json:"client_id"`
	Host     string `json:"host"`
	Count    uint64 `json:"count"`
	Of       string `json:"of"`
	Latest   string `json:"latest"`
}

// RefusalCause sorts refusals by what an operator can do about them.
type RefusalCause string

// These are the causes of a refusal.
const (
	AtLimit         RefusalCause = "limit"
	FailedRead      RefusalCause = "read"
	FailedWrite     RefusalCause = "write"
	TooManyReplicas RefusalCause = "replicas"
)

// Refusal is the latest time that clients were sent one error code by one API.
// API and Code are empty for connections that were closed at a limit.
type Refusal struct {
	Cause    RefusalCause `json:"cause"`
	API      string       `json:"api,omitempty"`
	Code     string       `json:"code,omitempty"`
	Message  string       `json:"message,omitempty"`
	Time     time.Time    `json:"time"`
	ClientID string       `json:"client_id,omitempty"`
	Host     string       `json:"host"`
	Count    int64        `json:"count"` // since the start
}
