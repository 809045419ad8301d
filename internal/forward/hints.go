package forward

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"skerry/internal/base/retry"
	"skerry/internal/health"
)

const (
	hintInterval = time.Minute
	// hintPause lets a burst of new topics share a write.
	hintPause = time.Second
)

// hintPrefix begins the key of each hint in the local store.
const hintPrefix = "sent/"

// A hint is a local copy of a topic's positions, which may lag. It lets a box that boots without its uplink
// tell its backlog, and expire what it has sent. Like a position, it counts only as far as its run is this box's.
type hint struct {
	// Book is the id of the positions topic.
	Book       string          `json:"book"`
	Partitions []partitionHint `json:"partitions"`
	Filter     filter          `json:"filter,omitzero"`
	// OrphanedAt is when no section was found to take the topic there. Released means that nothing is held for it.
	OrphanedAt int64 `json:"orphaned_at,omitempty"`
	Released   bool  `json:"released,omitempty"`
}

type partitionHint struct {
	Run    string `json:"run,omitempty"`
	Offset int64  `json:"offset,omitempty"`
	// Offered is the run of a position that the upstream may have in place of this one.
	Offered string `json:"offered,omitempty"`
	coverage
	Cut     *int64 `json:"cut,omitempty"`
	Missing spans  `json:"missing,omitempty"`
	Lost    spans  `json:"lost,omitempty"`

	Began       int64        `json:"began,omitempty"`
	Reported    int64        `json:"reported,omitempty"`
	PastFilters []pastFilter `json:"past_filters,omitempty"`
}

// hintName is the whole name of a hint of version 1, which is only an offset for each partition.
func hintName(r *route, t *topic) string { return hintNameAt(t.id, t.upstream, slices.Min(r.Brokers)) }

// hintNameAt names the hint of a topic that is forwarded to an upstream topic through a broker.
func hintNameAt(topicID [16]byte, upstreamTopic, broker string) string {
	return idText(topicID) + "/" + upstreamTopic + "/" + broker
}

// hintedBrokers returns the addresses in the names of the hints, in order.
func hintedBrokers(n notes) []string {
	brokers := map[string]bool{}
	for name := range n.All() {
		rest, isHint := strings.CutPrefix(name, hintPrefix)
		if parts := strings.SplitN(rest, "/", 3); isHint && len(parts) == 3 {
			brokers[parts[2]] = true
		}
	}
	return slices.Sorted(maps.Keys(brokers))
}

// hintedRuns returns a function that lists the runs which the hints name in a partition.
func hintedRuns(n notes) func(topicID string, partition int) []string {
	byTopic := map[string][]hint{}
	for name := range n.All() {
		var h hint
		if rest, isHint := strings.CutPrefix(name, hintPrefix); isHint && n.load(name, &h) {
			topicID, _, _ := strings.Cut(rest, "/")
			byTopic[topicID] = append(byTopic[topicID], h)
		}
	}
	return func(topicID string, partition int) (runs []string) {
		for _, h := range byTopic[topicID] {
			if partition < len(h.Partitions) {
				noted := h.Partitions[partition]
				runs = append(runs, noted.Run, cmp.Or(noted.Offered, noted.Run))
			}
		}
		return runs
	}
}

// takeHints starts new sources where the hints have them. The caller holds the lock.
func (r *route) takeHints(t *topic, sources []*source) {
	var h hint
	var unproven []int64 // of version 1, which tell the backlog and let nothing expire
	filtered := &h
	if !r.f.notes.load(hintPrefix+hintName(r, t), &h) {
		filtered = r.formerHint(t)
	}
	t.book = cmp.Or(t.book, h.Book)
	r.f.notes.load(hintName(r, t), &unproven)
	for _, src := range sources {
		p := int(src.partition)
		noted := partitionHint{Began: src.log.Bounds().Start}
		if p < len(h.Partitions) {
			noted = h.Partitions[p]
			at := position{Offset: noted.Offset, coverage: noted.coverage, run: noted.Run}
			at, _ = furthest([]position{at}, r.f.history.runs(src.lineage))
			src.stored, src.covered = min(at.Offset, src.log.Bounds().End), at.coverage
			src.missing, src.lost, src.offeredRun, src.cut = noted.Missing, noted.Lost, noted.Offered, noted.Cut
			src.covered.setFilter(r.filterID(), src.stored)
		}
		src.began, src.reported = noted.Began, min(noted.Reported, src.log.Bounds().Start)
		var past []pastFilter
		if p < len(filtered.Partitions) {
			past = filtered.Partitions[p].PastFilters
		}
		bounds := src.log.Bounds()
		src.filter.inheritFilters(past, filtered.Filter, bounds.Start, bounds.End)
		if src.done = src.stored; p < len(unproven) && h.Book == "" {
			src.done = min(unproven[p], src.log.Bounds().End)
		}
	}
}

