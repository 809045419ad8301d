package forward

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"skerry/storage"
)

// A deletion is a topic that the route has seen deleted, and whose positions the upstream may still have.
//
// Positions go on no other evidence. A topic that is merely absent may be the box's that takes over
// from this one, or come back with a restore, and all of it would then be sent again.
type deletion struct {
	runs map[string][]run // of each source, by its key
	at   time.Time
}

// noteDeleted needs the lock.
func (r *route) noteDeleted(t *topic) {
	d := deletion{runs: map[string][]run{}, at: time.Now()}
	for _, src := range t.sources {
		if src.stored > 0 {
			d.runs[src.key()] = r.f.history.runs(src.lineage)
		}
	}
	if len(d.runs) > 0 {
		r.deleted = append(r.deleted, d)
	}
}

// tombstones returns the records that remove the positions of the first few deletions, those that are final.
func (s *session) tombstones() (records []*kgo.Record, deletions int) {
	s.mu.Lock()
	deleted := slices.Clone(s.deleted)
	s.mu.Unlock()
	if len(deleted) == 0 {
		return nil, 0
	}
	for final := s.f.finalUntil(); deletions < len(deleted) && deleted[deletions].at.Before(final); deletions++ {
		for source, runs := range deleted[deletions].runs {
			records = append(records, s.book.removals(source, runs)...)
		}
	}
	return records, deletions
}

// removals returns a tombstone for each position that a source has in some runs, and for one of version 1.
// The positions of other runs are another box's.
func (b *positionBook) removals(source string, runs []run) (records []*kgo.Record) {
	for _, at := range b.positions[source] {
		if at.run == "" || slices.ContainsFunc(runs, func(r run) bool { return r.ID == at.run }) {
			records = append(records, &kgo.Record{Topic: b.topic.Topic, Key: positionKey(source, at.run)})
		}
	}
	return records
}

// finalUntil is the time before which no restore can undo the deletion of a topic.
func (f *Forwarder) finalUntil() (final time.Time) {
	switch {
	case !f.Catalog.Layers().Broker.Tiered:
		return time.Now()
	case f.Store.Log(storage.CatalogLog).Tiers().PendingBytes > 0: // which is cheap to ask, and needs no clock
		return final
	}
	if report := f.Report(); report != nil && report.Tiering != nil {
		return report.Tiering.Reaches
	}
	return final
}
