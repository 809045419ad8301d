package position

import (
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

// These offsets are where an encoding of 16, 32 or 53 bits would go wrong.
var boundaryOffsets = []int64{0, 1, math.MaxInt16 + 1, math.MaxInt32, math.MaxInt32 + 1, 1<<53 + 1, math.MaxInt64}

func oneOf[T any](random *rand.Rand, values ...T) T { return values[random.IntN(len(values))] }

func randomCoverage(random *rand.Rand) Coverage {
	c := Coverage{
		Topic: oneOf[uint32](random, 0, math.MaxUint32), Filter: random.Uint32(),
		Since: oneOf(random, boundaryOffsets...),
	}
	for range random.IntN(2 * maxRanges) {
		first := oneOf(random, oneOf(random, boundaryOffsets...), random.Int64())
		c.Gaps = c.Gaps.With(first, first)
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
		key := SourceKey(name, partition, id, name)
		want := Position{
			Version: positionVersion, Offset: oneOf(random, boundaryOffsets...), Partition: partition,
			Coverage: randomCoverage(random), Incarnation: newIncarnationID(),
		}
		table := Table{positions: map[string][]Position{}}
		err := table.Apply(want.Record("book", key))
		if err != nil || !reflect.DeepEqual(table.Of(key), []Position{want}) {
			t.Fatalf("%+v reads back as %+v, %v", want, table.Of(key), err)
		}
	}
}

func TestAPositionThatMakesNoSenseIsNotGuessedAt(t *testing.T) {
	for _, value := range []string{
		`{"version":3,"offset":1}`, `{"version":1,"offset":1}`, `{"version":2,"offset":-1}`,
		`{"version":2,"offset":1`, ``,
		`{"version":2,"offset":9223372036854775808}`, `{"version":2,"upstream_partition":2147483648}`,
	} {
		table := Table{positions: map[string][]Position{}}
		if table.Apply(&kgo.Record{Key: []byte("a/0/id/b/RUN"), Value: []byte(value)}) == nil {
			t.Errorf("%q is read as %+v", value, table.positions)
		}
	}
}

func TestRangesNeverLeaveOutWhatWasAdded(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	for range 300 {
		var s Ranges
		model, size, exact := map[int64]bool{}, oneOf[int64](random, 2*maxRanges, 200), true
		for range 60 {
			offset := random.Int64N(size)
			if model[offset] = random.IntN(3) > 0; model[offset] {
				s = s.With(offset, offset)
			} else {
				s = s.Without(offset)
			}
			exact = exact && len(s) < maxRanges
			for o := range size {
				if len(s) > maxRanges || model[o] && !s.Has(o) || exact && s.Has(o) != model[o] {
					t.Fatalf("%v is wrong about %d", s, o)
				}
			}
		}
	}
}

// A modelDisk is one partition's log, as the incarnations that wrote its records.
type modelDisk struct {
	writers     []string
	lineage     Lineage
	incarnation string
}

// Disks are started, written, copied, cut short and forwarded at random. No position may ever vouch for an unsent
// record.
func TestNoPositionVouchesForAnotherDisksRecords(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 5))
		disks, upstream := []*modelDisk{{incarnation: newIncarnationID()}}, map[string]bool{}
		var positions []Position
		start := func(d *modelDisk) {
			d.lineage.endIncarnation(d.incarnation, int64(len(d.writers)))
			d.lineage.shorten(nil)
			d.incarnation = newIncarnationID()
		}
		for range 200 {
			d := oneOf(random, disks...)
			incarnations := append(slices.Clone(d.lineage.Incarnations), Incarnation{d.incarnation, math.MaxInt64})
			at, _ := Furthest(positions, incarnations)
			for o, writer := range d.writers[:at.Offset] {
				if !upstream[fmt.Sprint(writer, o)] {
					t.Fatalf("seed %d: offset %d counts as sent", seed, o)
				}
			}
			switch step := random.IntN(20); {
			case step < 8:
				d.writers = append(d.writers, d.incarnation)
			case step < 12:
				start(d)
			case step < 14:
				copied := &modelDisk{
					slices.Clone(d.writers), Lineage{Incarnations: slices.Clone(d.lineage.Incarnations)}, d.incarnation,
				}
				copied.writers = copied.writers[:len(d.writers)-random.IntN(min(len(d.writers), 2)+1)]
				start(copied)
				disks = append(disks, copied)
			default:
				to := at.Offset + random.Int64N(int64(len(d.writers))-at.Offset+1)
				for o := at.Offset; o < to; o++ {
					upstream[fmt.Sprint(d.writers[o], o)] = true
				}
				positions = append(positions,
					Position{Offset: to, Incarnation: incarnations[WriterBefore(incarnations, to)].ID})
			}
		}
	}
}

func TestAProcessThatWasPutBackWithItsMemoryBeginsANewIncarnation(t *testing.T) {
	h := &History{current: "A", lineages: map[string]*Lineage{}, unsaved: map[string]bool{}}
	l := h.Track([16]byte{}, 0, 0)
	h.Offer(l, 100)
	h.Confirm(l, 90)
	for _, c := range []struct{ upstream, want int64 }{{100, 100}, {200, 90}} {
		positions := []Position{{Offset: c.upstream, Incarnation: "A"}}
		h.LeaveIfShared(l, positions)
		if at, _ := Furthest(positions, h.Incarnations(l)); at.Offset != c.want {
			t.Errorf("with %d upstream, it goes on from %d", c.upstream, at.Offset)
		}
	}
}
