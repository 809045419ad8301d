package forward

import (
	"cmp"
	"slices"
	"sync/atomic"

	"skerry/protocol"
)

// A filter lets a record pass if its header has one of some values. With no key, every record passes.
type filter struct {
	Key    string   `json:"key,omitempty"`
	Values []string `json:"values,omitempty"`
}

func (f filter) passes(record protocol.Record) bool {
	if f.Key == "" {
		return true
	}
	value, ok := lastHeader(record, f.Key)
	return ok && slices.Contains(f.Values, value)
}

func (f filter) equal(other filter) bool {
	return f.Key == other.Key && slices.Equal(f.Values, other.Values)
}

// matches counts the records that a route's filter has seen, until it matches one.
type matches struct {
	found     atomic.Bool
	unmatched atomic.Int64
}

// note counts a record once, though a new session reads it again.
func (m *matches) note(p *partitionFilter, record protocol.Record) {
	switch f := p.current; {
	case f.Key == "" || m.found.Load():
	case f.passes(record):
		m.found.Store(true)
		m.unmatched.Store(0)
	case record.Offset >= p.unmatchedTo:
		p.unmatchedTo = record.Offset + 1
		m.unmatched.Add(1)
	}
}

// A pastFilter was in force while a partition grew from the End of the one before to its own.
type pastFilter struct {
	filter
	End int64 `json:"end"`
}

// count returns how many records the filter has seen without matching any.
func (m *matches) count() int64 { return m.unmatched.Load() }

// A partitionFilter is a partition's current filter, and the earlier filters that its records arrived under.
type partitionFilter struct {
	current     filter
	pastFilters []pastFilter // the oldest first
	// Records before these offsets have been counted, as unmatched and as withheld.
	unmatchedTo, withheldTo int64
}

// passes reports whether a record passes both today's filter and the one that it arrived under.
// What was withheld then stays withheld, however far a position lags or is moved back.
func (p *partitionFilter) passes(record protocol.Record) bool {
	for _, past := range p.pastFilters {
		if record.Offset < past.End {
			return past.passes(record) && p.current.passes(record)
		}
	}
	return p.current.passes(record)
}

// formerHint returns the hint with the filters of a topic that has none at the route's address. It is one that
// another address has left behind, and of several one with today's filter, which is likeliest to be this section's.
func (r *route) formerHint(t *topic) *hint {
	var former *hint
	for _, broker := range r.formerBrokers {
		claims := func(other *route) bool {
			return slices.Min(other.Brokers) == broker && other.takes(t.name) &&
				other.UpstreamName(r.f.Site, t.name) == t.upstream
		}
		h := &hint{}
		if slices.ContainsFunc(r.all, claims) || !r.f.notes.load(hintPrefix+hintNameAt(t.id, t.upstream, broker), h) || h.Released {
			continue
		}
		if former == nil || h.Filter.equal(t.filter) {
			former = h
		}
	}
	return cmp.Or(former, &hint{Filter: t.filter})
}

// inheritFilters takes over the past filters that still cover records, and ends the last one if it has been changed.
func (p *partitionFilter) inheritFilters(past []pastFilter, last filter, start, end int64) {
	if !last.equal(p.current) {
		past = append(past, pastFilter{last, end})
	}
	covered := start
	for _, f := range past {
		// A restore can take the end of a log, whose offsets are then used again.
		if f.End = min(f.End, end); f.End > covered {
			p.pastFilters, covered = append(p.pastFilters, f), f.End
		}
	}
}
