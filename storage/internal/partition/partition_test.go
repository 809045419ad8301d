package partition

import (
	"encoding/binary"
	"errors"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/protocol"
	"skerry/storage/internal/transactions"
)

// idempotent returns a batch of two records. Nothing here looks at its checksum.
func idempotent(producer int64, epoch int16, sequence int32) protocol.Batch {
	b := protocol.NewBatch(1000, protocol.Record{}, protocol.Record{})
	binary.BigEndian.PutUint64(b[43:], uint64(producer))
	binary.BigEndian.PutUint16(b[51:], uint16(epoch))
	binary.BigEndian.PutUint32(b[53:], uint32(sequence))
	return b
}

func transactional(producer int64, sequence int32) protocol.Batch {
	b := idempotent(producer, 0, sequence)
	binary.BigEndian.PutUint16(b[21:], 0x10)
	return b
}

func marker(producer int64, commit bool) protocol.Batch {
	return protocol.NewMarker(producer, 0, commit, 7, 2000)
}

// store does what the writer does with a batch that has passed its checks.
func store(p *State, b protocol.Batch) (transactions.Abort, bool) {
	b.Stamp(p.Next, 0)
	p.Producers.Add(b, 1000)
	return p.Add(b)
}

// threeEpochs has epoch 1 from offset 0, epoch 3 from 10, and epoch 4 from 20 to 30.
func threeEpochs() *State { return &State{Next: 30, Epochs: Epochs{{1, 0}, {3, 10}, {4, 20}}} }

func TestAnOffsetHasTheEpochInWhichItWasWritten(t *testing.T) {
	for offset, want := range map[int64]int32{-1: 1, 0: 1, 9: 1, 10: 3, 19: 3, 20: 4, 99: 4} {
		if got := threeEpochs().Epochs.At(offset); got != want {
			t.Errorf("offset %d is in epoch %d, want %d", offset, got, want)
		}
	}
}

func TestAnEpochEndsWhereTheNextBegins(t *testing.T) {
	const highWatermark = 25
	for _, c := range []struct {
		start        int64
		asked, found int32
		end          int64
	}{
		{asked: -1, found: -1, end: -1},
		{asked: 0, found: 0, end: 0},
		{asked: 1, found: 1, end: 10},
		{asked: 2, found: 1, end: 10},
		{asked: 3, found: 3, end: 20},
		{asked: 4, found: 4, end: highWatermark},
		{asked: 5, found: -1, end: -1},
		{start: 15, asked: 1, found: 1, end: 15},
		{start: 15, asked: 3, found: 3, end: 20},
	} {
		p := threeEpochs()
		p.Trim(c.start)
		if found, end := p.EpochEnd(c.asked, highWatermark); found != c.found || end != c.end {
			t.Errorf("%+v: got epoch %d, which ends at %d", c, found, end)
		}
	}
}

func TestAnEpochWithoutRecordsIsReplaced(t *testing.T) {
	p := &State{Epochs: Epochs{{0, 0}}}
	p.RaiseEpoch(1)
	store(p, idempotent(1, 0, 0))
	p.RaiseEpoch(2)
	p.RaiseEpoch(5)
	if want := (Epochs{{1, 0}, {5, 2}}); !slices.Equal(p.Epochs, want) || p.Epochs.Current() != 5 {
		t.Errorf("the epochs are %v, want %v", p.Epochs, want)
	}
}

func TestTrimOnlyRaisesTheStartAndKeepsTheEpochsOfWhatIsLeft(t *testing.T) {
	p := threeEpochs()
	for _, c := range []struct {
		to, start int64
		oldest    int32
	}{{9, 9, 1}, {10, 10, 3}, {5, 10, 3}, {30, 30, 4}} {
		p.Trim(c.to)
		if p.Start != c.start || p.Epochs[0].Number != c.oldest {
			t.Errorf("%+v: the start is %d, and the epochs are %v", c, p.Start, p.Epochs)
		}
	}
}

