package position

import (
	"context"
	"crypto/rand"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"

	"skerry/internal/catalog"
	"skerry/internal/forward/localstore"
)

const (
	lineagePrefix = "runs/"
	// currentKey sorts after every lineage. A crash during a write thus keeps the previous incarnation's id, and the
	// next start ends that incarnation again.
	currentKey          = "this-run"
	incarnationIDLength = 10
	// keptIncarnations is how many of its latest incarnations a lineage has, beside those that hints name.
	keptIncarnations = 8
	// KeptPositions is how many earlier incarnations keep a position upstream, for copies of the disk that were made in
	// them.
	KeptPositions = 4
)

// An Incarnation is the time from one start of the broker to its stop. Its id is random, so two copies of a data
// directory share exactly the incarnations that began before the copy was made.
type Incarnation struct {
	ID  string `json:"id"`
	End int64  `json:"end"` // the partition's end offset when the incarnation ended here
}

// A Lineage says which incarnations wrote a partition's records. A position names the incarnation that wrote the record
// before it. It is trusted only if that incarnation is in the lineage, and only up to the incarnation's End.
type Lineage struct {
	Incarnations []Incarnation `json:"runs,omitempty"` // the ended ones, the oldest first
	// Earlier is where the partition ended when its lineage began. A position of version 1 can only be of those
	// records.
	Earlier int64 `json:"earlier,omitempty"`

	// This process has tried to store positions up to offered, and knows that those up to confirmed were stored.
	offered, confirmed int64
}

// A History has the lineage of each partition that has ever been forwarded. It is safe for concurrent use.
type History struct {
	local  localstore.Table
	saving sync.Mutex

	mu       sync.Mutex
	current  string
	lineages map[string]*Lineage
	unsaved  map[string]bool
	// inherited has the last incarnation of each partition that has records and no lineage. A lineage is saved some
	// time after its topic is made, so a bucket or a copy may lack it, though the upstream has a position of that
	// incarnation.
	inherited map[string]Incarnation
	// forwarding means that there is a section, and so a lineage may begin at any time.
	forwarding bool
}

func lineageName(topicID [16]byte, partition int) string {
	return lineagePrefix + localstore.IDText(topicID) + "/" + strconv.Itoa(partition)
}

func newIncarnationID() string { return rand.Text()[:incarnationIDLength] }

// OpenHistory ends the last incarnation and begins another. It must come before any record is appended. Hinted returns
// the incarnations that hints name in a partition.
func OpenHistory(n localstore.Table, hinted func(topicID string, partition int) []string) *History {
	h := &History{local: n, current: newIncarnationID(), lineages: map[string]*Lineage{}, unsaved: map[string]bool{}}
	last := newIncarnationID() // This random id is used if the saved one is lost.
	if n.Load(currentKey, &last) {
		h.unsaved[currentKey], h.inherited = true, endsOfIncarnation(last, n.Topics())
	}
	for name := range n.All() {
		place, isLineage := strings.CutPrefix(name, lineagePrefix)
		if !isLineage {
			continue
		}
		topicID, number, _ := strings.Cut(place, "/")
		partition, _ := strconv.ParseInt(number, 10, 32)
		l, log := &Lineage{}, n.TopicOf(place).Partition(int32(partition))
		if log == nil || !n.Load(name, l) {
			h.unsaved[name] = true
			continue
		}
		h.lineages[name] = l
		delete(h.inherited, name)
		if l.endIncarnation(last, log.Bounds().End) {
			l.shorten(hinted(topicID, int(partition)))
			h.unsaved[name] = true
		}
	}
	return h
}

func endsOfIncarnation(id string, topics []*catalog.Topic) map[string]Incarnation {
	ends := map[string]Incarnation{}
	for _, t := range topics {
		for p, log := range t.Partitions {
			if end := log.Bounds().End; end > 0 {
				ends[lineageName(t.ID, p)] = Incarnation{id, end}
			}
		}
	}
	return ends
}

// endIncarnation notes where the partition ends after an incarnation, and reports whether that changed anything.
func (l *Lineage) endIncarnation(id string, end int64) (changed bool) {
	// Damage can truncate a log, whose offsets are then used again.
	changed, l.Earlier = l.Earlier > end, min(l.Earlier, end)
	var before int64
	for i, r := range l.Incarnations {
		before = min(r.End, end)
		changed, l.Incarnations[i].End = changed || r.End > end, before
	}
	if end > before {
		l.Incarnations, changed = append(l.Incarnations, Incarnation{id, end}), true
	}
	return changed
}

