package forward

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"skerry/internal/base/retry"
	"skerry/internal/forward/filter"
	"skerry/internal/forward/hint"
	"skerry/internal/forward/localstore"
	"skerry/internal/forward/position"
	"skerry/internal/health"
)

// formerHint finds the filters of a topic that has no hint at the route's address, because the address was changed. It
// returns a hint that another address has left behind. Of several it prefers one with the current filter, which most
// likely belongs to this section.
func (r *route) formerHint(t *topic) *hint.Hint {
	var former *hint.Hint
	for _, broker := range r.formerBrokers {
		claims := func(other *route) bool {
			return slices.Min(other.Brokers) == broker && other.takes(t.name) &&
				other.UpstreamName(r.f.Site, t.name) == t.upstream
		}
		h := &hint.Hint{}
		if slices.ContainsFunc(r.all, claims) || !r.f.local.Load(hint.Prefix+hint.Name(t.id, t.upstream, broker), h) ||
			h.Released {
			continue
		}
		if former == nil || h.Filter.Equal(t.filter) {
			former = h
		}
	}
	return cmp.Or(former, &hint.Hint{Filter: t.filter})
}

const (
	hintInterval = time.Minute
	// hintPause lets a burst of new topics share a write.
	hintPause = time.Second
)

// hintName names the hint of a route's topic. A hint of version 1 has this name as its whole key, with no prefix, and
// holds only an offset for each partition.
func hintName(r *route, t *topic) string { return hint.Name(t.id, t.upstream, slices.Min(r.Brokers)) }

// takeHints initializes new sources from their hint. The caller holds the route's lock.
func (r *route) takeHints(t *topic, sources []*source) {
	var h hint.Hint
	// Offsets from a hint of version 1 give the backlog's size, but do not release records to retention.
	var unproven []int64
	filtered := &h
	if !r.f.local.Load(hint.Prefix+hintName(r, t), &h) {
		filtered = r.formerHint(t)
	}
	t.positionsTopicID = cmp.Or(t.positionsTopicID, h.PositionsTopicID)
	r.f.local.Load(hintName(r, t), &unproven)
	for _, src := range sources {
		p := int(src.partition)
		noted := hint.Partition{Began: src.log.Bounds().Start}
		if p < len(h.Partitions) {
			noted = h.Partitions[p]
			at := position.Position{Offset: noted.Offset, Coverage: noted.Coverage, Incarnation: noted.Incarnation}
			at, _ = position.Furthest([]position.Position{at}, r.f.history.Incarnations(src.lineage))
			src.stored, src.covered = min(at.Offset, src.log.Bounds().End), at.Coverage
			src.missing, src.lost, src.offeredIncarnation, src.truncatedAt =
				noted.Missing, noted.Lost, noted.Offered, noted.TruncatedAt
			src.covered.SetFilter(r.filterID(), src.stored)
		}
		src.began, src.reported = noted.Began, min(noted.Reported, src.log.Bounds().Start)
		var past []filter.Past
		if p < len(filtered.Partitions) {
			past = filtered.Partitions[p].PastFilters
		}
		bounds := src.log.Bounds()
		src.filter.Inherit(past, filtered.Filter, bounds.Start, bounds.End)
		src.done = src.stored
		if p < len(unproven) && h.PositionsTopicID == "" {
			src.done = min(unproven[p], src.log.Bounds().End)
		}
	}
}

// savePeriodically saves the history and the hints now and then, until ctx ends.
func (f *Forwarder) savePeriodically(ctx context.Context, routes []*route) {
	for len(routes)+f.orphans.Count() > 0 {
		select {
		case <-time.After(hintInterval):
		case <-f.saveDue:
		case <-ctx.Done():
			return
		}
		f.saveLocalState(routes)
		_ = retry.Sleep(ctx, hintPause)
	}
}

// saveLocalState writes the history, and the hints that have changed. The hints of a removed section stay as long as
// their topic does, so that the section can come back and repeat nothing.
func (f *Forwarder) saveLocalState(routes []*route) {
	if f.Store.IsMirror() { // A mirror's catalog belongs to the site that it mirrors.
		return
	}
	f.saving.Lock()
	defer f.saving.Unlock()
	f.saveHistory(context.Background())
	changes := map[string]any{}
	for name := range f.local.All() {
		isHint := !position.IsHistoryKey(name)
		if isHint && f.local.TopicOf(strings.TrimPrefix(name, hint.Prefix)) == nil {
			changes[name] = nil
		}
	}
	for _, r := range routes {
		r.collectHints(changes)
	}
	f.reviewOrphans(routes, false, changes)
	f.storeHints(changes)
}