func TestTheOldestOpenTransactionHoldsTheStableOffset(t *testing.T) {
	var p State
	for i, step := range []struct {
		batch protocol.Batch
		want  Watermarks
		abort *transactions.Abort
	}{
		{batch: idempotent(9, 0, 0), want: Watermarks{2, 2}},
		{batch: transactional(1, 0), want: Watermarks{4, 2}},
		{batch: transactional(2, 0), want: Watermarks{6, 2}},
		{batch: transactional(3, 0), want: Watermarks{8, 2}},
		{batch: transactional(1, 2), want: Watermarks{10, 2}},
		{marker(2, false), Watermarks{11, 2}, &transactions.Abort{Producer: 2, First: 4, Marker: 10, Stable: 2}},
		{batch: marker(1, true), want: Watermarks{12, 6}},
		{marker(3, false), Watermarks{13, 13}, &transactions.Abort{Producer: 3, First: 6, Marker: 12, Stable: 13}},
	} {
		abort, aborted := store(&p, step.batch)
		if got := p.Watermarks(); got != step.want {
			t.Errorf("step %d: the watermarks are %+v, want %+v", i, got, step.want)
		}
		if aborted != (step.abort != nil) || aborted && abort != *step.abort {
			t.Errorf("step %d: got %+v, %v, want %+v", i, abort, aborted, step.abort)
		}
	}
}

func TestAProducersNextBatchIsChecked(t *testing.T) {
	var p State
	store(&p, idempotent(2, 0, 0))
	store(&p, idempotent(1, 3, 0))
	store(&p, transactional(2, 2))
	for name, c := range map[string]struct {
		batch           protocol.Batch
		fromZero, retry bool
		offset          int64
		want            error
	}{
		"the next sequence":         {batch: idempotent(1, 3, 2)},
		"a retry":                   {batch: idempotent(1, 3, 0), retry: true, offset: 2},
		"a gap":                     {batch: idempotent(1, 3, 3), want: kerr.OutOfOrderSequenceNumber},
		"an old epoch":              {batch: idempotent(1, 2, 2), want: kerr.InvalidProducerEpoch},
		"a new epoch":               {batch: idempotent(1, 4, 0)},
		"a new epoch that goes on":  {batch: idempotent(1, 4, 2), want: kerr.OutOfOrderSequenceNumber},
		"an unknown producer":       {batch: idempotent(8, 0, 6)},
		"one that must start at 0":  {batch: idempotent(8, 0, 6), fromZero: true, want: kerr.OutOfOrderSequenceNumber},
		"inside a transaction":      {batch: transactional(2, 4)},
		"beside a transaction":      {batch: idempotent(2, 0, 4), want: kerr.InvalidTxnState},
		"a retry of an older batch": {batch: idempotent(2, 0, 0), retry: true},
	} {
		first, err := p.CheckProducer(c.batch, c.fromZero)
		if !errors.Is(err, c.want) || (first != nil) != c.retry || c.retry && first.Offset != c.offset {
			t.Errorf("%s: got %+v, %v", name, first, err)
		}
	}
}

func TestAProducerIsDescribedWithItsTransaction(t *testing.T) {
	p := State{Next: 5}
	store(&p, transactional(1, 0))
	want := Producer{ID: 1, LastSequence: 1, LastTimestamp: 1000, TransactionStart: 5, CoordinatorEpoch: -1}
	if got := p.Describe(1, p.Producers.Get(1)); got != want {
		t.Errorf("in its transaction: got %+v, want %+v", got, want)
	}
	store(&p, marker(1, true))
	want.LastTimestamp, want.TransactionStart, want.CoordinatorEpoch = 2000, -1, 7
	if got := p.Describe(1, p.Producers.Get(1)); got != want {
		t.Errorf("after its marker: got %+v, want %+v", got, want)
	}
}
