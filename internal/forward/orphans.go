package forward

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"skerry/internal/health"
	"skerry/storage"
)

const (
	// orphanTime lets somebody notice a slip, and still frees the disk of a box whose section was meant to go.
	orphanTime = 7 * 24 * time.Hour
	orphanHold = "forward orphan"
)

// An orphan is a topic that was forwarded to some upstream topic, and no longer is, because its section was
// removed or changed. That may be a slip, so its unsent records are held for a while.
type orphan struct {
	topic, upstream, broker string
	since                   int64
	unsent                  map[*storage.Log]int64 // from which offset
}

// reviewOrphans holds what the hints of no route call unsent, or releases it, and adds the hints that change.
// The caller holds f.noting.
func (f *Forwarder) reviewOrphans(routes []*route, release bool, changes map[string]any) {
	claimed, books := map[string]bool{}, map[string][]string{}
	for _, r := range routes {
		r.mu.Lock()
		for _, t := range r.topics {
			key := idText(t.id) + "/" + t.upstream
			claimed[hintName(r, t)], books[key] = true, append(books[key], t.book)
		}
		r.mu.Unlock()
	}
	var orphans []orphan
	for note := range f.notes.All() {
		var h hint
		name, isHint := strings.CutPrefix(note, hintPrefix)
		parts, local := strings.SplitN(name, "/", 3), f.notes.topicOf(name)
		if !isHint || claimed[name] || local == nil || len(parts) < 3 || !f.notes.load(note, &h) {
			continue
		}
		// A route may go to the same cluster by another address, or correct one that never answered.
		if others := books[parts[0]+"/"+parts[1]]; len(others) > 0 && (h.Book == "" || slices.Contains(others, h.Book)) {
			changes[note] = nil
			continue
		}
		if h.OrphanedAt == 0 {
			h.OrphanedAt = f.Store.Clock().Now()
			changes[note] = h
			f.Log.Warn("a topic is no longer forwarded; if that is meant, run `skerry release-unsent`",
				"topic", local.Name, "upstream_topic", parts[1], "broker", parts[2], "unsent_records_kept_for", orphanTime)
		}
		if !h.Released && (release || f.orphanTimeLeft(h.OrphanedAt) <= 0) {
			h.Released = true
			changes[note] = h
			f.Log.Warn("retention may now delete records that were not forwarded",
				"topic", local.Name, "upstream_topic", parts[1], "broker", parts[2])
		}
		if !h.Released && !local.Log.DropOldest {
			orphans = append(orphans, orphan{local.Name, parts[1], parts[2], h.OrphanedAt, h.unsent(local.Partitions)})
		}
	}
	f.holdOrphans(orphans)
}

func (h *hint) unsent(partitions []*storage.Log) map[*storage.Log]int64 {
	unsent := map[*storage.Log]int64{}
	for p, log := range partitions {
		if unsent[log] = 0; p < len(h.Partitions) {
			unsent[log] = h.Partitions[p].Lost.firstOr(h.Partitions[p].Offset)
		}
	}
	return unsent
}

func (f *Forwarder) holdOrphans(orphans []orphan) {
	held := map[*storage.Log]int64{}
	for _, o := range orphans {
		for log, from := range o.unsent {
			if other, found := held[log]; !found || from < other {
				held[log] = from
			}
		}
	}
	for log, from := range held {
		log.Hold(orphanHold, from)
	}
	for _, o := range *f.orphans.Swap(&orphans) {
		for log := range o.unsent {
			if _, still := held[log]; !still {
				log.ReleaseHold(orphanHold)
			}
		}
	}
}

func (f *Forwarder) orphanTimeLeft(since int64) time.Duration {
	return orphanTime - time.Duration(f.Store.Clock().Read().Age(since))*time.Millisecond
}

// describeOrphans puts those with the most unsent records first.
func (f *Forwarder) describeOrphans() []health.Orphan {
	all := []health.Orphan{}
	for _, o := range *f.orphans.Load() {
		described := health.Orphan{
			Topic: o.topic, UpstreamTopic: o.upstream, Broker: o.broker,
			SecondsLeft: max(f.orphanTimeLeft(o.since), 0).Seconds(),
		}
		for log, from := range o.unsent {
			bounds := log.Bounds()
			described.UnsentRecords += max(bounds.Stable-max(from, bounds.Start), 0)
		}
		all = append(all, described)
	}
	slices.SortFunc(all, func(a, b health.Orphan) int {
		return cmp.Or(cmp.Compare(b.UnsentRecords, a.UnsentRecords), cmp.Compare(a.Topic, b.Topic))
	})
	return all
}

// ReleaseUnsent lets retention have the records of the topics that are no longer forwarded, and lists those topics.
func (f *Forwarder) ReleaseUnsent(ctx context.Context) ([]health.Orphan, error) {
	f.configuring.Lock()
	defer f.configuring.Unlock()
	f.noting.Lock()
	defer f.noting.Unlock()
	released, changes := f.describeOrphans(), map[string]any{}
	if len(released) > 0 {
		f.reviewOrphans(f.currentRoutes(), true, changes)
	}
	return released, f.notes.store(ctx, changes)
}
