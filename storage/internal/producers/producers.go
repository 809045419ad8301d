package producers

import (
	"iter"
	"math"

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
	CoordinatorEpoch int32         // It comes from the producer's last marker, or is -1.
	Timestamp        int64         // It comes from the producer's last batch or marker.
	AppendTime       int64         // It is by the broker's clock, so that clients cannot dodge expiry.
	batches          [window]Batch // The newest is first.
}

// Last is the producer's newest batch in its epoch. If there is none, all is -1.
func (p *Producer) Last() Batch {
	if p.count == 0 {
		return Batch{Offset: -1, Timestamp: -1, Sequence: -1, LastSequence: -1}
	}
	return p.batches[0]
}

// Table is the producers of one log. The zero Table is empty.
//
// Most producers are silent most of the time, so they are packed into pages, at a tenth of their size.
type Table struct {
	// unpacked has those that have written since the last Pack. It overrides the pages.
	unpacked map[int64]*Producer
	pages    []Page
	count    int
	bytes    int
}

// Len is the number of producers.
func (t *Table) Len() int { return t.count }

// Knows reports whether the table holds a producer.
func (t *Table) Knows(id int64) bool {
	if t.unpacked[id] != nil {
		return true
	}
	_, found := t.findPacked(id)
	return found
}

// Get returns nil for a producer that the table does not hold. The caller must not change it.
func (t *Table) Get(id int64) *Producer {
	if p := t.unpacked[id]; p != nil {
		return p
	}
	if p, found := t.findPacked(id); found {
		return new(p)
	}
	return nil
}

// All yields the producers in order of id. Each pointer is good only until the next.
func (t *Table) All() iter.Seq2[int64, *Producer] {
	return func(yield func(int64, *Producer) bool) {
		for _, page := range t.Pages() {
			for r := readPage(page.Data); r.next(); {
				if !yield(r.id, &r.Producer) {
					return
				}
			}
		}
	}
}

// Check returns the earlier copy of a batch that is a retry, or an error if the
// batch may not follow the producer's last. With fromZero, an unknown producer must start at sequence 0.
func (t *Table) Check(b protocol.Batch, fromZero bool) (duplicate *Batch, err error) {
	id, epoch, sequence := b.ProducerID(), b.ProducerEpoch(), b.BaseSequence()
	p := t.Get(id)
	var expected int32
	switch {
	case p == nil && !fromZero:
		return nil, nil // The producer's state may have expired, so any sequence will do.
	case p == nil || epoch > p.Epoch:
		// On a new log, a later batch must not overtake a first one that failed.
	case epoch < p.Epoch:
		return nil, protocol.Errorf(kerr.InvalidProducerEpoch, "producer %d sent epoch %d, but is at epoch %d",
			id, epoch, p.Epoch)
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

// Add notes a stored batch, and reports whether its producer was packed or new.
func (t *Table) Add(b protocol.Batch, appendTime int64) (unpacked bool) {
	p := t.unpacked[b.ProducerID()]
	if unpacked = p == nil; unpacked {
		p = t.unpack(b.ProducerID())
	}
	p.Timestamp, p.AppendTime = b.MaxTimestamp(), appendTime
	if b.BaseSequence() < 0 {
		p.addUnsequenced(b)
		return unpacked
	}
	// A gap follows an expiry that the journal does not record.
	if p.Epoch != b.ProducerEpoch() || after(p.Last().LastSequence, 1) != b.BaseSequence() {
		p.Epoch, p.count = b.ProducerEpoch(), 0
	}
	copy(p.batches[1:], p.batches[:])
	p.batches[0] = Batch{
		Offset: b.BaseOffset(), Timestamp: b.MaxTimestamp(), Sequence: b.BaseSequence(), LastSequence: lastSequence(b),
	}
	p.count = min(p.count+1, window)
	return unpacked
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

// unpack returns a producer that may be changed, and adds it if it is new.
func (t *Table) unpack(id int64) *Producer {
	p := t.Get(id)
	if p == nil {
		p = &Producer{CoordinatorEpoch: -1}
		t.count++
	}
	if t.unpacked == nil {
		t.unpacked = map[int64]*Producer{}
	}
	t.unpacked[id] = p
	return p
}

func lastSequence(b protocol.Batch) int32 { return after(b.BaseSequence(), b.LastOffsetDelta()) }

// after counts on from a sequence number. They wrap to zero.
func after(sequence, n int32) int32 { return (sequence + n) & math.MaxInt32 }
