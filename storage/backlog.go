package storage

import (
	"skerry/protocol"
	"skerry/storage/internal/index"
)

// Unread is the first record that a reader has yet to read. It stays true while the
// reader stays where it is, so it is worth keeping: finding it may read the disk.
type Unread struct {
	// Arrived is when it was appended, in Unix milliseconds by the broker's clock.
	Arrived int64
	// segment is the base offset of the segment that holds it, at position.
	segment, position int64
}

// FirstUnread finds the first record at or after an offset. Markers of transactions
// do not count, so there may be none. It reads at most a few stretches, and may do I/O.
func (l *Log) FirstUnread(offset int64) (first Unread, found bool, err error) {
	s := l.store
	s.mu.Lock()
	defer s.mu.Unlock()
	for offset = max(offset, l.start); err == nil && !found; {
		seg := l.segmentAt(offset)
		if seg == nil || l.deleted {
			break
		}
		seg.retain()
		r, began := newReader(seg), seg.firstAppend
		err = s.unlocked(func() (err error) {
			first, offset, found, err = r.firstUnread(offset, began)
			return err
		})
		r.close()
		seg.release()
	}
	return first, found, err
}

// firstUnread looks in one stretch. If that holds only markers, next is the offset after it.
func (r *reader) firstUnread(offset, segmentBegan int64) (first Unread, next int64, found bool, err error) {
	st, err := r.lookUp(func() (index.Stretch, error) { return r.index.ByOffset(offset) })
	if err != nil {
		return first, 0, false, err
	}
	first.segment = r.segment.base
	// The index has the broker's time only for the ends of a stretch. Between them, the producer's tells.
	first.position, next, err = r.walk(st.Start, st, func(b protocol.Batch, _ int64) bool {
		first.Arrived = min(max(b.MaxTimestamp(), st.Start.AppendTime, segmentBegan), st.End.AppendTime)
		if b.LastOffset()+1 == st.End.Offset {
			first.Arrived = st.End.AppendTime
		}
		found = b.LastOffset() >= offset && !b.IsControl()
		return found
	})
	return first, max(next, offset+1), found, err
}

// Backlog returns the bytes from an unread record to the log's end, the milliseconds
// since it arrived, and the age that retention takes its segment to have.
func (l *Log) Backlog(first Unread) (bytes, waited, segmentAge int64) {
	now := l.store.Clock().Read()
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	waited = max(now.Age(first.Arrived), 0)
	for i := len(l.segments) - 1; i >= 0 && l.segments[i].base >= first.segment; i-- {
		seg := l.segments[i]
		if bytes += seg.size(); seg.base == first.segment {
			bytes, segmentAge = bytes-min(first.position, seg.size()), seg.age(now)
		}
	}
	return bytes, waited, segmentAge
}