// keepNotes saves the history and the hints now and then, until ctx ends.
func (f *Forwarder) keepNotes(ctx context.Context, routes []*route) {
	for len(routes)+f.orphans.count() > 0 {
		select {
		case <-time.After(hintInterval):
		case <-f.notesDue:
		case <-ctx.Done():
			return
		}
		f.saveNotes(routes)
		_ = retry.Sleep(ctx, hintPause)
	}
}

// saveNotes writes the hints that have changed. Those of a section that is gone stay as long as their
// topic, so that its runs are kept and the section can come back.
func (f *Forwarder) saveNotes(routes []*route) {
	if f.Store.IsMirror() { // whose notes are the site's
		return
	}
	f.noting.Lock()
	defer f.noting.Unlock()
	f.saveHistory(context.Background())
	changes := map[string]any{}
	for name := range f.notes.All() {
		isHint := !isHistoryKey(name)
		if isHint && f.notes.topicOf(strings.TrimPrefix(name, hintPrefix)) == nil {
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
	if err := f.notes.store(context.Background(), changes); err != nil {
		f.Log.Warn("cannot note how far forwarding has got", "error", err)
	}
}

// noteOffers saves the hints before a source's position goes to another run, and reports whether one does.
// If the answer to the commit is lost, only the hint keeps that run in the lineage through later starts.
func (r *route) noteOffers(moves []move) (changed bool) {
	r.mu.Lock()
	for _, m := range moves {
		runs := r.f.history.runs(m.src.lineage)
		if id := runs[writerBefore(runs, m.to.Offset)].ID; id != m.src.offeredRun {
			m.src.offeredRun, changed = id, true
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
	r.f.noting.Lock()
	defer r.f.noting.Unlock()
	changes := map[string]any{}
	r.collectHints(changes)
	r.f.storeHints(changes)
}

func (r *route) collectHints(changes map[string]any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, t := range r.topics {
		h, name := hint{Book: t.book, Filter: t.filter}, hintName(r, t)
		for _, src := range t.sources {
			noted := partitionHint{
				Offset: src.stored, coverage: src.covered, Cut: src.cut, Missing: src.missing, Lost: src.lost,
				Began: src.began, Reported: src.reported, PastFilters: src.filter.pastFilters,
			}
			if runs := r.f.history.runs(src.lineage); src.stored > 0 {
				noted.Run = runs[writerBefore(runs, src.stored)].ID
			}
			if src.offeredRun != noted.Run {
				noted.Offered = src.offeredRun
			}
			h.Partitions = append(h.Partitions, noted)
		}
		encoded, _ := json.Marshal(h) // it holds only text and numbers
		if before, _ := r.f.notes.Get(hintPrefix + name); !bytes.Equal(before, encoded) {
			changes[hintPrefix+name] = json.RawMessage(encoded)
		}
		if _, found := r.f.notes.Get(name); found && t.book != "" {
			changes[name] = nil
		}
	}
}

// saveHistory goes on after a failure, since a full disk is freed by forwarding.
// A position whose run the disk has not noted can only cause a repeat.
func (f *Forwarder) saveHistory(ctx context.Context) {
	f.Losses.SaveNew() // first, since a position or a hint that has passed a loss no longer shows it
	if err := f.history.save(ctx); err != nil && ctx.Err() == nil {
		f.Log.Warn("cannot note which records this run of the broker wrote", "error", err)
	}
}

// reviewOrphans tells the orphans which hints the routes claim. The caller holds f.noting.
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
	f.orphans.reviewOrphans(claimed, books, release, changes)
}

// ReleaseUnsent lets retention have the records of the topics that are no longer forwarded, and lists those topics.
func (f *Forwarder) ReleaseUnsent(ctx context.Context) ([]health.Orphan, error) {
	f.configuring.Lock()
	defer f.configuring.Unlock()
	f.noting.Lock()
	defer f.noting.Unlock()
	released, changes := f.orphans.describeOrphans(), map[string]any{}
	if len(released) > 0 {
		f.reviewOrphans(f.currentRoutes(), true, changes)
	}
	return released, f.notes.store(ctx, changes)
}
