package remote

import (
	"errors"
	"math"
	"skerry/internal/base/clock"
	"skerry/storage/internal/entry"
	"skerry/storage/internal/fault"
	"skerry/storage/internal/segment"
	"skerry/storage/internal/writer"
)

// To evict a segment is to remove it from the disk, and serve it from the remote tier. That happens when its log
// is beyond a local bound, or when the disk is short of space. Functions that take a log need its lock.

// mayEvictFrom returns the index of the log's first local segment, or -1 if the log can give up none now.
func mayEvictFrom(l *writer.Log) int {
	if l.Deleted || l.Repairing || !l.Configured || l.Config.Internal || !l.Tiered() {
		return -1
	}
	return l.FirstLocal()
}

// mayEvict reports whether a local segment may leave the disk, once it is sealed. An open transaction keeps it,
// because joining the segment to its head would move the position at which the transaction starts.
func mayEvict(seg *segment.Segment) bool {
	return seg.Uploaded == seg.Size() && seg.Log.Ended(seg) && !seg.Log.Compacting(seg)
}

// NextToEvict returns the segment that a disk short of space should give up next, if any.
func NextToEvict(l *writer.Log) *segment.Segment {
	first := mayEvictFrom(l)
	for i := first; first >= 0 && i < len(l.Segments); i++ {
		seg := l.Segments[i]
		joinable := i == first || seg.JoinAt == 0 || l.Segments[i-1].Remote
		if !seg.Remote && seg.Size() > 0 && joinable && mayEvict(seg) {
			return seg
		}
		// Only compaction leaves segments that have yet to be uploaded before those that have been.
		if !l.Config.Compact {
			break
		}
	}
	return nil
}

// EvictBeyondBounds evicts what is beyond the logs' local bounds. Stamp is the present. Prove is first given what
// is about to go. It may confirm less than before, and nothing goes if it fails.
func (t *Tier) EvictBeyondBounds(stamp int64, prove func([]StreamRange) error) (failures error) {
	w, now := t.writer, t.dir.Clock.At(stamp)
	defer w.CommitNow()
	note := func(err error) {
		if !errors.Is(err, fault.ErrDeleted) {
			failures = errors.Join(failures, err)
		}
	}
	var bounded []*writer.Log
	w.Logs.Each(func(l *writer.Log) {
		if l.Bounded() {
			bounded = append(bounded, l)
		}
	})
	var ranges []StreamRange
	due := map[*segment.Segment]bool{}
	for _, l := range bounded {
		note(t.rollForBound(l, now))
		l.Lock()
		ranges = append(ranges, surplus(l, now, due)...)
		l.Unlock()
	}
	if len(due) == 0 {
		return failures
	}
	w.CommitNow()
	if err := prove(ranges); err != nil {
		return errors.Join(failures, err)
	}
	for _, l := range bounded {
		note(t.evictDue(l, now, due))
	}
	return failures
}

func tooOld(l *writer.Log, age int64) bool {
	return l.Config.LocalMillis > 0 && age > l.Config.LocalMillis
}

// beyondBound reports whether a segment may and should leave a log that has so many bytes on the disk.
func beyondBound(l *writer.Log, seg *segment.Segment, localBytes int64, now clock.Reading) bool {
	tooMuch := l.Config.LocalBytes > 0 && localBytes > l.Config.LocalBytes
	return seg.Sealed && mayEvict(seg) && (tooMuch || tooOld(l, seg.Index.Age(now)))
}

// rollForBound seals the active segment if it is due to leave the disk. It takes the log's lock.
func (t *Tier) rollForBound(l *writer.Log, now clock.Reading) error {
	l.Lock()
	seg := l.Active()
	age := max(now.Age(seg.FirstAppend), seg.Index.Age(now))
	due := seg.Size() > 0 && (tooOld(l, age) || seg.Size() > t.writer.RollBytes(l))
	l.Unlock()
	if !due {
		return nil
	}
	return t.writer.Seal(l, writer.Seal{Segment: seg, Now: now.Now, Early: true})
}

// surplus adds to due the segments that are beyond the log's bound, and returns what will stand in for them.
func surplus(l *writer.Log, now clock.Reading, due map[*segment.Segment]bool) (ranges []StreamRange) {
	first := mayEvictFrom(l)
	if first < 0 {
		return nil
	}
	localBytes := l.Tiers().LocalBytes
	for i, seg := range l.Segments[first:] {
		if seg.Remote {
			continue
		}
		if !beyondBound(l, seg, localBytes, now) {
			break
		}
		due[seg], localBytes = true, localBytes-seg.Size()
		head := l.Segments[l.HeadIndex(first+i)]
		ranges = append(ranges, StreamRange{head.ID(), segment.DataStream, seg.JoinAt, seg.JoinAt + seg.Size()})
		for stream := range segment.DataStream {
			side := StreamRange{Segment: head.ID(), Stream: stream, To: math.MaxInt64}
			if head.Remote {
				side.From = head.StreamBytes()[stream]
			}
			ranges = append(ranges, side)
		}
	}
	return ranges
}

// evictDue evicts the oldest local segment for as long as it is due, and still beyond the bound. It takes the
// log's lock.
func (t *Tier) evictDue(l *writer.Log, now clock.Reading, due map[*segment.Segment]bool) error {
	next := func() (e entry.Entry, _ error) {
		i := mayEvictFrom(l)
		if i >= 0 && due[l.Segments[i]] && beyondBound(l, l.Segments[i], l.Tiers().LocalBytes, now) {
			e = entry.Entry{Kind: entry.Evict, Number: l.Segments[i].Base}
		}
		return e, nil
	}
	for {
		l.Lock()
		e, _ := next()
		l.Unlock()
		if e.Kind == 0 {
			return nil
		}
		if _, err := t.writer.Edit(l, 0, next); err != nil {
			return err
		}
		// The files go only after a checkpoint, and at full speed a second's delay is many segments.
		t.writer.RequestCheckpoint()
	}
}
