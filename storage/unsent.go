package storage

import (
	"iter"
	"maps"
	"slices"
)

// spareUnsent deleted logs are remembered through an outage. With more, the next snapshot has every log instead.
const spareUnsent = 1024

// unsent is what has changed since the last snapshot that the second tier has settled. A snapshot
// has all of that, and not only what is new since the one before, so any that waits can be dropped.
type unsent struct {
	logs []*Log
	// next numbers the next snapshot, and from is the first number after the one that was settled.
	next, from int64
	// forgotten is the number of the snapshot that came next when the list was last given up.
	forgotten int64
	// paused is set while a log changes in a way that its image does not show.
	paused bool
}

// unsentMarks are the numbers of the first snapshots to show a log's last changes, or 0.
type unsentMarks struct {
	changed int64
	// rewritten is for a change to any segment but the newest.
	rewritten int64
}

// needsAll reports whether the list lacks something. It does in each run until a snapshot is settled.
func (u *unsent) needsAll() bool { return u.forgotten >= u.from }

func (u *unsent) pending(mark int64) bool { return mark > 0 && mark >= u.from }

// note does nothing while the next snapshot is bound to have every log, as it always is without a second tier.
func (u *unsent) note(l *Log) {
	if l.unsent.changed == u.next || u.forgotten == u.next || u.paused {
		return
	}
	if !u.pending(l.unsent.changed) {
		u.logs = append(u.logs, l)
	}
	if l.unsent.changed = u.next; len(u.logs) > 2*len(l.store.logs)+spareUnsent {
		u.forget()
	}
}

func (u *unsent) noteRewrite(l *Log) {
	l.unsent.rewritten = u.next
	u.note(l)
}

func (u *unsent) forget() {
	for _, l := range u.logs {
		l.unsent.changed = 0
	}
	u.logs, u.forgotten = nil, u.next
}

// ResendAll has snapshots be complete until one is settled, for a second tier that may not hold what it did.
func (s *Store) ResendAll() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tier.unsent.forget()
}

// Settle says that the second tier holds all of the snapshot and nothing that it lacks, so later ones may leave it out.
func (snap *Snapshot) Settle() {
	s := snap.store
	s.mu.Lock()
	defer s.mu.Unlock()
	u := &s.tier.unsent
	u.from = max(u.from, snap.number+1)
	var kept []*Log
	for _, l := range u.logs {
		if u.pending(l.unsent.changed) {
			kept = append(kept, l)
		}
	}
	u.logs = kept
	// The second tier may have lost part of a log, which then stays in the backlog.
	for i := range snap.Logs {
		if l := s.logs[snap.Logs[i].ID]; l != nil && l.tiers().PendingBytes > 0 {
			u.note(l)
		}
	}
}

// firstUnsent returns the index of the first segment that may differ from its settled image.
func (l *Log) firstUnsent() int {
	if u := &l.store.tier.unsent; u.pending(l.unsent.rewritten) {
		return 0
	}
	return l.headFor(l.tieredEnd - 1)
}

// headFor returns the index of the segment that has an offset or, if that is a piece, of its head.
func (l *Log) headFor(offset int64) int {
	i := max(l.indexAfter(offset)-1, 0)
	for i > 0 && l.segments[i].origin > 0 {
		i--
	}
	return i
}

// UploadBacklog returns the bytes that have yet to be uploaded, and at least the age of the oldest in milliseconds.
func (s *Store) UploadBacklog() (bytes, age int64) {
	now := s.Clock().Read()
	s.mu.Lock()
	defer s.mu.Unlock()
	for l := range s.logsToSend(s.tier.unsent.needsAll()) {
		if t := l.tiers(); t.PendingBytes > 0 && !l.deleted {
			bytes, age = bytes+t.PendingBytes, max(age, now.Age(t.PendingSince))
		}
	}
	return bytes, age
}

func (s *Store) logsToSend(all bool) iter.Seq[*Log] {
	if all {
		return maps.Values(s.logs)
	}
	return slices.Values(s.tier.unsent.logs)
}
