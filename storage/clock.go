package storage

import "skerry/internal/base/clock"

// Clock returns the clock that stamps and ages all that the store holds. The store keeps its history.
// It is a seam of the broker's.
func (s *Store) Clock() *clock.Clock { return s.options.Clock }

// clockState is what the store knows of its clock's history.
type clockState struct {
	// saved and lastStamp are what recovery has found.
	saved     []byte
	lastStamp int64
	changes   uint64 // of the clock, as of its last entry
}

// saveClock journals the clock's history after a jump. It may release the lock.
func (s *Store) saveClock() {
	changes := s.Clock().Changes()
	if changes == s.clock.changes || s.admit(nil, smallEntryBytes+clock.MaxSavedBytes) != nil {
		return
	}
	s.clock.changes = changes
	s.recordOwn(entry{kind: entryClock, data: s.Clock().Save()})
	s.commitWithin(0)
}

// age is how old retention and compaction take the segment's newest record to be.
func (seg *segment) age(now clock.Reading) int64 { return seg.index.Age(now) }
