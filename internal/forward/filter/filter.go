package filter

import (
	"slices"
	"sync/atomic"

	"skerry/protocol"
)

// A Filter lets a record pass if its header has one of some values. With no key, every record passes.
type Filter struct {
	Key    string   `json:"key,omitempty"`
	Values []string `json:"values,omitempty"`
}

func (f Filter) passes(record protocol.Record) bool {
	if f.Key == "" {
		return true
	}
	value, ok := lastHeader(record, f.Key)
	return ok && slices.Contains(f.Values, value)
}

// Equal reports whether two filters are written alike.
func (f Filter) Equal(other Filter) bool {
	return f.Key == other.Key && slices.Equal(f.Values, other.Values)
}

// Matches counts the records that a route's filter has seen, until it matches one.
type Matches struct {
	found     atomic.Bool
	unmatched atomic.Int64
}

// Note counts a record once, though a new session reads it again.
func (m *Matches) Note(p *Partition, record protocol.Record) {
	switch f := p.Current; {
	case f.Key == "" || m.found.Load():
	case f.passes(record):
		m.found.Store(true)
		m.unmatched.Store(0)
	case record.Offset >= p.unmatchedTo:
		p.unmatchedTo = record.Offset + 1
		m.unmatched.Add(1)
	}
}

// A Past is an earlier filter. It applied to the offsets from the End of the one before it up to its own End.
type Past struct {
	Filter
	End int64 `json:"end"`
}

// Count returns how many records the filter has seen without matching any.
func (m *Matches) Count() int64 { return m.unmatched.Load() }

// A Partition is a partition's current filter, and the earlier filters that its records arrived under.
type Partition struct {
	Current Filter
	Past    []Past // the oldest first
	// Records before these offsets have been counted, as unmatched and as withheld.
	unmatchedTo, withheldTo int64
}

// Passes reports whether a record passes both the current filter and the one that it arrived under. A record that was
// withheld thus stays withheld, however far a position lags or is moved back.
func (p *Partition) Passes(record protocol.Record) bool {
	for _, past := range p.Past {
		if record.Offset < past.End {
			return past.passes(record) && p.Current.passes(record)
		}
	}
	return p.Current.passes(record)
}

// Inherit restores the past filters that still cover records of a log with the given bounds. If the last filter differs
// from the current one, it becomes a past filter too.
func (p *Partition) Inherit(past []Past, last Filter, start, end int64) {
	if !last.Equal(p.Current) {
		past = append(past, Past{last, end})
	}
	covered := start
	for _, f := range past {
		// A restore can truncate a log, whose offsets are then used again.
		if f.End = min(f.End, end); f.End > covered {
			p.Past, covered = append(p.Past, f), f.End
		}
	}
}

func lastHeader(r protocol.Record, name string) (value string, ok bool) {
	for _, h := range slices.Backward(r.Headers) {
		if string(h.Key) == name {
			return string(h.Value), true
		}
	}
	return "", false
}
