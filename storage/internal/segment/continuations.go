package segment

import (
	"skerry/storage/internal/index"
	"skerry/storage/internal/transactions"
)

// MinContinuationBytes is the least size at which a local bound rolls a segment.
const MinContinuationBytes = 256 << 10

// HeadIndex returns i or, if the segment there is a continuation, the index of its head.
func (l *Log) HeadIndex(i int) int {
	for i > 0 && l.Segments[i].JoinAt > 0 {
		i--
	}
	return i
}

// HeadFor returns the index of the head whose chain has an offset.
func (l *Log) HeadFor(offset int64) int { return l.HeadIndex(max(l.IndexAfter(offset)-1, 0)) }

// Chain returns the head that has an id and its continuations, or nothing.
func (l *Log) Chain(id ID) []*Segment {
	head := l.IndexAfter(id.Base) - 1
	if head < 0 || l.Segments[head].ID() != id || l.Segments[head].JoinAt > 0 {
		return nil
	}
	end := head + 1
	for end < len(l.Segments) && l.Segments[end].JoinAt > 0 {
		end++
	}
	return l.Segments[head:end]
}

// Detach makes a head of the segment at an index, whose predecessor has gone or changed. The segment and its
// continuations then have to be uploaded again.
func (l *Log) Detach(first int) {
	shift := l.Segments[first].JoinAt
	for _, seg := range l.Segments[first:] {
		if seg.JoinAt == 0 {
			break
		}
		seg.JoinAt, seg.Uploaded = seg.JoinAt-shift, 0
	}
}

// Join returns the remote segment that is a head followed by a continuation. With no head, it returns the remote
// form of the second segment alone.
func Join(head, next *Segment) *Segment {
	before, aborts := index.New(next.Base), transactions.Aborts{}
	if head == nil {
		head = next
	} else {
		before, aborts = head.Index, head.Aborts
	}
	seg := head.Frozen()
	seg.Index, seg.Aborts, seg.Sealed = before.Join(next.Index), aborts.Join(next.Aborts), true
	seg.SetRemote()
	return seg
}

// Frozen returns a copy of what is stored about the segment, which later appends leave alone.
func (seg *Segment) Frozen() *Segment {
	return &Segment{
		Log: seg.Log, Base: seg.Base, Generation: seg.Generation, Name: seg.Name,
		Index: seg.Index, Aborts: seg.Aborts, Sealed: seg.Sealed,
		FirstTimestamp: seg.FirstTimestamp, FirstAppend: seg.FirstAppend, DeleteHorizon: seg.DeleteHorizon,
	}
}

// Tiers says where a log's records are.
type Tiers struct {
	// LocalStart is the offset from which all records are on the disk.
	LocalStart int64
	// TieredEnd is the offset below which the remote tier holds all records.
	TieredEnd int64
	// Tiered means that new records are uploaded.
	Tiered bool
	// A byte may count as both local and tiered. Pending bytes have yet to be uploaded.
	LocalBytes, TieredBytes, PendingBytes int64
	// PendingSince is when the first segment with pending bytes was begun, in Unix milliseconds.
	PendingSince int64
}

// Tiers sums up where the log's records are.
func (l *Log) Tiers() Tiers {
	start := l.Partition.Start
	t := Tiers{LocalStart: start, TieredEnd: max(start, l.TieredEnd), Tiered: l.Tiered()}
	gapless := true
	for _, seg := range l.Segments {
		pending := seg.Size() - seg.Uploaded
		t.TieredBytes += seg.Uploaded
		if seg.Remote {
			t.LocalStart = max(t.LocalStart, seg.End())
		} else {
			t.LocalBytes += seg.Size()
		}
		if gapless = gapless && pending == 0; gapless && seg.Size() > 0 {
			t.TieredEnd = max(t.TieredEnd, seg.End())
		}
		if pending > 0 && t.Tiered {
			if t.PendingBytes == 0 {
				t.PendingSince = seg.FirstAppend
			}
			t.PendingBytes += pending
		}
	}
	return t
}
