package health

import "time"

// Proof is the latest check of a claim that lets retention delete: that records are in the bucket, or upstream.
type Proof struct {
	// ProvenAt is when a check last passed. It is left out until one has.
	ProvenAt *time.Time `json:"proven_at,omitempty"`
	// Problem is why the latest check failed. A check that could not reach the other side has not failed.
	Problem string `json:"problem,omitempty"`
}

// Unproven is a range of offsets that a verification cannot vouch for.
type Unproven struct {
	// Topic is empty if the trouble is with no one partition, such as a manifest that does not decode.
	Topic       string `json:"topic,omitempty"`
	Partition   int32  `json:"partition"`
	FirstOffset int64  `json:"first_offset"`
	LastOffset  int64  `json:"last_offset"`
	Reason      string `json:"reason"`
}

// Progress is told how much of a verification is done, in any unit. The total may change between calls.
type Progress func(done, total int64)