func (f *Forwarder) storeHints(changes map[string]any) {
	if err := f.local.Save(context.Background(), changes); err != nil {
		f.Log.Warn("cannot note how far forwarding has got", "error", err)
	}
}

// noteOffers saves the hints before a source's position moves to another incarnation, and reports whether any does. If
// the answer to the commit is lost, only the hint keeps that incarnation in the lineage through later starts.
func (r *route) noteOffers(moves []move) (changed bool) {
	r.mu.Lock()
	for _, m := range moves {
		incarnations := r.f.history.Incarnations(m.src.lineage)
		if id := incarnations[position.WriterBefore(incarnations, m.to.Offset)].ID; id != m.src.offeredIncarnation {
			m.src.offeredIncarnation, changed = id, true
		}
	}
	r.mu.Unlock()
	if changed {
		r.saveHints()
	}
	return changed
}

func (r *route) saveHints() {
	if r.f.Store.IsMirror() {
		return
	}
	r.f.saving.Lock()
	defer r.f.saving.Unlock()
	changes := map[string]any{}
	r.collectHints(changes)
	r.f.storeHints(changes)
}

func (r *route) collectHints(changes map[string]any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, t := range r.topics {
		h, name := hint.Hint{PositionsTopicID: t.positionsTopicID, Filter: t.filter}, hintName(r, t)
		for _, src := range t.sources {
			noted := hint.Partition{
				Offset: src.stored, Coverage: src.covered, TruncatedAt: src.truncatedAt, Missing: src.missing,
				Lost:  src.lost,
				Began: src.began, Reported: src.reported, PastFilters: src.filter.Past,
			}
			incarnations := r.f.history.Incarnations(src.lineage)
			if src.stored > 0 {
				noted.Incarnation = incarnations[position.WriterBefore(incarnations, src.stored)].ID
			}
			if src.offeredIncarnation != noted.Incarnation {
				noted.Offered = src.offeredIncarnation
			}
			h.Partitions = append(h.Partitions, noted)
		}
		encoded, _ := json.Marshal(h) // The hint holds only text and numbers.
		if before, _ := r.f.local.Get(hint.Prefix + name); !bytes.Equal(before, encoded) {
			changes[hint.Prefix+name] = json.RawMessage(encoded)
		}
		if _, found := r.f.local.Get(name); found && t.positionsTopicID != "" {
			changes[name] = nil
		}
	}
}

// saveHistory only logs a failure, because forwarding is what frees a full disk. A position whose incarnation is not
// saved can cause duplicates, but no loss.
func (f *Forwarder) saveHistory(ctx context.Context) {
	// Losses are saved first, since a position or a hint that has passed a loss no longer shows it.
	f.Losses.SaveNew()
	if err := f.history.Save(ctx); err != nil && ctx.Err() == nil {
		f.Log.Warn("cannot note which records this run of the broker wrote", "error", err)
	}
}

// reviewOrphans tells the orphans which hints the routes claim. The caller holds f.saving.
func (f *Forwarder) reviewOrphans(routes []*route, release bool, changes map[string]any) {
	claimed, topicIDs := map[string]bool{}, map[string][]string{}
	for _, r := range routes {
		r.mu.Lock()
		for _, t := range r.topics {
			key := localstore.IDText(t.id) + "/" + t.upstream
			claimed[hintName(r, t)], topicIDs[key] = true, append(topicIDs[key], t.positionsTopicID)
		}
		r.mu.Unlock()
	}
	f.orphans.Review(claimed, topicIDs, release, changes)
}

// ReleaseUnsent lets retention have the records of the topics that are no longer forwarded, and lists those topics.
func (f *Forwarder) ReleaseUnsent(ctx context.Context) ([]health.Orphan, error) {
	f.configuring.Lock()
	defer f.configuring.Unlock()
	f.saving.Lock()
	defer f.saving.Unlock()
	released, changes := f.orphans.Describe(), map[string]any{}
	if len(released) > 0 {
		f.reviewOrphans(f.currentRoutes(), true, changes)
	}
	return released, f.local.Save(ctx, changes)
}
