package damage

import (
	"fmt"
	"skerry/storage/internal/segment"
	"skerry/storage/internal/wake"
	"slices"
	"sync"
	"time"
)

// ScrubPosition is where the scrub goes on. Checkpoints store it, but it causes none.
type ScrubPosition struct {
	Log    segment.LogID
	Offset int64
}

// Tracker keeps the ledger of an open store. It is safe for concurrent use.
type Tracker struct {
	Suspects Suspects
	dir      *segment.Dir

	mu     sync.Mutex
	ledger Ledger
	scrub  ScrubPosition
	// found is what recovery has found, and also later incidents if collecting is set.
	found      []Incident
	collecting bool

	// keeping lets one file at a time be set aside.
	keeping sync.Mutex
}

// NewTracker returns a tracker with an empty ledger, and has the directory report its suspects to it.
func NewTracker(dir *segment.Dir) *Tracker {
	t := &Tracker{dir: dir, Suspects: Suspects{Wake: wake.New(), all: map[*segment.Segment]suspect{}}}
	dir.Suspect = t.Suspects.add
	return t
}

// Ledger returns a copy of the ledger.
func (t *Tracker) Ledger() Ledger {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.ledger
}

// Amend changes the ledger in memory. The change must replace Incidents and not edit it, since copies share it.
func (t *Tracker) Amend(change func(*Ledger)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change(&t.ledger)
}

// EntryBytes bounds the journal entry of the ledger once it has one more incident.
func (t *Tracker) EntryBytes() int64 { return int64(len(t.Ledger().Encode())) + 2<<10 }

// ScrubPosition returns where the scrub goes on.
func (t *Tracker) ScrubPosition() ScrubPosition {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.scrub
}

// SetScrubPosition says where the scrub goes on.
func (t *Tracker) SetScrubPosition(p ScrubPosition) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.scrub = p
}

// NoteQuietly adds an incident during recovery, which calls LogFound once it no longer has to start over.
func (t *Tracker) NoteQuietly(d Incident) { t.add(d, true) }

// Note adds an incident of a running store, and logs it. The next checkpoint stores it, if nothing does sooner.
func (t *Tracker) Note(d Incident) {
	t.add(d, false)
	t.log(d)
}

// NoteRepair is Note for a file that has been rebuilt with no loss.
func (t *Tracker) NoteRepair(log segment.LogID, file, what string) {
	t.Note(Incident{Log: log, File: file, What: what, Repaired: true})
}

func (t *Tracker) add(d Incident, recovering bool) {
	d.Time = time.Now()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.ledger.add(d)
	if recovering || t.collecting {
		t.found = append(t.found, d)
	}
}

// Collect has Found list later incidents too, for a check of a stopped broker.
func (t *Tracker) Collect() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.collecting = true
}

// Found returns the incidents that recovery has noted, and those since Collect.
func (t *Tracker) Found() []Incident {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.found)
}

// LogFound logs what recovery has noted.
func (t *Tracker) LogFound() {
	for _, d := range t.Found() {
		t.log(d)
	}
}

func (t *Tracker) log(d Incident) {
	args := []any{"file", d.File, "what", d.What}
	if len(d.Lost) > 0 {
		args = append(args, "lost_offsets", fmt.Sprint(d.Lost))
	}
	if d.Kept != "" {
		args = append(args, "kept_in", d.Kept)
	}
	if d.Repaired {
		t.dir.Logger.Warn("repaired damage; nothing is lost", args...)
	} else {
		t.dir.Logger.Error("damage has cost data", args...)
	}
}
