package storage

import (
	"errors"
	"math"
	"slices"

	"skerry/internal/base/clock"
)

// ShedLocalCopies removes from the disk what is beyond the logs' local bounds, and confirmed. Stamp is the present,
// as for Append. Prove is first given what is about to go, without the lock. It may confirm less, and nothing goes if it fails.
func (s *Store) ShedLocalCopies(stamp int64, prove func([]StreamRange) error) error {
	now := s.Clock().At(stamp)
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.commitWithin(0)
	var bounded []*Log
	for _, l := range s.logs {
		if l.bounded() {
			bounded = append(bounded, l)
		}
	}
	var failures error
	note := func(err error) {
		if !errors.Is(err, errDeleted) {
			failures = errors.Join(failures, err)
		}
	}
	var ranges []StreamRange
	due := map[*segment]bool{}
	for _, l := range bounded {
		note(l.rollForBound(now))
		ranges = append(ranges, l.surplus(now, due)...)
	}
	if len(due) == 0 {
		return failures
	}
	s.commitWithin(0)
	if err := s.unlocked(func() error { return prove(ranges) }); err != nil {
		return errors.Join(failures, err)
	}
	for _, l := range bounded {
		note(l.evictWhile(func(seg *segment, localBytes int64) bool { return due[seg] && l.beyondBound(seg, localBytes, now) }))
	}
	return failures
}

func (l *Log) tooOld(age int64) bool { return l.config.LocalMillis > 0 && age > l.config.LocalMillis }

func (l *Log) beyondBound(seg *segment, localBytes int64, now clock.Reading) bool {
	return l.tooOld(seg.age(now)) || l.config.LocalBytes > 0 && localBytes > l.config.LocalBytes
}

// rollForBound seals the active segment if it is due to leave the disk. It may release the lock.
func (l *Log) rollForBound(now clock.Reading) error {
	seg := l.active()
	if seg.size() > 0 && (l.tooOld(max(now.Age(seg.firstAppend), seg.age(now))) || seg.size() > seg.maxBytes()) {
		return l.store.admitOne(demand{log: l, roll: seg, early: true, now: now.Now})
	}
	return nil
}

// surplus adds to due the segments that may and should leave the disk, and returns what will stand in for them.
func (l *Log) surplus(now clock.Reading, due map[*segment]bool) (ranges []StreamRange) {
	first := l.firstLocal()
	if first < 0 || l.deleted || l.cleaning {
		return nil
	}
	localBytes := l.tiers().LocalBytes
	for i, seg := range l.segments[first:] {
		if seg.remote {
			continue
		}
		if !l.mayLeave(seg) || !l.beyondBound(seg, localBytes, now) {
			break
		}
		due[seg], localBytes = true, localBytes-seg.size()
		head := l.headOf(first + i)
		ranges = append(ranges, StreamRange{head.id(), DataStream, seg.origin, seg.origin + seg.size()})
		for stream := range DataStream {
			side := StreamRange{Segment: head.id(), Stream: stream, To: math.MaxInt64}
			if head.remote {
				side.From = head.streamBytes()[stream]
			}
			ranges = append(ranges, side)
		}
	}
	return ranges
}

// mayLeave is false under an open transaction, which knows its start by a position that a join would move.
func (l *Log) mayLeave(seg *segment) bool {
	return seg.sealed && seg.uploaded == seg.size() && seg.index.End().Offset <= l.stable.Offset && !l.store.cleaner.busy[seg]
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
	if seg := l.segments[i]; l.mayLeave(seg) && unwanted(seg, l.tiers().LocalBytes) {
		return seg
	}
	return nil
}

// nextToEvict returns the segment that a disk short of space should give up next, if any.
func (l *Log) nextToEvict() *segment {
	first := l.firstLocal()
	if first < 0 || !l.configured || l.config.Internal || l.cleaning || !l.tiered() {
		return nil
	}
	for i, seg := range l.segments[first:] {
		joinable := i == 0 || seg.origin == 0 || l.segments[first+i-1].remote
		if !seg.remote && seg.size() > 0 && seg.uploaded == seg.size() && l.ended(seg) && joinable && !l.store.cleaner.busy[seg] {
			return seg
		}
		// Only compaction leaves segments that have yet to be uploaded before those that have been.
		if !l.config.Compact {
			break
		}
	}
	return nil
}

// mayEvict reports whether the disk has records that it can give up, now or once they are uploaded.
func (s *Store) mayEvict() bool {
	for _, l := range s.logs {
		if l.tiered() && !l.config.Internal && l.firstLocal() >= 0 {
			return s.space.eviction == evictionAllowed
		}
	}
	return false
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
