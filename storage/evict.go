package storage

import (
	"errors"
	"slices"

	"skerry/internal/clock"
)

// ShedLocalCopies removes from the disk what is beyond the logs' local bounds, and confirmed.
// Stamp is the present, as for Append.
func (s *Store) ShedLocalCopies(stamp int64) error {
	now := s.Clock().At(stamp)
	s.mu.Lock()
	defer s.mu.Unlock()
	var due []*Log
	for _, l := range s.logs {
		if l.bounded() {
			due = append(due, l)
		}
	}
	var failures error
	for _, l := range due {
		if err := l.shed(now); !errors.Is(err, errDeleted) {
			failures = errors.Join(failures, err)
		}
	}
	s.commitWithin(0)
	return failures
}

// shed may release the lock.
func (l *Log) shed(now clock.Reading) error {
	s := l.store
	tooOld := func(age int64) bool { return l.config.LocalMillis > 0 && age > l.config.LocalMillis }
	if seg := l.active(); seg.size() > 0 && (tooOld(max(now.Age(seg.firstAppend), seg.age(now))) || seg.size() > seg.maxBytes()) {
		if err := s.admitOne(demand{log: l, roll: seg, early: true, now: now.Now}); err != nil {
			return err
		}
	}
	return l.evictWhile(func(seg *segment, localBytes int64) bool {
		return tooOld(seg.age(now)) || l.config.LocalBytes > 0 && localBytes > l.config.LocalBytes
	})
}

// evictWhile gives up the oldest local segment for as long as it may go, and is unwanted. It may release the lock.
func (l *Log) evictWhile(unwanted func(seg *segment, localBytes int64) bool) error {
	for l.evictable(unwanted) != nil {
		if err := l.store.admit(nil, smallEntryBytes); err != nil {
			return err
		}
		if seg := l.evictable(unwanted); seg != nil {
			l.store.record(l, entry{kind: entryEvict, number: seg.base})
			// Its files go after a checkpoint, and at full speed a second's delay is many pieces.
			l.store.hurryCheckpoint()
		}
	}
	return nil
}

func (l *Log) evictable(unwanted func(seg *segment, localBytes int64) bool) *segment {
	i := l.firstLocal()
	if i < 0 || l.deleted || l.cleaning || !l.tiered() {
		return nil
	}
	// An open transaction knows its start by a position, which a join would move.
	if seg := l.segments[i]; seg.sealed && seg.uploaded == seg.size() && seg.index.End().Offset <= l.stable.Offset && unwanted(seg, l.tiers().LocalBytes) {
		return seg
	}
	return nil
}

// evict replaces a local segment with its copy in the second tier.
func (l *Log) evict(base int64) error {
	i := l.indexAfter(base) - 1
	if i < 0 || l.segments[i].base != base || !l.segments[i].sealed {
		return errBadEntry
	}
	seg := l.segments[i]
	// A head's next generation is still to come, perhaps, and a piece's never will.
	if l.store.bury(seg, seg.origin > 0); seg.origin == 0 {
		l.segments[i] = joined(nil, seg)
		return nil
	}
	l.segments = slices.Replace(l.segments, i-1, i+1, joined(l.segments[i-1].replaced(), seg))
	return nil
}

// replaced retires a segment that has no files.
func (seg *segment) replaced() *segment {
	seg.buried = true
	return seg
}
