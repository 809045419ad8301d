package state

import (
	"errors"
	"math"
	"reflect"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"pgregory.net/rapid"

	"skerry/internal/testkit/fuzztest"
)

func TestAnAcceptedTransactionIsReadBackEqual(t *testing.T) {
	type transaction struct {
		id                string
		producerID, stamp int64
		timeout           int32
		partitions        int
		flow              Flow
	}
	fuzztest.EachSeed(t, 150, func(t *rapid.T) transaction {
		return transaction{
			id: fuzztest.Text(t, math.MaxInt32), producerID: fuzztest.Integer[int64](t) & math.MaxInt64,
			stamp: fuzztest.Integer[int64](t), timeout: max(fuzztest.Integer[int32](t), 1),
			partitions: rapid.SampledFrom([]int{1, 126, 127, 16383, 33_000}).Draw(t, "partitions"),
			flow:       rapid.SampledFrom([]Flow{Explicit, Implicit}).Draw(t, "flow"),
		}
	}, func(t *testing.T, c transaction) {
		m := New(Config{
			MaxTimeout: math.MaxInt64, MaxIDs: 1 << 20, MaxOpenIDs: 1 << 20, MaxPartitions: 50_000,
			MaxOpenPartitions: 50_000,
			Elsewhere:         func() int { return 0 },
			NewProducerID:     func() int64 { return c.producerID },
			Stamp:             func(time.Time) int64 { return c.stamp }, Age: func(int64) int64 { return 0 },
		})
		now, from := time.Now(), Claim{ID: c.id, Producer: NoProducer, Flow: c.flow}
		store := func(step Step, err error) Step {
			t.Helper()
			if err != nil {
				t.Fatal(err)
			}
			if got, err := Decode(step.Record.Encode()); err != nil || !reflect.DeepEqual(got, step.Record) {
				t.Fatalf("a record in the phase %v was read back as another, with the error %v", step.Record.Phase, err)
			}
			m.Apply(now, step.Record)
			return step
		}
		step, err := m.Init(now, from, c.timeout)
		if len(c.id) > math.MaxInt16 || c.id == "" {
			if !errors.Is(err, kerr.InvalidRequest) {
				t.Errorf("an id of %d bytes: %v", len(c.id), err)
			}
			return
		}
		from.Producer = store(step, err).Answer
		partitions := make([]Partition, c.partitions)
		for i := range partitions {
			partitions[i] = Partition{"t", math.MaxInt32 - int32(i)}
		}
		store(m.AddPartitions(now, from, partitions))
		from.Producer = store(m.End(now, from, true)).Answer
		store(m.Init(now, from, c.timeout))
	})
}
