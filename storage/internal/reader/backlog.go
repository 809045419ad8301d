package reader

import (
	"errors"
	"skerry/internal/base/clock"
	"skerry/protocol"
	"skerry/storage/internal/index"
	"skerry/storage/internal/segment"
)

// Unread is the first record that a consumer has yet to read. It stays true while the
// consumer stays where it is, so it is worth keeping: finding it may read the disk.
type Unread struct {
	// arrived is when the record was appended, in Unix milliseconds by the broker's clock.
	arrived int64
	// The record is at a position in the segment with this base offset and JoinAt.
	base, position, joinAt int64
}

var errMaybeMarker = errors.New("only the bucket knows whether the last offset holds a record")

// FirstUnread finds the first record at or after an offset. Markers of transactions do not count.
func (r *Reader) FirstUnread(l *segment.Log, offset int64) (first Unread, found bool, err error) {
	var doubt error
	for err == nil && !found {
		l.Lock()
		offset = max(offset, l.Partition.Start)
		seg := l.SegmentAt(offset)
		if seg == nil || l.Deleted {
			l.Unlock()
			return first, false, doubt
		}
		seg.Retain()
		view, began, joinAt := seg.View(), seg.FirstAppend, seg.JoinAt
		l.Unlock()
		switch end := view.Index.End(); {
		case !seg.Remote:
			sr := r.Open(view)
			first, offset, found, err = sr.firstUnread(offset, began)
			first.joinAt = joinAt
			sr.Close()
		case offset < end.Offset-1:
			first, found = estimate(seg.Base, began, end, offset), true
		default:
			// A consumer of transactions stops at a last marker, which must not count as a backlog.
			offset, doubt = end.Offset, errMaybeMarker
		}
		seg.Release()
	}
	return first, found, err
}

// estimate takes a remote segment's records to be of one size, and to have come evenly.
func estimate(base, began int64, end index.Entry, offset int64) Unread {
	part := func(whole int64) int64 {
		return int64(float64(whole) * float64(max(offset-base, 0)) / float64(end.Offset-base))
	}
	return Unread{arrived: began + part(end.AppendTime-began), base: base, position: part(end.Position)}
}

// firstUnread looks in one chunk. If the chunk holds only markers, next is the offset after it.
func (sr *SegmentReader) firstUnread(offset, segmentBegan int64) (first Unread, next int64, found bool, err error) {
	chunk, err := sr.chunkOf(offset)
	if err != nil {
		return first, 0, false, err
	}
	first.base = sr.Segment.Base
	// The index has the broker's time only for the ends of a chunk. Between them, the producer's time has to do.
	first.position, next, err = sr.walk(chunk.Start, chunk, func(b protocol.Batch, _ int64) bool {
		first.arrived = min(max(b.MaxTimestamp(), chunk.Start.AppendTime, segmentBegan), chunk.End.AppendTime)
		if b.LastOffset()+1 == chunk.End.Offset {
			first.arrived = chunk.End.AppendTime
		}
		found = b.LastOffset() >= offset && !b.IsControl()
		return found
	})
	return first, max(next, offset+1), found, err
}

// Backlog returns the bytes from an unread record to the log's end, the milliseconds
// since the record arrived, and the age that retention takes its segment to have.
func Backlog(l *segment.Log, first Unread, now clock.Reading) (bytes, waited, segmentAge int64) {
	l.Lock()
	defer l.Unlock()
	waited = max(now.Age(first.arrived), 0)
	from := l.IndexAfter(first.base) - 1
	if from < 0 {
		return segment.TotalSize(l.Segments), waited, 0
	}
	seg, read := l.Segments[from], first.position
	if seg.Base != first.base { // The record's segment was a continuation, and has been joined to its head.
		read += first.joinAt
	}
	return segment.TotalSize(l.Segments[from:]) - min(read, seg.Size()), waited, seg.Index.Age(now)
}
