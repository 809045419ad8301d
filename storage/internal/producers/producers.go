// Package producers remembers the last batches of each idempotent producer in
// one log, so that a retry is stored once and gets its first offset.
package producers

import (
	"iter"
	"maps"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/protocol"
)

// window is how many batches a Kafka producer may have in flight.
const window = 5

// Batch is where a producer's batch was stored.
type Batch struct {
	Offset       int64
	Timestamp    int64
	Sequence     int32
	LastSequence int32
}

// Producer is one producer's state.
type Producer struct {
	Epoch            int16
	count            int8
	CoordinatorEpoch int32         // of its last marker, or -1
	Timestamp        int64         // of its last batch or marker
	AppendTime       int64         // by the broker's clock, which clients cannot use to dodge expiry
	batches          [window]Batch // newest first
}

// Last is the producer's newest batch in its epoch. If there is none, all is -1.
func (p *Producer) Last() Batch {
	if p.count == 0 {
		return Batch{Offset: -1, Timestamp: -1, Sequence: -1, LastSequence: -1}
	}
	return p.batches[0]
}

// Table is the producers of one log. The zero Table is empty.
type Table struct {
	byID map[int64]*Producer
}

// Len is the number of producers.
func (t *Table) Len() int { return len(t.byID) }

// Knows reports whether the table holds a producer.
func (t *Table) Knows(id int64) bool { return t.byID[id] != nil }

// Get returns nil for a producer that the table does not hold.
func (t *Table) Get(id int64) *Producer { return t.byID[id] }

// All yields the producers in order of id.
func (t *Table) All() iter.Seq2[int64, *Producer] {
	return func(yield func(int64, *Producer) bool) {
		if len(t.byID) == 0 {
			return
		}
		for _, id := range slices.Sorted(maps.Keys(t.byID)) {
			if !yield(id, t.byID[id]) {
				return
			}
		}
	}
}

// Check returns the earlier copy of a batch that is a retry, or an error if the
// batch may not follow the producer's last. With fromZero, an unknown producer must start at sequence 0.
func (t *Table) Check(b protocol.Batch, fromZero bool) (duplicate *Batch, err error) {
	id, epoch, sequence := b.ProducerID(), b.ProducerEpoch(), b.BaseSequence()
	p := t.byID[id]
	var expected int32
	switch {
	case p == nil && !fromZero:
		return nil, nil // its state may have expired, so any sequence will do
	case p == nil || epoch > p.Epoch:
		// On a new log, a later batch must not overtake a first one that failed.
	case epoch < p.Epoch:
		return nil, protocol.Errorf(kerr.InvalidProducerEpoch, "producer %d sent epoch %d, but is at epoch %d", id, epoch, p.Epoch)
	default:
		for i := range p.batches[:p.count] {
			if stored := &p.batches[i]; stored.Sequence == sequence && stored.LastSequence == lastSequence(b) {
				return stored, nil
			}
		}
		expected = after(p.Last().LastSequence, 1)
	}
	if sequence != expected {
		return nil, outOfOrder(b, expected)
	}
	return nil, nil
}

func outOfOrder(b protocol.Batch, expected int32) error {
	return protocol.Errorf(kerr.OutOfOrderSequenceNumber,
		"producer %d sent sequence %d, but the next is %d", b.ProducerID(), b.BaseSequence(), expected)
}

// Add notes a stored batch, and reports whether its producer is new.
func (t *Table) Add(b protocol.Batch, appendTime int64) (isNew bool) {
	p := t.byID[b.ProducerID()]
	if isNew = p == nil; isNew {
		p = t.insert(b.ProducerID())
	}
	p.Timestamp, p.AppendTime = b.MaxTimestamp(), appendTime
	if b.BaseSequence() < 0 {
		p.addUnsequenced(b)
		return isNew
	}
	// A gap follows an expiry that the journal does not record.
	if p.Epoch != b.ProducerEpoch() || after(p.Last().LastSequence, 1) != b.BaseSequence() {
		p.Epoch, p.count = b.ProducerEpoch(), 0
	}
	copy(p.batches[1:], p.batches[:])
	p.batches[0] = Batch{Offset: b.BaseOffset(), Timestamp: b.MaxTimestamp(), Sequence: b.BaseSequence(), LastSequence: lastSequence(b)}
	p.count = min(p.count+1, window)
	return isNew
}

// addUnsequenced notes a marker, or records that the broker wrote for the producer.
// Sequences go on across it, unless it raises the epoch: that fences the old one, and they restart.
func (p *Producer) addUnsequenced(b protocol.Batch) {
	if b.ProducerEpoch() > p.Epoch {
		p.Epoch, p.count = b.ProducerEpoch(), 0
	}
	if _, coordinatorEpoch, ok := b.Marker(); ok {
		p.CoordinatorEpoch = coordinatorEpoch
	}
}

// Expire forgets the producers whose last write is stale and that are not in a transaction, and returns how many.
func (t *Table) Expire(stale func(appendTime int64) bool, inTransaction func(id int64) bool, departed *Departed) int {
	had := len(t.byID)
	for id, p := range t.byID {
		if stale(p.AppendTime) && !inTransaction(id) {
			delete(t.byID, id)
			departed.Expired(id)
		}
	}
	if len(t.byID) == 0 {
		t.byID = nil
	}
	return had - len(t.byID)
}

// AppendTo encodes the table for a checkpoint. Equal tables give equal bytes.
func (t *Table) AppendTo(b []byte) []byte {
	b = kbin.AppendCompactArrayLen(b, len(t.byID))
	for id, p := range t.All() {
		b = kbin.AppendVarlong(b, id)
		b = kbin.AppendInt16(b, p.Epoch)
		b = kbin.AppendVarint(b, p.CoordinatorEpoch)
		b = kbin.AppendVarlong(kbin.AppendVarlong(b, p.Timestamp), p.AppendTime)
		b = kbin.AppendInt8(b, p.count)
		for _, stored := range p.batches[:p.count] {
			b = kbin.AppendVarlong(kbin.AppendVarlong(b, stored.Offset), stored.Timestamp)
			b = kbin.AppendVarint(kbin.AppendVarint(b, stored.Sequence), stored.LastSequence)
		}
	}
	return b
}

// Decode is the inverse of AppendTo.
func Decode(r *kbin.Reader) (t Table) {
	for range r.CompactArrayLen() {
		p := t.insert(r.Varlong())
		p.Epoch, p.CoordinatorEpoch, p.Timestamp, p.AppendTime = r.Int16(), r.Varint(), r.Varlong(), r.Varlong()
		p.count = min(max(r.Int8(), 0), window)
		for i := range p.count {
			p.batches[i] = Batch{Offset: r.Varlong(), Timestamp: r.Varlong(), Sequence: r.Varint(), LastSequence: r.Varint()}
		}
	}
	return t
}

func (t *Table) insert(id int64) *Producer {
	if t.byID == nil {
		t.byID = map[int64]*Producer{}
	}
	p := &Producer{CoordinatorEpoch: -1}
	t.byID[id] = p
	return p
}

func lastSequence(b protocol.Batch) int32 { return after(b.BaseSequence(), b.LastOffsetDelta()) }

// after counts on from a sequence number. They wrap to zero.
func after(sequence, n int32) int32 { return (sequence + n) & math.MaxInt32 }
