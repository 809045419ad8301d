package health

import (
	"time"
)

// Verification is the result of checking all that a broker claims to have uploaded and forwarded.
// A part is left out if the broker does not do that, or was not asked.
type Verification struct {
	Bucket   *Verdict `json:"bucket,omitempty"`
	Upstream *Verdict `json:"upstream,omitempty"`
}

// Verdict is the result for the bucket, or for the upstreams.
type Verdict struct {
	Unproven []Unproven `json:"unproven"`
	// Omitted counts the ranges past MaxUnproven.
	Omitted int `json:"omitted_ranges,omitempty"`
	// Problem is why the check could not be finished.
	Problem string `json:"problem,omitempty"`
}

// MaxUnproven is how many ranges a Verdict lists.
const MaxUnproven = 10_000

// NewVerdict keeps the ranges that were found before any failure.
func NewVerdict(unproven []Unproven, failure error) *Verdict {
	listed := min(len(unproven), MaxUnproven)
	v := &Verdict{Unproven: append([]Unproven{}, unproven[:listed]...), Omitted: len(unproven) - listed}
	if failure != nil {
		v.Problem = failure.Error()
	}
	return v
}

// Proof is the latest check that records really are in the bucket, or upstream. Retention relies on that when it
// deletes the local copies.
type Proof struct {
	// ProvenAt is when a check last passed. It is left out until one has.
	ProvenAt *time.Time `json:"proven_at,omitempty"`
	// Problem is why the latest check failed. A check that could not reach the other side has not failed.
	Problem string `json:"problem,omitempty"`
}

// Unproven is a range of offsets that a verification could not find intact.
type Unproven struct {
	// Topic is empty if the problem is not in one partition, as with a manifest that does not decode.
	Topic       string `json:"topic,omitempty"`
	Partition   int32  `json:"partition"`
	FirstOffset int64  `json:"first_offset"`
	LastOffset  int64  `json:"last_offset"`
	Reason      string `json:"reason"`
}

// Progress is told how much of a verification is done, in any unit. The total may change between calls.
type Progress func(done, total int64)
