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
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"skerry/internal/catalog"
	"skerry/internal/catalog/settings"
	"skerry/protocol"
	"skerry/storage"
)

// The edges are where an encoding of 16, 32 or 53 bits would go wrong.
var (
	edgeOffsets = []int64{0, 1, math.MaxInt16 + 1, math.MaxInt32, math.MaxInt32 + 1, 1<<53 + 1, math.MaxInt64}
	edgeLengths = []int{0, 1, 127, 128, math.MaxInt16, math.MaxInt16 + 1, math.MaxUint16 + 1}
)

func oneOf[T any](random *rand.Rand, values ...T) T { return values[random.IntN(len(values))] }

func randomCoverage(random *rand.Rand) coverage {
	c := coverage{Topic: oneOf[uint32](random, 0, math.MaxUint32), Filter: random.Uint32(), Since: oneOf(random, edgeOffsets...)}
	for range random.IntN(2 * maxSpans) {
		first := oneOf(random, oneOf(random, edgeOffsets...), random.Int64())
		c.Gaps = c.Gaps.with(first, first)
	}
	return c
}

func TestPositionsReadBackAsWritten(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 1000 {
		name := strings.Repeat("n", oneOf(random, 1, 249))
		partition, id := oneOf[int32](random, 0, math.MaxInt32), [16]byte{}
		for i := range id {
			id[i] = byte(random.Uint32())
		}
		key := sourceKey(name, partition, id, name)
		want := position{
			Version: positionVersion, Offset: oneOf(random, edgeOffsets...), Partition: partition,
			coverage: randomCoverage(random), run: newRunID(),
		}
		book := positionBook{positions: map[string][]position{}}
		if err := book.apply(want.record("book", key)); err != nil || !reflect.DeepEqual(book.of(key), []position{want}) {
			t.Fatalf("%+v reads back as %+v, %v", want, book.of(key), err)
		}
	}
}

func TestAPositionThatMakesNoSenseIsNotGuessedAt(t *testing.T) {
	for _, value := range []string{
		`{"version":3,"offset":1}`, `{"version":1,"offset":1}`, `{"version":2,"offset":-1}`, `{"version":2,"offset":1`, ``,
		`{"version":2,"offset":9223372036854775808}`, `{"version":2,"upstream_partition":2147483648}`,
	} {
		book := positionBook{positions: map[string][]position{}}
		if book.apply(&kgo.Record{Key: []byte("a/0/id/b/RUN"), Value: []byte(value)}) == nil {
			t.Errorf("%q is read as %+v", value, book.positions)
		}
	}
}

func TestSpansNeverLeaveOutWhatWasAdded(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	for range 300 {
		var s spans
		model, size, exact := map[int64]bool{}, oneOf[int64](random, 2*maxSpans, 200), true
		for range 60 {
			offset := random.Int64N(size)
			if model[offset] = random.IntN(3) > 0; model[offset] {
				s = s.with(offset, offset)
			} else {
				s = s.without(offset)
			}
			exact = exact && len(s) < maxSpans
			for o := range size {
				if len(s) > maxSpans || model[o] && !s.has(o) || exact && s.has(o) != model[o] {
					t.Fatalf("%v is wrong about %d", s, o)
				}
			}
		}
	}
}

func TestCopiesReadBackAsWritten(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 3))
	field := func() []byte {
		return oneOf(random, nil, bytes.Repeat([]byte{byte(random.Uint32())}, oneOf(random, edgeLengths...)))
	}
	for i := range 200 {
		record := protocol.Record{
			Offset: oneOf(random, edgeOffsets...), Key: field(), Value: field(),
			Timestamp: oneOf(random, -1, math.MinInt64, maxTimestamp+1, oneOf(random, edgeOffsets...)),
		}
		for range random.IntN(3) {
			key := oneOf(random, []byte(reasonHeader), []byte(offsetHeader), append([]byte{}, field()...))
			record.Headers = append(record.Headers, protocol.RecordHeader{Key: key, Value: field()})
		}
		switch i {
		case 0:
			record.Value = make([]byte, leastRecordLimit+1)
		case 1:
			record.Headers = slices.Repeat([]protocol.RecordHeader{{}}, math.MaxUint16+1)
		}
		src := recordSource{site: "north", topic: "events", partition: oneOf[int32](random, 0, math.MaxInt32)}
		want, reason, read := src.convert(record, ""), string(field()), 0
		err := newCopy(want, "1", reason).RecordsWithin(new(Forwarder).maxCopyBytes(), func(stored protocol.Record, _ bool) bool {
			c := readCopy(stored)
			if read++; !c.valid || c.place != (place{route: "1", topic: "events", partition: src.partition}) || c.offset != record.Offset ||
				c.reason != reason || stored.Timestamp != record.Timestamp || !reflect.DeepEqual(c.original(), want) {
				t.Errorf("case %d reads back differently", i)
			}
			return true
		})
		if err != nil || read != 1 {
			t.Fatalf("case %d gives %d records, and %v", i, read, err)
		}
	}
}

