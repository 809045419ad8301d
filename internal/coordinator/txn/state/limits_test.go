package state

import (
	"math"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"skerry/internal/testkit/limittest"
)

func TestARecordReadsBackAtItsLimits(t *testing.T) {
	limittest.Each(t, 60, func(t *rapid.T) *Record {
		n := limittest.Number
		r := &Record{
			ID: string(limittest.Bytes(t, math.MaxInt16)), TimeoutMillis: int32(n(t)), StartedAt: n(t), UpdatedAt: n(t),
			Producer: Producer{n(t), int16(n(t))}, Previous: Producer{n(t), int16(n(t))},
			Phase: rapid.SampledFrom([]Phase{Empty, Ongoing, Committed, Aborted}).Draw(t, "phase"),
			Flow:  rapid.SampledFrom([]Flow{Explicit, Implicit}).Draw(t, "flow"),
		}
		topics := rapid.IntRange(1, 2).Draw(t, "topics in turn")
		for i, index := range limittest.Many(t, 33_000, limittest.Natural) {
			r.Partitions = append(r.Partitions, Partition{strings.Repeat("t", 249-i%topics), int32(index)})
		}
		return r
	}, func(r *Record) {
		if got, err := Decode(r.Encode()); err != nil || !reflect.DeepEqual(got, r) {
			t.Errorf("an id of %d bytes with %d partitions reads back as another: %v",
				len(r.ID), len(r.Partitions), err)
		}
	})
}
