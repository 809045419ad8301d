package storage

import "math"

// Hold keeps the records from an offset on against retention and compaction, in
// either tier, until it is moved by another call with the same name or released. It
// does not stop Trim or Delete. Holds are not stored: set them again after Open,
// under PauseRetention.
func (l *Log) Hold(name string, from int64) {
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	if l.holds == nil {
		l.holds = map[string]int64{}
	}
	l.holds[name] = from
}

// ReleaseHold ends a hold, if there is one of that name.
func (l *Log) ReleaseHold(name string) {
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	delete(l.holds, name)
}

// PauseRetention keeps retention and compaction from dropping anything until resume is called.
// Called before any log is configured, it gives holders time to start.
func (s *Store) PauseRetention() (resume func()) {
	s.retentionPauses.Add(1)
	return func() { s.retentionPauses.Add(-1) }
}

// heldFrom is the first offset that retention must keep.
func (l *Log) heldFrom() int64 {
	first := int64(math.MaxInt64)
	for _, from := range l.holds {
		first = min(first, from)
	}
	return first
}
