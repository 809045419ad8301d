package storage

import "math"

// Hold keeps the records from an offset on against retention and compaction, in
// either tier, until it is moved by another call with the same name or released. It
// does not stop Trim or Delete. Holds are not stored: set them again after Open,
// under PauseRetention.
func (l *Log) Hold(name string, from int64) { l.setHold(name, from, false) }

// HoldLatest is Hold for a reader that can do with the latest record of each key. When the disk is nearly full,
// compaction drops those that later ones supersede, so that producers go on. Tombstones stay.
// The name then has this meaning in every log.
func (l *Log) HoldLatest(name string, from int64) { l.setHold(name, from, true) }

func (l *Log) setHold(name string, from int64, yields bool) {
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	if l.holds == nil {
		l.holds = map[string]int64{}
	}
	l.holds[name] = from
	if yields {
		l.store.cleaner.yielding[name] = true
	}
}

// ReleaseHold ends a hold, if there is one of that name.
func (l *Log) ReleaseHold(name string) {
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	delete(l.holds, name)
}

// ReleaseHolds ends every hold on every log. Call it under PauseRetention, once the holders have stopped.
func (s *Store) ReleaseHolds() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, l := range s.logs {
		l.holds = nil
	}
}

// Readers counts the holds and the watchers on all logs, which shows whether a reader has left any behind.
func (s *Store) Readers() (holds, watchers int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, l := range s.logs {
		holds, watchers = holds+len(l.holds), watchers+len(l.watchers)
	}
	return holds, watchers
}

// PauseRetention keeps retention and compaction from dropping anything until resume is called.
// Called before any log is configured, it gives holders time to start.
func (s *Store) PauseRetention() (resume func()) {
	s.retentionPauses.Add(1)
	return func() { s.retentionPauses.Add(-1) }
}

// heldFrom is the first offset that retention must keep. A pause holds everything, which stops a pass that began
// before the pause from deleting records whose holds have since been released.
func (l *Log) heldFrom() int64 {
	if l.store.retentionPauses.Load() > 0 {
		return 0
	}
	first := int64(math.MaxInt64)
	for _, from := range l.holds {
		first = min(first, from)
	}
	return first
}

// firmlyHeldFrom is the first offset that compaction must keep even on a full disk.
func (l *Log) firmlyHeldFrom() int64 {
	if l.store.retentionPauses.Load() > 0 {
		return 0
	}
	first := int64(math.MaxInt64)
	for name, from := range l.holds {
		if !l.store.cleaner.yielding[name] {
			first = min(first, from)
		}
	}
	return first
}