// withNotes opens a data directory for the length of a call.
func withNotes(t *testing.T, dir string, use func(notes)) {
	t.Helper()
	store, err := storage.Open(storage.Options{Dir: dir, TailBytes: 16 << 20})
	if err != nil {
		t.Fatal(err)
	}
	c, err := catalog.Open(store, &settings.Broker{}, slog.New(slog.DiscardHandler))
	if err == nil {
		var n notes
		if n, err = openNotes(c); err == nil {
			use(n)
		}
	}
	if err = cmp.Or(err, store.Close()); err != nil {
		t.Fatal(err)
	}
}

func TestNotesReadBackAsWritten(t *testing.T) {
	random, dir := rand.New(rand.NewPCG(4, 4)), t.TempDir()
	written := map[string]any{}
	for _, partitions := range []int{1, 10, math.MaxUint16 + 1} {
		h, l := &hint{Book: idText([16]byte{255})}, &lineage{Earlier: oneOf(random, edgeOffsets...)}
		for p := range partitions {
			noted := partitionHint{Run: newRunID(), Offset: oneOf(random, edgeOffsets...)}
			if p < 100 {
				noted.coverage, noted.Lost = randomCoverage(random), randomCoverage(random).Gaps
				l.Runs = append(l.Runs, run{ID: noted.Run, End: noted.Offset})
			}
			h.Partitions = append(h.Partitions, noted)
		}
		written[fmt.Sprint(hintPrefix, strings.Repeat("n", 600), partitions)] = h
		written[fmt.Sprint(lineagePrefix, partitions)] = l
	}
	withNotes(t, dir, func(n notes) {
		if err := n.store(t.Context(), written); err != nil {
			t.Fatal(err)
		}
	})
	withNotes(t, dir, func(n notes) {
		for name, want := range written {
			got := reflect.New(reflect.TypeOf(want).Elem()).Interface()
			if !n.load(name, got) || !reflect.DeepEqual(got, want) {
				t.Errorf("%.20s reads back differently", name)
			}
		}
	})
}

// A modelDisk is one partition's log, as the runs that wrote its records.
type modelDisk struct {
	writers []string
	lineage lineage
	run     string
}

// Disks are started, written, copied, cut short and forwarded at random. No position may ever vouch for an unsent record.
func TestNoPositionVouchesForAnotherDisksRecords(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 5))
		disks, upstream := []*modelDisk{{run: newRunID()}}, map[string]bool{}
		var positions []position
		start := func(d *modelDisk) {
			d.lineage.endRun(d.run, int64(len(d.writers)))
			d.lineage.shorten(nil)
			d.run = newRunID()
		}
		for range 200 {
			d := oneOf(random, disks...)
			runs := append(slices.Clone(d.lineage.Runs), run{d.run, math.MaxInt64})
			at, _ := furthest(positions, runs)
			for o, writer := range d.writers[:at.Offset] {
				if !upstream[fmt.Sprint(writer, o)] {
					t.Fatalf("seed %d: offset %d counts as sent", seed, o)
				}
			}
			switch step := random.IntN(20); {
			case step < 8:
				d.writers = append(d.writers, d.run)
			case step < 12:
				start(d)
			case step < 14:
				copied := &modelDisk{slices.Clone(d.writers), lineage{Runs: slices.Clone(d.lineage.Runs)}, d.run}
				copied.writers = copied.writers[:len(d.writers)-random.IntN(min(len(d.writers), 2)+1)]
				start(copied)
				disks = append(disks, copied)
			default:
				to := at.Offset + random.Int64N(int64(len(d.writers))-at.Offset+1)
				for o := at.Offset; o < to; o++ {
					upstream[fmt.Sprint(d.writers[o], o)] = true
				}
				positions = append(positions, position{Offset: to, run: runs[writerBefore(runs, to)].ID})
			}
		}
	}
}

func TestAProcessThatWasPutBackWithItsMemoryLeavesItsRun(t *testing.T) {
	h := &history{current: "A", lineages: map[string]*lineage{}, unsaved: map[string]bool{}}
	l := h.track([16]byte{}, 0, 0)
	h.offer(l, 100)
	h.confirm(l, 90)
	for _, c := range []struct{ upstream, want int64 }{{100, 100}, {200, 90}} {
		positions := []position{{Offset: c.upstream, run: "A"}}
		h.leaveIfShared(l, positions)
		if at, _ := furthest(positions, h.runs(l)); at.Offset != c.want {
			t.Errorf("with %d upstream, it goes on from %d", c.upstream, at.Offset)
		}
	}
}

func TestATimestampThatCannotBeSentIsReplaced(t *testing.T) {
	var none dateLimits
	for timestamp, want := range map[int64]bool{-1: false, maxTimestamp: false, maxTimestamp + 1: true, math.MinInt64: true} {
		if none.exclude(timestamp, time.Now()) != want {
			t.Errorf("%d: want %v", timestamp, want)
		}
	}
}
