package forward

import (
	"context"
	"crypto/rand"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"

	"skerry/internal/catalog"
)

const (
	lineagePrefix = "runs/"
	// currentRunNote sorts after every lineage, so that a crash in mid-write leaves the last run to be ended again.
	currentRunNote = "this-run"
	runIDLength    = 10
	// keptRuns is how many of its latest runs a lineage has, beside those that hints name.
	keptRuns = 8
	// keptPositions is how many earlier runs keep a position upstream, for copies of the disk that were made in them.
	keptPositions = 4
)

// A run is the time from a start of the broker to its end. Its id is random, so two copies of a
// data directory share exactly the runs that began before the copy was made.
type run struct {
	ID  string `json:"id"`
	End int64  `json:"end"` // of the partition, when this directory left the run
}

// A lineage says which runs wrote a partition's records. A position names the run that wrote the record
// before it, and so counts on this box only if that run is here, and only up to its end.
type lineage struct {
	Runs []run `json:"runs,omitempty"` // those that have ended, the oldest first
	// Earlier is where the partition ended when its lineage began. A position of version 1 can only be of those records.
	Earlier int64 `json:"earlier,omitempty"`

	// This process has tried to store positions up to offered, and knows that those up to confirmed were stored.
	offered, confirmed int64
}

// A history has the lineage of each partition that has ever been forwarded. It is safe for concurrent use.
type history struct {
	notes  notes
	saving sync.Mutex

	mu       sync.Mutex
	current  string
	lineages map[string]*lineage
	unsaved  map[string]bool
	// inherited has the last run of each partition that has records and no lineage. A lineage is saved some time
	// after its topic is made, so a bucket or a copy may lack it, though the upstream has a position of that run.
	inherited map[string]run
	// forwarding means that there is a section, and so a lineage may begin at any time.
	forwarding bool
}

func lineageName(topicID [16]byte, partition int) string {
	return lineagePrefix + idText(topicID) + "/" + strconv.Itoa(partition)
}

func newRunID() string { return rand.Text()[:runIDLength] }

// openHistory ends the last run and begins another. It must come before any record is appended.
// Hinted returns the runs that hints name in a partition.
func openHistory(n notes, hinted func(topicID string, partition int) []string) *history {
	h := &history{notes: n, current: newRunID(), lineages: map[string]*lineage{}, unsaved: map[string]bool{}}
	last := newRunID() // which stands if the note is lost
	if n.load(currentRunNote, &last) {
		h.unsaved[currentRunNote], h.inherited = true, endsOfRun(last, n.topics())
	}
	for name := range n.All() {
		place, isLineage := strings.CutPrefix(name, lineagePrefix)
		if !isLineage {
			continue
		}
		topicID, number, _ := strings.Cut(place, "/")
		partition, _ := strconv.ParseInt(number, 10, 32)
		l, log := &lineage{}, n.topicOf(place).Partition(int32(partition))
		if log == nil || !n.load(name, l) {
			h.unsaved[name] = true
			continue
		}
		h.lineages[name] = l
		delete(h.inherited, name)
		if l.endRun(last, log.Bounds().End) {
			l.shorten(hinted(topicID, int(partition)))
			h.unsaved[name] = true
		}
	}
	return h
}

func endsOfRun(id string, topics []*catalog.Topic) map[string]run {
	ends := map[string]run{}
	for _, t := range topics {
		for p, log := range t.Partitions {
			if end := log.Bounds().End; end > 0 {
				ends[lineageName(t.ID, p)] = run{id, end}
			}
		}
	}
	return ends
}

// endRun notes where the partition ends after a run, and reports whether that changed anything.
func (l *lineage) endRun(id string, end int64) (changed bool) {
	// Damage can take the end of a log, whose offsets are then used again.
	changed, l.Earlier = l.Earlier > end, min(l.Earlier, end)
	var before int64
	for i, r := range l.Runs {
		before = min(r.End, end)
		changed, l.Runs[i].End = changed || r.End > end, before
	}
	if end > before {
		l.Runs, changed = append(l.Runs, run{id, end}), true
	}
	return changed
}

