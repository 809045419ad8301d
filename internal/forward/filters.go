package forward

import (
	"slices"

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

// inheritFilters takes over the past filters that still cover records, and ends the last one if it has been changed.
func (src *source) inheritFilters(past []pastFilter, last filter) {
	bounds := src.log.Bounds()
	if !last.equal(src.topic.filter) {
		past = append(past, pastFilter{last, bounds.End})
	}
	covered := bounds.Start
	for _, p := range past {
		// A restore can take the end of a log, whose offsets are then used again.
		if p.End = min(p.End, bounds.End); p.End > covered {
			src.pastFilters, covered = append(src.pastFilters, p), p.End
		}
	}
}
