package producers

import (
	"encoding/binary"
	"errors"
	"math"
	"reflect"
	"testing"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"pgregory.net/rapid"

	"skerry/internal/testkit/limittest"
	"skerry/protocol"
)

func drawProducer(t *rapid.T) Producer {
	n := limittest.Number
	p := Producer{
		Epoch: int16(n(t)), CoordinatorEpoch: int32(n(t)), Timestamp: n(t), AppendTime: n(t),
		count: rapid.Int8Range(0, window).Draw(t, "batches"),
	}
	for i := range p.count {
		p.batches[i] = Batch{Offset: n(t), Timestamp: n(t), Sequence: int32(n(t)), LastSequence: int32(n(t))}
	}
	return p
}

func TestATableReadsBack(t *testing.T) {
	limittest.Each(t, 16, func(t *rapid.T) (table Table) {
		first := limittest.Natural(t)
		for i, p := range limittest.Many(t, 33_000, drawProducer) {
			*table.unpack(first ^ int64(i)) = p
		}
		return table
	}, func(table Table) {
		r := kbin.Reader{Src: table.AppendTo(nil)}
		got := Decode(&r)
		for id, want := range table.unpacked {
			if p := got.Get(id); p == nil || *p != *want {
				t.Fatalf("producer %d was %+v, and reads back as %+v", id, want, p)
			}
		}
		if r.Complete() != nil || len(r.Src) > 0 || got.Len() != table.Len() {
			t.Errorf("a table of %d producers reads back as another, of %d", table.Len(), got.Len())
		}
	})
}

func TestNoDepartedProducerIsForgottenAtTheBounds(t *testing.T) {
	type deletions struct {
		first           int64
		logs, producers int
	}
	limittest.Each(t, 15, func(t *rapid.T) deletions {
		return deletions{
			first:     min(limittest.Natural(t), math.MaxInt64-1<<20),
			logs:      rapid.SampledFrom([]int{1, 17, 40}).Draw(t, "logs"),
			producers: rapid.SampledFrom([]int{1, maxRangesOfLog, maxRangesOfLog + 1}).Draw(t, "producers"),
		}
	}, func(c deletions) {
		var d Departed
		nameOf := func(i int) int64 { return int64(i/c.producers) + 1 }
		var table Table
		for i := range c.logs * c.producers {
			table.unpack(c.first + int64(i))
			if table.Len() == c.producers {
				d.Add(nameOf(i), &table)
				table = Table{}
			}
		}
		r := kbin.Reader{Src: d.AppendTo(nil)}
		got := DecodeDeparted(&r)
		if r.Complete() != nil || !reflect.DeepEqual(got, d) || len(d.ranges) > maxRanges || got.Has(1, c.first+1<<19) {
			t.Errorf("%+v left %d ranges, and %d are read back", c, len(d.ranges), len(got.ranges))
		}
		for i := range c.logs * c.producers {
			if !got.Has(nameOf(i), c.first+int64(i)) {
				t.Fatalf("%+v: producer %d is forgotten", c, i)
			}
		}
	})
}

func sequenced(offset int64, sequence, records int32) protocol.Batch {
	b := protocol.NewBatch(1000, make([]protocol.Record, records)...)
	b.Stamp(offset, 0)
	binary.BigEndian.PutUint64(b[43:], 7)
	binary.BigEndian.PutUint16(b[51:], 0)
	binary.BigEndian.PutUint32(b[53:], uint32(sequence))
	return b
}

func TestSequencesWrapAroundAnywhereInABatch(t *testing.T) {
	const records = 3
	for before := range int64(2 * records) {
		var table Table
		var stored []protocol.Batch
		for i := range int64(window) {
			at := func(i int64) protocol.Batch {
				return sequenced(i*records, int32((math.MaxInt32-before+i*records)%(1<<31)), records)
			}
			if _, err := table.Check(at(i+1), false); i > 0 && !errors.Is(err, kerr.OutOfOrderSequenceNumber) {
				t.Fatalf("a gap before sequence %d got %v", at(i+1).BaseSequence(), err)
			}
			if first, err := table.Check(at(i), false); first != nil || err != nil {
				t.Fatalf("sequence %d got %v, %v", at(i).BaseSequence(), first, err)
			}
			table.Add(at(i), 1000)
			table, stored = Decode(&kbin.Reader{Src: table.AppendTo(nil)}), append(stored, at(i))
		}
		for _, b := range stored {
			if first, err := table.Check(b, false); first == nil || first.Offset != b.BaseOffset() {
				t.Errorf("a retry of sequence %d got %v, %v", b.BaseSequence(), first, err)
			}
		}
	}
}
