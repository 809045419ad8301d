package storage

import (
	"errors"

	"skerry/internal/base/clock"
)

// applyRetention drops the segments that policy no longer keeps. It takes the lock itself.
func (s *Store) applyRetention(stamp int64) error {
	if s.retentionPauses.Load() > 0 {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.Clock().At(stamp)
	var due []*Log
	for _, l := range s.logs {
		if l.configured && l.expired(now) > 0 {
			due = append(due, l)
		}
	}
	var failures error
	for _, l := range due {
		if err := l.dropExpired(now); !errors.Is(err, errDeleted) {
			failures = errors.Join(failures, err)
		}
	}
	s.commitWithin(0)
	return failures
}

// dropExpired may release the lock.
func (l *Log) dropExpired(now clock.Reading) error {
	s := l.store
	if l.expired(now) == len(l.segments) {
		if err := s.seal(l.active(), now.Now); err != nil {
			return err
		}
	}
	if err := s.admit(nil, smallEntryBytes); err != nil || l.deleted {
		return err
	}
	if n := l.wholeBefore(min(l.expired(now), len(l.segments)-1)); n > 0 {
		s.record(l, entry{kind: entryTrim, number: l.segments[n].base})
	}
	return nil
}

// expired counts the oldest segments that may go. Only durable records of ended
// transactions expire, and those that are to be uploaded only once they have been.
func (l *Log) expired(now clock.Reading) (count int) {
	config := l.config
	excess := totalSize(l.segments) - config.RetentionBytes
	keepFrom := min(l.stable.Offset, l.heldFrom())
	for i, seg := range l.segments {
		if seg.size() == 0 {
			continue // it has no age, so one that compaction emptied goes with the next
		}
		excess -= seg.size()
		tooOld := config.RetentionMillis >= 0 && seg.age(now) > config.RetentionMillis
		tooMuch := config.RetentionBytes >= 0 && excess >= 0
		trimmed := seg.index.End().Offset <= l.start || seg.remote && config.LocalOnly && config.DropRemote && l.store.options.Remote != nil
		needed := seg.index.End().Offset > keepFrom || l.tiered() && seg.uploaded < seg.size()
		if seg.durable < seg.size() || !trimmed && (!config.Delete || needed || !tooOld && !tooMuch) {
			break
		}
		count = i + 1
	}
	return l.wholeBefore(count)
}
