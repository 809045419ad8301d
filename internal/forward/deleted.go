package forward

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"skerry/internal/forward/position"
	"skerry/storage"
)

// A deletion is a topic that the route has seen deleted, and whose positions the upstream may still have. Only a
// deletion removes positions. A topic that is merely absent may belong to a replacement box, or come back with a
// restore, and without its positions all of it would be sent again.
type deletion struct {
	incarnations map[string][]position.Incarnation // of each source, by its key
	at           time.Time
}

// noteDeleted queues a deleted topic's positions for removal. The caller holds the route's lock.
func (r *route) noteDeleted(t *topic) {
	d := deletion{incarnations: map[string][]position.Incarnation{}, at: time.Now()}
	for _, src := range t.sources {
		if src.stored > 0 {
			d.incarnations[src.key()] = r.f.history.Incarnations(src.lineage)
		}
	}
	if len(d.incarnations) > 0 {
		r.deleted = append(r.deleted, d)
	}
}

// tombstones returns the records that remove the positions of deleted topics, and how many deletions they cover. It
// stops at the first deletion that a restore could still undo.
func (s *session) tombstones() (records []*kgo.Record, deletions int) {
	s.mu.Lock()
	deleted := slices.Clone(s.deleted)
	s.mu.Unlock()
	if len(deleted) == 0 {
		return nil, 0
	}
	for final := s.f.finalUntil(); deletions < len(deleted) && deleted[deletions].at.Before(final); deletions++ {
		for source, incarnations := range deleted[deletions].incarnations {
			records = append(records, s.positions.Tombstones(source, incarnations)...)
		}
	}
	return records, deletions
}

// finalUntil is the time before which no restore can undo the deletion of a topic.
func (f *Forwarder) finalUntil() (final time.Time) {
	switch {
	case !f.Catalog.Layers().Broker.Tiered:
		return time.Now()
	// This test is cheap, and needs no clock.
	case f.Store.Log(storage.CatalogLog).Tiers().PendingBytes > 0:
		return final
	}
	if report := f.Report(); report != nil && report.Tiering != nil {
		return report.Tiering.Reaches
	}
	return final
}
