package storage

import (
	"errors"
	"math"
	"slices"

	"skerry/internal/base/clock"
)

// eviction says whether the second tier's copies can stand in for local ones.
type eviction int8

const (
	evictionUndecided eviction = iota
	evictionAllowed
	evictionForbidden
)

// AllowEviction says whether what ConfirmUploads has said can still be relied on, so that a disk
// short of space may give up its copies. Until the first call it does not.
func (s *Store) AllowEviction(allowed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.space.eviction = evictionForbidden; allowed {
		s.space.eviction = evictionAllowed
	}
}

// Dropped is a range of offsets, up to but without To, that a log with DropOldest gave up for space.
type Dropped struct {
	Log             LogID
	From, To, Bytes int64
}

// reclaim frees space until there is room for goal bytes, in the order of what it
// costs: nothing, a download, the records. It may release the lock.
func (s *Store) reclaim(goal int64) error {
	if s.retentionPauses.Load() > 0 || s.space.unborn {
		return nil
	}
	sp, now := &s.space, s.Clock().Read()
	if err := s.unlocked(func() error { return s.applyRetention(now.Now) }); err != nil {
		return err
	}
	err := s.measure()
	defer func() {
		if s.commitWithin(0); s.changes.urgent && sp.leaving > 0 {
			s.hurryCheckpoint() // files go only after a checkpoint
		}
	}()
	if err == nil && sp.eviction == evictionAllowed {
		err = s.giveUp(2*goal+sp.workspace.Wanted, now, (*Log).nextToEvict, (*Log).evictForSpace)
		s.hurryUploads()
	}
	if err == nil && sp.room()+sp.leaving < goal/2 {
		err = s.cleaner.giveWay()
	}
	if err == nil {
		err = s.giveUp(goal-sp.workspace.BorrowedForKeys(), now, (*Log).nextToDrop, (*Log).drop)
	}
	return err
}

// giveUp removes the segments that next offers, oldest first over all logs, if there is less
// room than goal. It goes a little further, so that one checkpoint serves for a while.
func (s *Store) giveUp(goal int64, now clock.Reading, next func(*Log) *segment, remove func(*Log, *segment) error) error {
	sp := &s.space
	if sp.room()+sp.leaving >= goal {
		return nil
	}
	for sp.room()+sp.leaving < goal+goal/4 {
		var oldest *segment
		age := int64(math.MinInt64)
		for _, l := range s.logs {
			if seg := next(l); seg != nil && now.Age(seg.index.End().AppendTime) > age {
				oldest, age = seg, now.Age(seg.index.End().AppendTime)
			}
		}
		if oldest == nil {
			break
		}
		l := oldest.log
		err := s.sealDurably(oldest, now.Now)
		if err == nil {
			err = s.admit(nil, smallEntryBytes+int64(len(l.newSegment(0, 0).appendState(nil)))+smallEntryBytes)
		}
		if err == nil && !l.deleted && next(l) == oldest {
			sp.leaving += oldest.footprint()
			err = remove(l, oldest)
		}
		if err != nil && !errors.Is(err, errDeleted) {
			return err
		}
	}
	return nil
}

// firstLocal returns the index of the oldest segment with records on the disk, or -1.
func (l *Log) firstLocal() int {
	return slices.IndexFunc(l.segments, func(seg *segment) bool { return !seg.remote && seg.size() > 0 })
}

// ended reports whether none of a segment's records are in or behind an open transaction.
func (l *Log) ended(seg *segment) bool {
	return seg.index.End().Offset <= l.frontier().stable.Offset && (seg.durable < seg.size() || seg.index.End().Offset <= l.stable.Offset)
}

func (l *Log) evictForSpace(seg *segment) error {
	l.store.space.counts.EvictedBytes += uint64(seg.size())
	l.store.record(l, entry{kind: entryEvict, number: seg.base})
	return nil
}

// hurryUploads starts a round of uploads early, if the disk could then give up more.
func (s *Store) hurryUploads() {
	for _, l := range s.logs {
		if !l.config.Internal && l.tiers().PendingBytes >= minPieceBytes {
			s.tier.rolled.send()
			return
		}
	}
}

func (l *Log) nextToDrop() *segment {
	if !l.config.DropOldest || l.config.Internal || l.mirrored || l.tiered() && l.store.space.eviction == evictionUndecided {
		return nil
	}
	i := l.firstLocal()
	if i < 0 {
		return nil
	}
	for _, seg := range l.segments[i:] {
		switch {
		case !l.ended(seg):
			return nil
		case seg.remote || seg.size() == 0:
		case !l.hasRemote() || seg.aborts.End() == 0 || seg.aborts.Floor() >= l.gapFrom(seg):
			return seg
		} // or else its markers are all that says that records which stay were aborted
	}
	return nil
}

// gapFrom is where the gap would start that a segment leaves: with the empty ones before it.
func (l *Log) gapFrom(seg *segment) int64 {
	i := slices.Index(l.segments, seg)
	for i > 0 && l.segments[i-1].size() == 0 && !l.segments[i-1].remote {
		i--
	}
	return l.segments[i].base
}

// leaveGap replaces the segments from first up to an offset with an empty one.
func (l *Log) leaveGap(first *segment, end int64) {
	gap := l.newSegment(first.base, first.generation+1)
	gap.sealed = true
	l.store.record(l, entry{kind: entrySwap, number: end, data: gap.appendState(nil)})
}

// drop deletes a sealed segment. If older records are in the second tier, where they
// take no room on the disk, they stay, and it leaves a gap as compaction does.
func (l *Log) drop(seg *segment) error {
	s, next := l.store, l.segments[slices.Index(l.segments, seg)+1].base
	dropped := Dropped{Log: l.id, From: max(seg.base, l.start), To: next, Bytes: seg.size()}
	if l.hasRemote() {
		l.leaveGap(l.segments[l.indexAfter(l.gapFrom(seg))-1], next)
	} else {
		s.record(l, entry{kind: entryTrim, number: next})
	}
	counts := &s.space.counts
	counts.DroppedRanges++
	counts.DroppedRecords += uint64(dropped.To - dropped.From)
	counts.DroppedBytes += uint64(dropped.Bytes)
	return s.unlocked(func() error { s.options.OnDrop(dropped); return nil })
}
