package storage

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/protocol"
)

// inTransaction makes a batch one of a client's transaction.
func inTransaction(b protocol.Batch, id int64, epoch int16, sequence int32) protocol.Batch {
	binary.BigEndian.PutUint16(b[21:], 0x10)
	return fromProducer(b, id, epoch, sequence)
}

func commitMarker(id int64, epoch int16) protocol.Batch {
	return protocol.NewMarker(id, epoch, true, 0, 1000)
}

func abortMarker(id int64, epoch int16) protocol.Batch {
	return protocol.NewMarker(id, epoch, false, 0, 1000)
}

// committedOf is the model: the batches of records that read_committed shows, and the last stable offset.
func committedOf(batches []protocol.Batch) (visible []protocol.Batch, stable int64) {
	if len(batches) > 0 {
		stable = batches[len(batches)-1].LastOffset() + 1
	}
	nextMarker := map[int64]protocol.Batch{}
	for _, b := range slices.Backward(batches) {
		switch marker := nextMarker[b.ProducerID()]; {
		case b.IsControl():
			nextMarker[b.ProducerID()] = b
		case !b.IsTransactional():
			visible = append(visible, b)
		case marker == nil:
			visible, stable = nil, b.BaseOffset()
		default:
			if commit, _, _ := marker.Marker(); commit {
				visible = append(visible, b)
			}
		}
	}
	slices.Reverse(visible)
	return visible, stable
}

// consumeCommitted reads from an offset to the last stable one, and filters each response as Kafka's client does.
func consumeCommitted(l *Log, offset int64, maxBytes int) (visible []protocol.Batch, err error) {
	for {
		read, err := l.ReadCommitted(offset, maxBytes, true)
		if read.Records.Len() == 0 {
			return visible, err
		}
		data := make([]byte, read.Records.Len())
		err = read.Records.ReadAt(data, 0)
		read.Records.Release()
		if err != nil {
			return nil, err
		}
		aborting := map[int64]bool{}
		for _, b := range split(data) {
			read.Aborted = slices.DeleteFunc(read.Aborted, func(a protocol.AbortedTransaction) bool {
				begun := a.FirstOffset <= b.LastOffset()
				aborting[a.ProducerID] = aborting[a.ProducerID] || begun
				return begun
			})
			if commit, _, isMarker := b.Marker(); isMarker && !commit {
				delete(aborting, b.ProducerID())
			} else if !b.IsControl() && (!b.IsTransactional() || !aborting[b.ProducerID()]) {
				visible = append(visible, b)
			}
			offset = b.LastOffset() + 1
		}
		if len(read.Aborted) > 0 || offset > read.Stable || read.More != (offset < read.Stable) {
			return nil, fmt.Errorf("a read that ends at %d has %+v", offset, read)
		}
	}
}

// checkIsolation compares a log with the model of all that was ever written to it.
func checkIsolation(l *Log, written []protocol.Batch) error {
	bounds := l.Bounds()
	visible, stable := committedOf(written)
	if bounds.Stable != max(stable, bounds.Start) || bounds.Stable > bounds.End {
		return fmt.Errorf("its bounds are %+v, but the first open transaction starts at %d", bounds, stable)
	}
	for from, maxBytes := range map[int64]int{bounds.Start: 5000, (bounds.Start + bounds.End + 1) / 2: 1 << 20} {
		got, err := consumeCommitted(l, from, maxBytes)
		if err != nil {
			return err
		}
		want := slices.DeleteFunc(slices.Clone(visible), func(b protocol.Batch) bool { return b.LastOffset() < from })
		if !bytes.Equal(join(got), join(want)) {
			return fmt.Errorf("from offset %d, read_committed shows %d batches that differ from the %d committed",
				from, len(got), len(want))
		}
	}
	return nil
}

// checkFencing wants each producer's earlier epoch refused.
func checkFencing(l *Log, written []protocol.Batch) error {
	for _, id := range transactionalProducers {
		if epoch := stateOf(id, written).epoch; epoch > 0 {
			_, err := l.Append(inTransaction(protocol.NewBatch(1000, protocol.Record{}), id, epoch-1, 0), 1000)
			if !errors.Is(err, kerr.InvalidProducerEpoch) {
				return fmt.Errorf("producer %d was not fenced (%w)", id, err)
			}
		}
	}
	return nil
}

var transactionalProducers = []int64{20, 21, 22}

// producerState is where a producer stands in one log.
type producerState struct {
	epoch    int16
	sequence int32
	open     bool
}

func stateOf(id int64, written []protocol.Batch) (p producerState) {
	for _, b := range written {
		if b.ProducerID() != id {
			continue
		}
		if b.ProducerEpoch() != p.epoch {
			p = producerState{epoch: b.ProducerEpoch()}
		}
		if p.open = !b.IsControl(); p.open {
			p.sequence += b.Count()
		}
	}
	return p
}

// transact has producers write and end transactions, with no wait in between.
func (h *history) transact(s *Store, live []*logHistory) error {
	var last Seq
	for range 1 + h.random.IntN(8) {
		id, epoch := transactionalProducers[h.random.IntN(len(transactionalProducers))], int16(0)
		for _, lh := range live {
			epoch = max(epoch, stateOf(id, lh.batches).epoch)
		}
		var err error
		if h.random.IntN(5) < 3 {
			last, err = h.writeInTransaction(s, live[h.random.IntN(len(live))], id, epoch)
		} else {
			last, err = h.endTransaction(s, live, id, epoch+int16(h.random.IntN(2)))
		}
		if err != nil {
			return err
		}
	}
	err := s.Wait(context.Background(), last)
	for _, lh := range live {
		if err == nil {
			lh.acked, err = len(lh.batches), checkIsolation(s.Log(lh.id), lh.batches)
		}
	}
	return err
}

func (h *history) writeInTransaction(s *Store, lh *logHistory, id int64, epoch int16) (Seq, error) {
	p := stateOf(id, lh.batches)
	if p.epoch != epoch {
		p.sequence = 0
	}
	b := inTransaction(h.nextBatch(), id, epoch, p.sequence)
	stored, err := s.Log(lh.id).Append(b, 1000)
	if err == nil {
		lh.batches = append(lh.batches, b)
	}
	return stored.Seq, err
}

// endTransaction writes a marker wherever the producer has records, and in one log where it may have none.
func (h *history) endTransaction(s *Store, live []*logHistory, id int64, epoch int16) (Seq, error) {
	commit := h.random.IntN(2) == 0
	var change Change
	markers := map[*logHistory]protocol.Batch{}
	for i, lh := range live {
		if i == 0 || stateOf(id, lh.batches).open {
			markers[lh] = protocol.NewMarker(id, epoch, commit, 0, 1000)
			change.Append(s.Log(lh.id), markers[lh])
		}
	}
	seq, err := s.Apply(&change)
	if err != nil {
		return 0, err
	}
	first := placed{live[0], len(live[0].batches)}
	for lh, marker := range markers {
		h.pairs = append(h.pairs, [2]placed{first, {lh, len(lh.batches)}})
		lh.batches = append(lh.batches, marker)
	}
	return seq, nil
}
