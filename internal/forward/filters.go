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
func (m *matches) note(src *source, record protocol.Record) {
	switch f := src.topic.filter; {
	case f.Key == "" || m.found.Load():
	case f.passes(record):
		m.found.Store(true)
		m.unmatched.Store(0)
	case record.Offset >= src.unmatchedTo:
		src.unmatchedTo = record.Offset + 1
		m.unmatched.Add(1)
	}
}

// A pastFilter was in force while a partition grew from the End of the one before to its own.
type pastFilter struct {
	filter
	End int64 `json:"end"`
}

// passes reports whether a record passes both today's filter and the one that it arrived under.
// What was withheld then stays withheld, however far a position lags or is moved back.
func (src *source) passes(record protocol.Record) bool {
	for _, past := range src.pastFilters {
		if record.Offset < past.End {
			return past.passes(record) && src.topic.filter.passes(record)
		}
	}
	return src.topic.filter.passes(record)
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
		if slices.ContainsFunc(r.all, claims) || !r.f.notes.load(hintPrefix+hintNameAt(broker, t), h) || h.Released {
			continue
		}
		if former == nil || h.Filter.equal(t.filter) {
			former = h
		}
	}
	return cmp.Or(former, &hint{Filter: t.filter})
}

// inheritFilters takes over the past filters that still cover records, and ends the last one if it has been changed.
func (src *source) inheritFilters(h *hint) {
	var past []pastFilter
	if int(src.partition) < len(h.Partitions) {
		past = h.Partitions[src.partition].PastFilters
	}
	bounds := src.log.Bounds()
	if !h.Filter.equal(src.topic.filter) {
		past = append(past, pastFilter{h.Filter, bounds.End})
	}
	covered := bounds.Start
	for _, p := range past {
		// A restore can take the end of a log, whose offsets are then used again.
		if p.End = min(p.End, bounds.End); p.End > covered {
			src.pastFilters, covered = append(src.pastFilters, p), p.End
		}
	}
}
