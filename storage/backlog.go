package storage

import (
	"errors"

	"skerry/internal/base/clock"
	"skerry/protocol"
)

// Unread is the first record that a reader has yet to read. It stays true while the
// reader stays where it is, so it is worth keeping: finding it may read the disk.
type Unread struct {
	// arrived is when it was appended, in Unix milliseconds by the broker's clock.
	arrived int64
	// segment is the base offset of the segment that holds it, at position.
	segment, position int64
	origin            int64 // the segment's
}

// FirstUnread finds the first record at or after an offset. Markers of transactions
// do not count, so there may be none. It reads at most a few stretches, and may do I/O.
// For a record that only the second tier holds, it gives an estimate and reads nothing.
func (l *Log) FirstUnread(offset int64) (first Unread, found bool, err error) {
	s := l.store
	s.mu.Lock()
	defer s.mu.Unlock()
	var doubt error
	for offset = max(offset, l.start); err == nil && !found; {
		seg := l.segmentAt(offset)
		if seg == nil || l.deleted {
			break
		}
		if end := seg.index.End().Offset; seg.remote {
			if offset < end-1 {
				return seg.estimate(offset), true, nil
			}
			offset, doubt = end, errMaybeMarker // which is where a reader of transactions comes to rest
			continue
		}
		seg.retain()
		r, began, origin := newReader(seg), seg.firstAppend, seg.origin
		err = s.unlocked(func() (err error) {
			first, offset, found, err = r.firstUnread(offset, began)
			return err
		})
		first.origin = origin
		r.close()
		seg.release()
	}
	if !found && err == nil {
		err = doubt
	}
	return first, found, err
}

var errMaybeMarker = errors.New("only the bucket knows whether the last offset holds a record")

// estimate takes a segment's records to be of one size, and to have come evenly.
func (seg *segment) estimate(offset int64) Unread {
	end := seg.index.End()
	part := func(whole int64) int64 {
		return int64(float64(whole) * float64(max(offset-seg.base, 0)) / float64(end.Offset-seg.base))
	}
	return Unread{arrived: seg.firstAppend + part(end.AppendTime-seg.firstAppend), segment: seg.base, position: part(end.Position)}
}

// firstUnread looks in one stretch. If that holds only markers, next is the offset after it.
func (r *reader) firstUnread(offset, segmentBegan int64) (first Unread, next int64, found bool, err error) {
	st, err := r.stretchOf(offset)
	if err != nil {
		return first, 0, false, err
	}
	first.segment = r.segment.base
	// The index has the broker's time only for the ends of a stretch. Between them, the producer's tells.
	first.position, next, err = r.walk(st.Start, st, func(b protocol.Batch, _ int64) bool {
		first.arrived = min(max(b.MaxTimestamp(), st.Start.AppendTime, segmentBegan), st.End.AppendTime)
		if b.LastOffset()+1 == st.End.Offset {
			first.arrived = st.End.AppendTime
		}
		found = b.LastOffset() >= offset && !b.IsControl()
		return found
	})
	return first, max(next, offset+1), found, err
}

// Backlog returns the bytes from an unread record to the log's end, the milliseconds
// since it arrived, and the age that retention takes its segment to have. It is a seam of the broker's.
func (l *Log) Backlog(first Unread, now clock.Reading) (bytes, waited, segmentAge int64) {
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	waited = max(now.Age(first.arrived), 0)
	from := l.indexAfter(first.segment) - 1
	if from < 0 {
		return totalSize(l.segments), waited, 0
	}
	seg, read := l.segments[from], first.position
	if seg.base != first.segment { // it was a piece, and has been joined to its head
		read += first.origin
	}
	return totalSize(l.segments[from:]) - min(read, seg.size()), waited, seg.age(now)
}
