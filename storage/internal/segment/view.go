package segment

import (
	"skerry/storage/internal/fault"
	"skerry/storage/internal/index"
	"skerry/storage/internal/transactions"
	"slices"
)

// Bounds are the offsets that a consumer may read: from Start up to End.
type Bounds struct {
	Start int64
	// End is the high watermark. Everything below it is durable.
	End int64
	// Stable is the last stable offset, from Start to End. Every transaction below it has durably ended.
	Stable int64
	Epoch  int32
}

func (l *Log) bounds() Bounds {
	start, end := l.Partition.Start, l.Visible.High
	return Bounds{Start: start, End: end, Stable: min(max(l.Visible.Stable, start), end), Epoch: l.Epoch()}
}

// Bounds returns the log's readable range. It takes the log's lock.
func (l *Log) Bounds() Bounds {
	l.Lock()
	defer l.Unlock()
	return l.bounds()
}

// EpochAt returns the leader epoch in which an offset was written. It takes the log's lock.
func (l *Log) EpochAt(offset int64) int32 {
	l.Lock()
	defer l.Unlock()
	return l.Partition.Epochs.At(offset)
}

// View is a segment at one moment. It never changes, so it is read without a lock.
type View struct {
	// Segment is for its files and the fields that never change.
	Segment *Segment
	Index   index.Index
	Aborts  transactions.Aborts
	Durable int64
	// RemoteFile says where a remote segment's bytes are.
	RemoteFile RemoteFile
}

// View copies what a reader needs of the segment.
func (seg *Segment) View() View {
	v := View{Segment: seg, Index: seg.Index, Aborts: seg.Aborts, Durable: seg.Durable}
	if seg.Remote {
		v.RemoteFile = seg.RemoteFile(DataStream)
	}
	return v
}

// LockedView is View for a caller without the log's lock.
func (seg *Segment) LockedView() View {
	seg.Log.Lock()
	defer seg.Log.Unlock()
	return seg.View()
}

// Cursor is a log at one moment, as a read from one offset needs it.
type Cursor struct {
	Bounds Bounds
	// Limit is the offset at which the read must stop: the high watermark or the stable offset.
	Limit int64
	// View is of the segment with the first batch that ends after the offset. The segment is retained.
	// It is nil if the offset has reached Limit.
	View
	// Gap means that the offsets up to Limit have no batch. The View is then of the active segment.
	Gap bool
	// From is the position of that first batch, or -1 if the index has to find it.
	From int64
	// To is the position at which the read must stop in this segment, and ToOffset is the offset there.
	To, ToOffset int64
}

// CursorAt returns a cursor at an offset. With committed, the limit is the stable offset. It takes the log's lock.
func (l *Log) CursorAt(offset int64, committed bool) (c Cursor, err error) {
	l.Lock()
	defer l.Unlock()
	c.Bounds, c.Limit = l.bounds(), l.Visible.High
	if committed {
		c.Limit = l.Visible.Stable
	}
	switch {
	case l.Deleted:
		return c, fault.ErrDeleted
	case offset < l.Partition.Start || offset > l.Partition.Next:
		return c, fault.ErrOutOfRange
	case offset >= c.Limit:
		l.noteDurableEnd(l.Active())
		return c, nil
	}
	seg := l.SegmentAt(offset)
	if c.Gap = seg == nil; c.Gap {
		seg = l.Active()
	}
	seg.Retain()
	c.View, c.To, c.ToOffset = seg.View(), seg.Durable, min(seg.End(), c.Limit)
	if c.Limit < min(seg.End(), l.Visible.High) {
		c.To = l.starts.position(c.Limit)
		seg.noteReadEnd(c.ToOffset, c.To)
	} else {
		l.noteDurableEnd(seg)
	}
	c.From = seg.positionOf(offset)
	return c, nil
}

// SegmentAt returns the segment with the first durable batch that ends after an offset, or nil.
func (l *Log) SegmentAt(offset int64) *Segment {
	if offset >= l.Visible.High {
		return nil
	}
	for _, seg := range l.SegmentsFrom(offset) {
		if seg.Durable > 0 { // Compaction can leave a segment empty.
			return seg
		}
	}
	return nil
}

// RetainSegments returns the log's segments, for ReleaseAll. A deleted log has none. It takes the log's lock.
func (l *Log) RetainSegments() ([]*Segment, Bounds) {
	l.Lock()
	defer l.Unlock()
	if l.Deleted {
		return nil, l.bounds()
	}
	for _, seg := range l.Segments {
		seg.Retain()
	}
	return slices.Clone(l.Segments), l.bounds()
}

// readEnds remembers where recent reads of a segment ended, because the next reads start there.
type readEnds struct {
	at   [4]struct{ offset, position int64 }
	last uint8
}

// NoteReadEnd remembers the position of an offset at which a read has ended. It takes the log's lock.
func (seg *Segment) NoteReadEnd(offset, position int64) {
	seg.Log.Lock()
	defer seg.Log.Unlock()
	seg.noteReadEnd(offset, position)
}

func (l *Log) noteDurableEnd(seg *Segment) {
	if !seg.Sealed && seg.Durable > 0 {
		seg.noteReadEnd(l.Visible.High, seg.Durable)
	}
}

func (seg *Segment) noteReadEnd(offset, position int64) {
	if seg.positionOf(offset) >= 0 {
		return
	}
	if seg.readEnds == nil {
		seg.readEnds = new(readEnds)
	}
	ends := seg.readEnds
	ends.last = (ends.last + 1) % uint8(len(ends.at))
	ends.at[ends.last].offset, ends.at[ends.last].position = offset, position
}

// positionOf returns where a read from an offset starts, or -1 if that is not known.
func (seg *Segment) positionOf(offset int64) int64 {
	if offset <= seg.Base {
		return 0
	}
	if seg.readEnds != nil {
		for _, end := range seg.readEnds.at {
			if end.offset == offset {
				return end.position
			}
		}
	}
	return -1
}
