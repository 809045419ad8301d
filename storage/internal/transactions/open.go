// Package transactions follows the transactions in one log: those that are open,
// and for each segment an index of those that were aborted. Nothing here locks.
package transactions

import (
	"cmp"
	"skerry/protocol"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
)

// Open is the transactions that have records in a log and no marker yet. The zero value has none.
type Open struct {
	state *openState // It is nil in a log that has had no transaction, which saves memory.
}

type openState struct {
	byOffset   []transaction
	byProducer map[int64]int64 // The value is the transaction's first offset.
}

func (o *Open) get() openState {
	if o.state == nil {
		return openState{}
	}
	return *o.state
}

type transaction struct{ first, producer int64 }

// Oldest returns the first offset of the transaction that began first.
func (o *Open) Oldest() (first int64, ok bool) {
	if len(o.get().byOffset) == 0 {
		return 0, false
	}
	return o.get().byOffset[0].first, true
}

// Start returns the first offset of a producer's open transaction, or -1.
func (o *Open) Start(producer int64) int64 {
	if offset, ok := o.get().byProducer[producer]; ok {
		return offset
	}
	return -1
}

// Has reports whether a producer has an open transaction.
func (o *Open) Has(producer int64) bool { return o.Start(producer) >= 0 }

// Affects reports whether a batch begins, continues or ends a transaction. The empty
// batches that compaction leaves do not.
func Affects(b protocol.Batch) bool { return b.IsTransactional() && b.Count() > 0 }

// Add notes the log's next batch. If the batch is an abort marker, Add returns its entry for the index of aborts.
func (o *Open) Add(b protocol.Batch) (abort Abort, aborted bool) {
	if !Affects(b) {
		return Abort{}, false
	}
	producer, offset := b.ProducerID(), b.BaseOffset()
	first, isOpen := o.get().byProducer[producer]
	if !b.IsControl() {
		if !isOpen {
			o.begin(transaction{offset, producer})
		}
		return Abort{}, false
	}
	abort = Abort{Producer: producer, First: offset, Marker: offset, Stable: offset + 1}
	if isOpen {
		i, _ := slices.BinarySearchFunc(o.get().byOffset, first, func(t transaction, first int64) int {
			return cmp.Compare(t.first, first)
		})
		o.state.byOffset, abort.First = slices.Delete(o.get().byOffset, i, i+1), first
		delete(o.get().byProducer, producer)
	}
	if oldest, ok := o.Oldest(); ok {
		abort.Stable = oldest
	}
	commit, _, ok := b.Marker()
	return abort, ok && !commit
}

func (o *Open) begin(t transaction) {
	if o.state == nil {
		o.state = &openState{byProducer: map[int64]int64{}}
	}
	o.state.byOffset = append(o.state.byOffset, t)
	o.state.byProducer[t.producer] = t.first
}

// OldestProducer returns the producer of the transaction that began first.
func (o *Open) OldestProducer() (producer int64, ok bool) {
	if len(o.get().byOffset) == 0 {
		return 0, false
	}
	return o.get().byOffset[0].producer, true
}

// AppendTo encodes the transactions for a checkpoint. The format also has each first batch's position in its
// segment, which the caller supplies.
func (o *Open) AppendTo(b []byte, positionOf func(first int64) int64) []byte {
	b = kbin.AppendCompactArrayLen(b, len(o.get().byOffset))
	for _, t := range o.get().byOffset {
		b = kbin.AppendVarlong(kbin.AppendVarlong(kbin.AppendVarlong(b, t.first), positionOf(t.first)), t.producer)
	}
	return b
}

// DecodeOpen is the inverse of AppendTo.
func DecodeOpen(r *kbin.Reader, notePosition func(first, position int64)) (o Open) {
	for range r.CompactArrayLen() {
		first := r.Varlong()
		notePosition(first, r.Varlong())
		o.begin(transaction{first, r.Varlong()})
	}
	return o
}
