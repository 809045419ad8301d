package segment

import (
	"cmp"
	"slices"

	"skerry/protocol"
	"skerry/storage/internal/transactions"
)

// transactionStarts has the position of each batch at which the stable offset is, or may come to be. It lets a
// fetch up to the stable offset do without the index.
type transactionStarts struct {
	byOffset *[]start // It is nil in a log that has had no transaction, which saves memory.
}

type start struct{ offset, position int64 }

func (ts transactionStarts) all() []start {
	if ts.byOffset == nil {
		return nil
	}
	return *ts.byOffset
}

func (ts transactionStarts) find(offset int64) (i int, found bool) {
	return slices.BinarySearchFunc(ts.all(), offset, func(s start, offset int64) int {
		return cmp.Compare(s.offset, offset)
	})
}

func (ts transactionStarts) position(offset int64) int64 {
	if i, found := ts.find(offset); found {
		return ts.all()[i].position
	}
	return 0
}

func (ts transactionStarts) forget(offset int64) {
	if i, found := ts.find(offset); found {
		*ts.byOffset = slices.Delete(ts.all(), i, i+1)
	}
}

func (ts transactionStarts) forgetBefore(offset int64) {
	if i, _ := ts.find(offset); i > 0 {
		*ts.byOffset = slices.Delete(ts.all(), 0, i)
	}
}

// SetStartPosition notes where in its segment the first batch of a transaction is.
func (l *Log) SetStartPosition(offset, position int64) {
	if l.starts.byOffset == nil {
		l.starts.byOffset = new([]start)
	}
	if i, found := l.starts.find(offset); found {
		l.starts.all()[i].position = position
	} else {
		*l.starts.byOffset = slices.Insert(l.starts.all(), i, start{offset, position})
	}
}

// NoteTransaction is shown each batch before Partition is, with the batch's position in its segment.
func (l *Log) NoteTransaction(batch protocol.Batch, position int64) {
	if !transactions.Affects(batch) {
		return
	}
	first := l.Partition.Open.Start(batch.ProducerID())
	oldest, _ := l.Partition.Open.Oldest()
	switch {
	case !batch.IsControl() && first < 0:
		l.SetStartPosition(batch.BaseOffset(), position)
	case batch.IsControl() && first != oldest:
		l.starts.forget(first) // An older transaction has outlived this one, so the stable offset never stops here.
	}
}

// StartsIn returns, in order, the first offsets in a segment of the transactions that have not durably ended.
func (l *Log) StartsIn(seg *Segment) (offsets []int64) {
	for _, s := range l.starts.all() {
		if seg.Base <= s.offset && s.offset < seg.End() {
			offsets = append(offsets, s.offset)
		}
	}
	return offsets
}
