package api

import (
	"time"

	"skerry/internal/auth/quota"
)

// An answer takes many times the memory of the request that names its parts.
// These limits lie at or above what the coordinator can hold, so only a request
// that repeats itself or names what does not exist can exceed them.
const (
	// MaxNamedGroups limits one request. Past it, the first group alone is
	// answered, with INVALID_REQUEST.
	MaxNamedGroups = 20_000
	// MaxAnswerBytes limits the members or offsets in one response, each
	// counted as AnswerEntryBytes and its variable parts.
	MaxAnswerBytes   = 16 << 20
	AnswerEntryBytes = 64
)

// A Budget counts the stored bytes that one response repeats.
type Budget struct {
	Spent int
	limit int
}

// NewBudget returns the budget for one response.
func (c *Client) NewBudget() Budget { return Budget{limit: c.Scaled(MaxAnswerBytes)} }

// Exceeded reports whether more has been spent than the limit.
func (a *Budget) Exceeded() bool { return a.Spent > a.limit }

// Spend counts bytes, and reports whether the response still fits.
func (a *Budget) Spend(bytes int) (ok bool) {
	a.Spent += bytes
	return !a.Exceeded()
}

// Scaled raises a limit on requests or answers in step with the limits on the state that they name.
func (c *Client) Scaled(limit int) int {
	const unit = 1 << 10 // The product may not fit in 32 bits.
	return int(min(int64(limit)*int64(max(c.state.Store.Scale().Of(unit), unit))/unit, maxFrameBytes))
}

// MaxEntries limits the topics, partitions or resources that one request names. Each takes a few bytes to name, and up
// to hundreds to answer. The limit is above the most partitions that a broker can have, and is scaled with them.
const MaxEntries = 60_000

// MaxFetchWait caps a long poll, whose client may be long gone.
const MaxFetchWait = 10 * time.Minute

// A quota counts these for the parts of a Fetch or ShareFetch response other than its records.
const (
	FetchResponseBytes    = 16
	FetchedPartitionBytes = 48
)

// FetchAllowance returns the client's quota for fetching.
func (c *Client) FetchAllowance() quota.Allowance {
	return c.state.FetchAllowance(&c.Caller)
}
