// Package partition is the state of a log that follows from its batches alone: its offsets, leader epochs,
// idempotent producers and open transactions.
//
// Every copy of a partition that has taken the same batches has the same State, however its files are laid
// out. So the package does no I/O, takes no lock, and knows no file position.
package partition

import (
	"skerry/protocol"
	"skerry/storage/internal/producers"
	"skerry/storage/internal/transactions"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
)

// State is one partition's state, including batches that are not durable yet.
type State struct {
	// Start is the first offset that may be read, and Next is the offset that the next record will get.
	Start, Next int64
	Epochs      Epochs
	Producers   producers.Table
	Open        transactions.Open
}

// Epoch is a leader epoch and its first offset.
type Epoch struct {
	Number int32
	Start  int64
}

// Epochs are a log's leader epochs, oldest first. A log has at least one.
type Epochs []Epoch

// Current returns the latest epoch.
func (es Epochs) Current() int32 { return es[len(es)-1].Number }

// At returns the epoch in which an offset was written.
func (es Epochs) At(offset int64) int32 {
	for _, e := range slices.Backward(es) {
		if e.Start <= offset {
			return e.Number
		}
	}
	return es[0].Number
}

// EpochEnd returns the latest epoch up to the given one, and the offset at which it ends. The current epoch
// ends at the high watermark. For an epoch that has not begun, both results are -1.
func (p *State) EpochEnd(number int32, highWatermark int64) (found int32, end int64) {
	if number < 0 || number > p.Epochs.Current() {
		return -1, -1
	}
	end = highWatermark
	for _, e := range slices.Backward(p.Epochs) {
		if e.Number <= number {
			return e.Number, end
		}
		end = max(e.Start, p.Start)
	}
	return number, end
}

// RaiseEpoch starts an epoch at the next offset. It replaces a current epoch that holds no record.
func (p *State) RaiseEpoch(number int32) {
	if last := len(p.Epochs) - 1; p.Epochs[last].Start == p.Next {
		p.Epochs = p.Epochs[:last]
	}
	p.Epochs = append(p.Epochs, Epoch{Number: number, Start: p.Next})
}

// Trim raises the start offset, and forgets the epochs that ended before it.
func (p *State) Trim(start int64) {
	p.Start = max(p.Start, start)
	for len(p.Epochs) > 1 && p.Epochs[1].Start <= p.Start {
		p.Epochs = p.Epochs[1:]
	}
}

// Add moves the offsets and transactions past a stamped batch. If the batch is an abort marker, Add returns its
// entry for the index of aborts. The caller adds the batch to Producers, since it knows the limits on those.
func (p *State) Add(b protocol.Batch) (abort transactions.Abort, aborted bool) {
	p.Next = b.LastOffset() + 1
	return p.Open.Add(b)
}

// CheckProducer applies Kafka's rules for an idempotent producer's next batch. For a retry, it returns the first
// copy. FromZero says that an unknown producer must start at sequence 0.
func (p *State) CheckProducer(b protocol.Batch, fromZero bool) (*producers.Batch, error) {
	first, err := p.Producers.Check(b, fromZero)
	if first == nil && err == nil && !b.IsTransactional() && p.Open.Has(b.ProducerID()) {
		err = protocol.Errorf(kerr.InvalidTxnState,
			"producer %d has an open transaction, but its batch is not transactional", b.ProducerID())
	}
	return first, err
}

// Watermarks say how far consumers may read.
type Watermarks struct {
	// High is the high watermark. Stable is the first offset of the oldest open transaction, or else High.
	High, Stable int64
}

// Watermarks returns what the watermarks will be once all of the partition's batches are durable.
func (p *State) Watermarks() Watermarks {
	if oldest, ok := p.Open.Oldest(); ok {
		return Watermarks{High: p.Next, Stable: oldest}
	}
	return Watermarks{High: p.Next, Stable: p.Next}
}

// Producer is the state of an idempotent producer in one log.
type Producer struct {
	ID            int64
	Epoch         int16
	LastSequence  int32
	LastTimestamp int64
	// TransactionStart is the first offset of the producer's open transaction, or -1.
	TransactionStart int64
	// CoordinatorEpoch is the coordinator's epoch in the producer's last marker, or -1.
	CoordinatorEpoch int32
}

// Describe returns the state of one of the table's producers.
func (p *State) Describe(id int64, known *producers.Producer) Producer {
	return Producer{
		ID: id, Epoch: known.Epoch, LastSequence: known.Last().LastSequence, LastTimestamp: known.Timestamp,
		TransactionStart: p.Open.Start(id), CoordinatorEpoch: known.CoordinatorEpoch,
	}
}
