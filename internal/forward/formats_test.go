package forward

import (
	"bytes"
	"cmp"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"skerry/internal/catalog"
	"skerry/internal/catalog/settings"
	"skerry/internal/forward/hint"
	"skerry/internal/forward/localstore"
	"skerry/internal/forward/origin"
	"skerry/internal/forward/position"
	"skerry/internal/forward/setaside"
	"skerry/protocol"
	"skerry/storage"
)

// These values are where an encoding of 16, 32 or 53 bits would go wrong.
var (
	boundaryOffsets = []int64{0, 1, math.MaxInt16 + 1, math.MaxInt32, math.MaxInt32 + 1, 1<<53 + 1, math.MaxInt64}
	boundaryLengths = []int{0, 1, 127, 128, math.MaxInt16, math.MaxInt16 + 1, math.MaxUint16 + 1}
)

func oneOf[T any](random *rand.Rand, values ...T) T { return values[random.IntN(len(values))] }

func randomCoverage(random *rand.Rand) position.Coverage {
	c := position.Coverage{
		Topic: oneOf[uint32](random, 0, math.MaxUint32), Filter: random.Uint32(),
		Since: oneOf(random, boundaryOffsets...),
	}
	for range random.IntN(16) {
		first := oneOf(random, oneOf(random, boundaryOffsets...), random.Int64())
		c.Gaps = c.Gaps.With(first, first)
	}
	return c
}

func TestCopiesReadBackAsWritten(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 3))
	field := func() []byte {
		return oneOf(random, nil, bytes.Repeat([]byte{byte(random.Uint32())}, oneOf(random, boundaryLengths...)))
	}
	for i := range 200 {
		record := protocol.Record{
			Offset: oneOf(random, boundaryOffsets...), Key: field(), Value: field(),
			Timestamp: oneOf(random, -1, math.MinInt64, math.MaxInt64/1_000_000+1, oneOf(random, boundaryOffsets...)),
		}
		for range random.IntN(3) {
			key := oneOf(random, []byte("skerry-reason"), []byte(origin.OffsetHeader), append([]byte{}, field()...))
			record.Headers = append(record.Headers, protocol.RecordHeader{Key: key, Value: field()})
		}
		switch i {
		case 0:
			record.Value = make([]byte, leastRecordLimit+1)
		case 1:
			record.Headers = slices.Repeat([]protocol.RecordHeader{{}}, math.MaxUint16+1)
		}
		src := origin.Source{Site: "north", Topic: "events", Partition: oneOf[int32](random, 0, math.MaxInt32)}
		want, reason, read := src.Convert(record, ""), string(field()), 0
		err := setaside.NewCopy(want, "1", reason).
			RecordsWithin(new(Forwarder).maxCopyBytes(), func(stored protocol.Record, _ bool) bool {
				c := setaside.ReadCopy(stored)
				read++
				if !c.Valid || c.Source != (setaside.Source{Route: "1", Topic: "events", Partition: src.Partition}) ||
					c.Offset != record.Offset ||
					c.Reason != reason || stored.Timestamp != record.Timestamp ||
					!reflect.DeepEqual(c.Original(), want) {
					t.Errorf("case %d reads back differently", i)
				}
				return true
			})
		if err != nil || read != 1 {
			t.Fatalf("case %d gives %d records, and %v", i, read, err)
		}
	}
}

// withLocalStore opens a data directory for the length of a call.
func withLocalStore(t *testing.T, dir string, use func(localstore.Table)) {
	t.Helper()
	store, err := storage.Open(storage.Options{Dir: dir, TailBytes: 16 << 20})
	if err != nil {
		t.Fatal(err)
	}
	c, err := catalog.Open(store, &settings.Broker{}, slog.New(slog.DiscardHandler))
	if err == nil {
		var n localstore.Table
		if n, err = localstore.Open(c); err == nil {
			use(n)
		}
	}
	if err = cmp.Or(err, store.Close()); err != nil {
		t.Fatal(err)
	}
}

func TestHintsAndLineagesReadBackAsWritten(t *testing.T) {
	random, dir := rand.New(rand.NewPCG(4, 4)), t.TempDir()
	written := map[string]any{}
	for _, partitions := range []int{1, 10, math.MaxUint16 + 1} {
		h := &hint.Hint{PositionsTopicID: localstore.IDText([16]byte{255})}
		l := &position.Lineage{Earlier: oneOf(random, boundaryOffsets...)}
		for p := range partitions {
			noted := hint.Partition{Incarnation: fmt.Sprintf("%010d", p), Offset: oneOf(random, boundaryOffsets...)}
			if p < 100 {
				noted.Coverage, noted.Lost = randomCoverage(random), randomCoverage(random).Gaps
				l.Incarnations = append(l.Incarnations, position.Incarnation{ID: noted.Incarnation, End: noted.Offset})
			}
			h.Partitions = append(h.Partitions, noted)
		}
		written[fmt.Sprint(hint.Prefix, strings.Repeat("n", 600), partitions)] = h
		written[fmt.Sprint("runs/", partitions)] = l
	}
	withLocalStore(t, dir, func(n localstore.Table) {
		if err := n.Save(t.Context(), written); err != nil {
			t.Fatal(err)
		}
	})
	withLocalStore(t, dir, func(n localstore.Table) {
		for name, want := range written {
			got := reflect.New(reflect.TypeOf(want).Elem()).Interface()
			if !n.Load(name, got) || !reflect.DeepEqual(got, want) {
				t.Errorf("%.20s reads back differently", name)
			}
		}
	})
}