// shorten drops old incarnations, whose records then count as the next one's. It keeps those around a hinted one. The
// upstream's position is in the hinted incarnation or the next, and the earlier ones have positions that are still to
// be removed.
func (l *Lineage) shorten(hinted []string) {
	var kept []Incarnation
	isHinted := func(r Incarnation) bool { return slices.Contains(hinted, r.ID) }
	for i, r := range l.Incarnations {
		if i >= len(l.Incarnations)-keptIncarnations || i == 0 && slices.Contains(hinted, "") ||
			slices.ContainsFunc(l.Incarnations[max(i-1, 0):i+KeptPositions+1], isHinted) {
			kept = append(kept, r)
		}
	}
	l.Incarnations = kept
}

// Track returns a partition's lineage, and begins one if it has none.
func (h *History) Track(topicID [16]byte, partition int, end int64) *Lineage {
	name := lineageName(topicID, partition)
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.lineages[name] == nil {
		l := &Lineage{Earlier: end}
		if last, found := h.inherited[name]; found {
			l.Incarnations = []Incarnation{last}
		}
		h.lineages[name], h.unsaved[name] = l, true
	}
	return h.lineages[name]
}

// SetForwarding says whether there is a section. If there is, the current id is saved even before any lineage exists.
func (h *History) SetForwarding(forwarding bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.forwarding = forwarding
	if forwarding {
		h.unsaved[currentKey] = true
	}
}

// Forget drops the lineages of a topic that has been deleted.
func (h *History) Forget(topicID [16]byte, partitions int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for p := range partitions {
		name := lineageName(topicID, p)
		delete(h.lineages, name)
		h.unsaved[name] = true
	}
}

// Incarnations returns a lineage's incarnations, and last the current one, which has no end.
func (h *History) Incarnations(l *Lineage) []Incarnation {
	h.mu.Lock()
	defer h.mu.Unlock()
	return append(slices.Clone(l.Incarnations), Incarnation{h.current, math.MaxInt64})
}

// WriterBefore returns the index of the incarnation that wrote the record before an offset.
func WriterBefore(incarnations []Incarnation, offset int64) int {
	return slices.IndexFunc(incarnations, func(r Incarnation) bool { return r.End >= offset })
}

// CurrentID returns the id of the current incarnation.
func (h *History) CurrentID() string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.current
}

// Offer notes that this process is about to store a position at an offset.
func (h *History) Offer(l *Lineage, offset int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	l.offered = max(l.offered, offset)
}

// Confirm notes that the upstream has stored a position at an offset.
func (h *History) Confirm(l *Lineage, offset int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	l.confirmed = max(l.confirmed, offset)
}

// LeaveIfShared begins a new incarnation if the upstream has a position of the current one that this process never
// offered. That is so when a virtual machine has been put back, or copied, with its memory.
func (h *History) LeaveIfShared(l *Lineage, positions []Position) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !slices.ContainsFunc(positions, func(at Position) bool {
		return at.Incarnation == h.current && at.Offset > l.offered
	}) {
		return
	}
	for name, l := range h.lineages {
		if len(l.Incarnations) == 0 || l.confirmed > l.Incarnations[len(l.Incarnations)-1].End {
			l.Incarnations, h.unsaved[name] = append(l.Incarnations, Incarnation{h.current, l.confirmed}), true
		}
	}
	h.current, h.unsaved[currentKey] = newIncarnationID(), true
}

// Save makes the history durable, if it has changed.
func (h *History) Save(ctx context.Context) error {
	h.saving.Lock()
	defer h.saving.Unlock()
	changes := h.takeUnsaved()
	err := h.local.Save(ctx, changes)
	if err != nil {
		h.mu.Lock()
		defer h.mu.Unlock()
		for name := range changes {
			h.unsaved[name] = true
		}
	}
	return err
}

func (h *History) takeUnsaved() map[string]any {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.unsaved) == 0 {
		return nil
	}
	changes := map[string]any{}
	for name := range h.unsaved {
		changes[name] = nil
		if h.lineages[name] != nil {
			changes[name] = *h.lineages[name]
		}
	}
	if len(h.lineages) > 0 || h.forwarding {
		changes[currentKey] = h.current
	} else {
		changes[currentKey] = nil
	}
	h.unsaved = map[string]bool{}
	return changes
}

// IsHistoryKey reports whether a key of the local store belongs to the history.
func IsHistoryKey(key string) bool {
	return key == currentKey || strings.HasPrefix(key, lineagePrefix)
}
