package health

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
