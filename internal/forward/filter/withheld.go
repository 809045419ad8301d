package filter

import (
	"sync"
	"time"

	"skerry/internal/health"
	"skerry/protocol"
)

// withheldFor is how long a count is reported after its last record.
const withheldFor = 24 * time.Hour

// Withheld counts the records that filters have kept back though the upstream may need them.
// It goes by the section's name, so that a count outlives the reload that corrects a filter.
type Withheld struct {
	mu                  sync.Mutex
	tombstones, backlog recentCounts
}

type recentCounts map[string]recentCount

type recentCount struct {
	records int64
	last    time.Time
}

func (c recentCounts) of(section string, now time.Time) int64 {
	if now.Sub(c[section].last) > withheldFor {
		return 0
	}
	return c[section].records
}

// Note takes a record that does not pass. It counts it once, though a new session reads it again.
func (w *Withheld) Note(section string, p *Partition, record protocol.Record, mayCompact bool) {
	var counts *recentCounts
	switch {
	case record.Offset < p.withheldTo:
		return
	case p.passedOnArrival(record):
		counts = &w.backlog
	case mayCompact && p.Current.isBareTombstone(record):
		counts = &w.tombstones
	default:
		return
	}
	p.withheldTo = record.Offset + 1
	w.mu.Lock()
	defer w.mu.Unlock()
	if *counts == nil {
		*counts = recentCounts{}
	}
	now := time.Now()
	(*counts)[section] = recentCount{counts.of(section, now) + 1, now}
}

// Describe adds a section's counts to its status.
func (w *Withheld) Describe(status *health.Route, now time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	status.WithheldTombstones, status.WithheldBacklog =
		w.tombstones.of(status.Name, now), w.backlog.of(status.Name, now)
}

// passedOnArrival reports whether a record arrived under an earlier filter, or none, that would have sent it.
func (p *Partition) passedOnArrival(record protocol.Record) bool {
	for _, past := range p.Past {
		if record.Offset < past.End {
			return past.passes(record)
		}
	}
	return false
}

// isBareTombstone reports whether a record may delete a key upstream, but lacks the filter's header.
// It cannot be sent regardless, since its key may be one that the filter has kept on the box.
func (f Filter) isBareTombstone(record protocol.Record) bool {
	if record.Value != nil || record.Key == nil || f.Key == "" {
		return false
	}
	_, labelled := lastHeader(record, f.Key)
	return !labelled
}
