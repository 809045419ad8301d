package writer

import (
	"fmt"
	"skerry/storage/internal/entry"
	"skerry/storage/internal/partition"
	"skerry/storage/internal/segment"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
)

// apply makes an entry's change, both live and in recovery. It and the methods below need the log's lock too.
func (w *Writer) apply(l *Log, e entry.Entry) error {
	w.changes.noteLog(l)
	if e.Kind != entry.Roll && e.Kind != entry.Evict {
		w.Unsent.noteRewrite(l)
	}
	switch e.Kind {
	case entry.Create:
		l.Partition.Epochs = partition.Epochs{{Number: int32(e.Number)}}
		l.AddSegment(l.NewSegment(0, 0))
		w.Logs.put(l)
	case entry.Delete:
		l.Deleted = true
		w.Producers.noteDeletion(l, e.Number)
		w.Logs.remove(l.ID)
		w.Deletions.addLog(l)
		l.WakeWatchers()
	case entry.Roll:
		w.sealActive(l)
		l.AddSegment(l.NewSegment(l.Partition.Next, 0))
		l.Active().JoinAt = e.Number
	case entry.Trim:
		l.trim(e.Number, &w.Deletions)
	case entry.Epoch:
		l.Partition.RaiseEpoch(int32(e.Number))
	case entry.Swap, entry.Repair:
		return l.swap(e.Data, e.Number, &w.Deletions)
	case entry.Evict:
		return l.evict(e.Number, &w.Deletions)
	case entry.Download:
		return l.downloaded(e.Number, &w.Deletions)
	case entry.Adopt:
		next := w.newLog(l.ID)
		if err := next.Decode(e.Data); err != nil {
			return err
		}
		w.Producers.total += next.Partition.Producers.Len() - l.Partition.Producers.Len()
		l.TakeOver(&next.Log)
	default:
		return fmt.Errorf("unknown kind of entry %d", e.Kind)
	}
	return nil
}

func (w *Writer) sealActive(l *Log) {
	l.Active().Sealed = true
	w.changes.noteSegment(l, l.Active())
	w.changes.urgent = true // The checkpoint cuts the file to size.
}

// trim raises the log's start, and retires the segments that lie wholly before it.
func (l *Log) trim(start int64, deletions *Deletions) {
	l.Partition.Trim(start)
	gone := 0
	for ; gone < len(l.Segments)-1 && l.Segments[gone+1].Base <= l.Partition.Start; gone++ {
		deletions.addSegment(l.Segments[gone], true)
	}
	l.Segments = slices.Delete(l.Segments, 0, gone)
	l.Detach(0)
}

// swap replaces the segments from a new segment's base offset up to end. After a repair, the new segment's state
// is followed by the positions at which its open transactions now start.
func (l *Log) swap(state []byte, end int64, deletions *Deletions) error {
	r := kbin.Reader{Src: state}
	next := l.DecodeSegment(&r, true)
	first := slices.IndexFunc(l.Segments, func(seg *segment.Segment) bool { return seg.Base == next.Base })
	last := first
	for ; l.Segments[last].Base < end; last++ {
		deletions.addSegment(l.Segments[last], last > first)
	}
	l.Segments = slices.Replace(l.Segments, first, last, next)
	l.Detach(first + 1)
	for len(r.Src) > 0 {
		l.SetStartPosition(r.Varlong(), r.Varlong())
	}
	l.AbortsEnd = max(l.AbortsEnd, next.Aborts.End())
	return r.Complete()
}

// evict replaces a local segment with its copy in the remote tier.
func (l *Log) evict(base int64, deletions *Deletions) error {
	i := l.IndexAfter(base) - 1
	if i < 0 || l.Segments[i].Base != base || !l.Segments[i].Sealed {
		return entry.ErrMisfit
	}
	seg := l.Segments[i]
	// A head may still get a next generation, but a continuation never will.
	deletions.addSegment(seg, seg.JoinAt > 0)
	if seg.JoinAt == 0 {
		l.Segments[i] = segment.Join(nil, seg)
		return nil
	}
	head := l.Segments[i-1]
	head.Retire()
	l.Segments = slices.Replace(l.Segments, i-1, i+1, segment.Join(head, seg))
	return nil
}

// downloaded makes a remote segment local again.
func (l *Log) downloaded(base int64, deletions *Deletions) error {
	i := l.IndexAfter(base) - 1
	if i < 0 || l.Segments[i].Base != base || !l.Segments[i].Remote {
		return entry.ErrMisfit
	}
	l.Segments[i].Retire()
	l.Segments[i] = segment.Join(nil, l.Segments[i])
	l.Segments[i].Remote = false
	deletions.cancel(l.Segments[i])
	return nil
}
