package consumer

import (
	"math"
	"reflect"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	"skerry/internal/coordinator/group/classic"
	"skerry/internal/testkit/fuzztest"
)

func drawText(t *rapid.T) string { return fuzztest.Text(t, classic.MaxNameBytes) }

// drawPartitions has counts on both sides of those at which a varint grows.
func drawPartitions(t *rapid.T, withEpochs bool) (set partitions) {
	for topic := range rapid.IntRange(0, 2).Draw(t, "topics") {
		var since int32
		if withEpochs {
			since = fuzztest.Integer[int32](t)
		}
		for i := rapid.SampledFrom([]int32{1, 126, 127, 16383, 40_000}).Draw(t, "count"); i > 0; i-- {
			set = append(set, partition{topicID{byte(topic)}, math.MaxInt32 - i + 1, since})
		}
	}
	return set
}

func drawRecord(t *rapid.T) Record {
	small, large := fuzztest.Integer[int32], fuzztest.Integer[int64]
	r := Record{Group: drawText(t)}
	r.kind = rapid.SampledFrom([]int16{profileKey, progressKey, generationKey, targetEpochKey, targetKey, matchedKey}).
		Draw(t, "kind")
	if r.isNamed() {
		r.name = drawText(t)
	}
	switch r.kind {
	case generationKey:
		r.value = &generation{small(t), large(t)}
	case targetEpochKey:
		r.value = &targetEpoch{small(t), large(t)}
	case targetKey:
		r.value = new(drawPartitions(t, false))
	case progressKey:
		r.value = &progress{small(t), small(t), waiting, drawPartitions(t, true), drawPartitions(t, true)}
	case matchedKey:
		r.value = &matched{[]string{drawText(t)}, large(t), large(t)}
	case profileKey:
		r.value = &profile{
			instanceID: new(drawText(t)), rack: new(drawText(t)), clientID: drawText(t), clientHost: drawText(t),
			topics: []string{drawText(t)}, pattern: drawText(t), rebalanceTimeoutMillis: small(t),
			classic: &classicProfile{small(t), []kmsg.JoinGroupRequestProtocol{
				{Name: drawText(t), Metadata: []byte(fuzztest.Text(t, math.MaxInt32))},
			}},
		}
	}
	return r
}

func TestEveryKindOfRecordIsReadBackEqual(t *testing.T) {
	fuzztest.EachSeed(t, 150, drawRecord, func(t *testing.T, r Record) {
		if got, err := Decode(r.Encode()); err != nil || !reflect.DeepEqual(got, r) {
			t.Errorf("a record of kind %d was read back as another, with the error %v", r.kind, err)
		}
	})
}