// shorten drops old runs, whose records then count as the next one's. It keeps those around a hinted run:
// the upstream's position is in that one or the next, and those before it have positions still to be removed.
func (l *lineage) shorten(hinted []string) {
	var kept []run
	isHinted := func(r run) bool { return slices.Contains(hinted, r.ID) }
	for i, r := range l.Runs {
		if i >= len(l.Runs)-keptRuns || i == 0 && slices.Contains(hinted, "") ||
			slices.ContainsFunc(l.Runs[max(i-1, 0):i+keptPositions+1], isHinted) {
			kept = append(kept, r)
		}
	}
	l.Runs = kept
}

// track returns a partition's lineage, and begins one if it has none.
func (h *history) track(topicID [16]byte, partition int, end int64) *lineage {
	name := lineageName(topicID, partition)
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.lineages[name] == nil {
		l := &lineage{Earlier: end}
		if last, found := h.inherited[name]; found {
			l.Runs = []run{last}
		}
		h.lineages[name], h.unsaved[name] = l, true
	}
	return h.lineages[name]
}

// setForwarding has the current run noted before there is any lineage, if there is a section.
func (h *history) setForwarding(forwarding bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.forwarding = forwarding; forwarding {
		h.unsaved[currentRunNote] = true
	}
}

// forget drops the lineages of a topic that has been deleted.
func (h *history) forget(topicID [16]byte, partitions int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for p := range partitions {
		name := lineageName(topicID, p)
		delete(h.lineages, name)
		h.unsaved[name] = true
	}
}

// runs returns a lineage's runs, and last the current one, which has no end.
func (h *history) runs(l *lineage) []run {
	h.mu.Lock()
	defer h.mu.Unlock()
	return append(slices.Clone(l.Runs), run{h.current, math.MaxInt64})
}

// writerBefore returns the index of the run that wrote the record before an offset.
func writerBefore(runs []run, offset int64) int {
	return slices.IndexFunc(runs, func(r run) bool { return r.End >= offset })
}

func (h *history) currentRun() string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.current
}

func (h *history) offer(l *lineage, offset int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	l.offered = max(l.offered, offset)
}

func (h *history) confirm(l *lineage, offset int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	l.confirmed = max(l.confirmed, offset)
}

// leaveIfShared begins a new run if the upstream has a position of the current one that this process
// never offered. That is so when a virtual machine has been put back, or copied, with its memory.
func (h *history) leaveIfShared(l *lineage, positions []position) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !slices.ContainsFunc(positions, func(at position) bool { return at.run == h.current && at.Offset > l.offered }) {
		return
	}
	for name, l := range h.lineages {
		if len(l.Runs) == 0 || l.confirmed > l.Runs[len(l.Runs)-1].End {
			l.Runs, h.unsaved[name] = append(l.Runs, run{h.current, l.confirmed}), true
		}
	}
	h.current, h.unsaved[currentRunNote] = newRunID(), true
}

// save makes the history durable, if it has changed.
func (h *history) save(ctx context.Context) error {
	h.saving.Lock()
	defer h.saving.Unlock()
	changes := h.takeUnsaved()
	err := h.notes.store(ctx, changes)
	if err != nil {
		h.mu.Lock()
		defer h.mu.Unlock()
		for name := range changes {
			h.unsaved[name] = true
		}
	}
	return err
}

func (h *history) takeUnsaved() map[string]any {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.unsaved) == 0 {
		return nil
	}
	changes := map[string]any{}
	for name := range h.unsaved {
		if changes[name] = nil; h.lineages[name] != nil {
			changes[name] = *h.lineages[name]
		}
	}
	if len(h.lineages) > 0 || h.forwarding {
		changes[currentRunNote] = h.current
	} else {
		changes[currentRunNote] = nil
	}
	h.unsaved = map[string]bool{}
	return changes
}

// isHistoryKey reports whether a key of the local store belongs to the history.
func isHistoryKey(key string) bool {
	return key == currentRunNote || strings.HasPrefix(key, lineagePrefix)
}
