package health

import (
	"time"
)

// Trace is where one record is.
type Trace struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
	// State is one of the record states below.
	State     string     `json:"state"`
	Timestamp *time.Time `json:"timestamp,omitempty"`
	// StartOffset and EndOffset are those of its partition.
	StartOffset int64 `json:"start_offset"`
	EndOffset   int64 `json:"end_offset"`

	OnDisk    bool       `json:"on_disk"`
	InBucket  *bool      `json:"in_bucket,omitempty"` // absent without tiering
	Upstreams []Upstream `json:"upstreams"`
	Groups    []Reader   `json:"groups"`
}

// These are the states of a Trace, which say what an offset holds.
const (
	Committed  = "committed"
	Undecided  = "undecided" // it is in or behind a transaction that is open
	Aborted    = "aborted"
	Marker     = "marker"
	Compacted  = "compacted"
	Deleted    = "deleted"
	NotWritten = "not-written"
	Unreadable = "unreadable"
)

// Upstream is what one [[forward]] section has done with the record.
type Upstream struct {
	Route  string `json:"forward"`
	Topic  string `json:"topic"`
	State  string `json:"state"`
	Reason string `json:"reason,omitempty"` // why it was set aside
}

// The states of an Upstream.
const (
	Sent      = "sent"
	Waiting   = "waiting"
	Filtered  = "filtered"
	SetAside  = "set-aside"
	NeverSent = "never-sent"
	Passed    = "passed"  // forwarding is beyond it, and cannot say whether it arrived
	Expired   = "expired" // it was sent, to a topic that need not keep it
)

// Reader is a group with an offset in the record's partition.
type Reader struct {
	Group  string `json:"group"`
	Offset int64  `json:"committed_offset"`
	Passed bool   `json:"passed"`
}
