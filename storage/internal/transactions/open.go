// Package transactions follows the transactions in one log: those that are open,
// and for each segment an index of those that were aborted. Nothing here locks.
package transactions

import (
	"cmp"
	"iter"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"

	"skerry/protocol"
)

// Place is where a batch starts.
type Place struct {
	Offset   int64
	Position int64 // in the segment that holds Offset
}

// Open is the transactions that have records in a log and no marker yet. The zero value has none.
type Open struct {
	state *openState // It is nil in a log that has had none, which saves memory.
}

type openState struct {
	byOffset   []transaction
	byProducer map[int64]int64 // the first offset
}

func (o *Open) get() openState {
	if o.state == nil {
		return openState{}
	}
	return *o.state
}

type transaction struct {
	Place
	producer int64
}

// Oldest returns the start of the transaction that began first.
func (o *Open) Oldest() (start Place, ok bool) {
	if len(o.get().byOffset) == 0 {
		return Place{}, false
	}
	return o.get().byOffset[0].Place, true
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

// Add notes the log's next transactional batch. If that is an abort marker, it returns its entry.
func (o *Open) Add(b protocol.Batch, position int64) (abort Abort, aborted bool) {
	producer, offset := b.ProducerID(), b.BaseOffset()
	first, isOpen := o.get().byProducer[producer]
	if !b.IsControl() {
		if !isOpen {
			o.begin(transaction{Place{offset, position}, producer})
		}
		return Abort{}, false
	}
	abort = Abort{Producer: producer, First: offset, Marker: offset, Stable: offset + 1}
	if isOpen {
		i, _ := slices.BinarySearchFunc(o.get().byOffset, first, func(t transaction, first int64) int {
			return cmp.Compare(t.Offset, first)
		})
		o.state.byOffset, abort.First = slices.Delete(o.get().byOffset, i, i+1), first
		delete(o.get().byProducer, producer)
	}
	if oldest, ok := o.Oldest(); ok {
		abort.Stable = oldest.Offset
	}
	commit, _, ok := b.Marker()
	return abort, ok && !commit
}

func (o *Open) begin(t transaction) {
	if o.state == nil {
		o.state = &openState{byProducer: map[int64]int64{}}
	}
	o.state.byOffset = append(o.state.byOffset, t)
	o.state.byProducer[t.producer] = t.Offset
}

// All yields each producer and the start of its transaction, which may be moved within its segment.
func (o *Open) All() iter.Seq2[int64, *Place] {
	return func(yield func(int64, *Place) bool) {
		for i := range o.get().byOffset {
			if t := &o.get().byOffset[i]; !yield(t.producer, &t.Place) {
				return
			}
		}
	}
}

// Shifted returns a copy for encoding, in which each position has moved by what shift says for its offset.
func (o *Open) Shifted(shift func(offset int64) int64) Open {
	moved := slices.Clone(o.get().byOffset)
	for i := range moved {
		moved[i].Position += shift(moved[i].Offset)
	}
	return Open{&openState{byOffset: moved}}
}

// AppendTo encodes the transactions for a checkpoint.
func (o *Open) AppendTo(b []byte) []byte {
	b = kbin.AppendCompactArrayLen(b, len(o.get().byOffset))
	for _, t := range o.get().byOffset {
		b = kbin.AppendVarlong(kbin.AppendVarlong(kbin.AppendVarlong(b, t.Offset), t.Position), t.producer)
	}
	return b
}

// DecodeOpen is the inverse of AppendTo.
func DecodeOpen(r *kbin.Reader) (o Open) {
	for range r.CompactArrayLen() {
		o.begin(transaction{Place{r.Varlong(), r.Varlong()}, r.Varlong()})
	}
	return o
}
