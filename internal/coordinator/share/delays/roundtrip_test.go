package delays

import (
	"bytes"
	"math"
	"reflect"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kbin"
	"pgregory.net/rapid"

	"skerry/internal/testkit/fuzztest"
	"skerry/protocol"
)

func TestAnIndexIsReadBackEqual(t *testing.T) {
	fuzztest.EachSeed(t, 50, func(t *rapid.T) (x Index) {
		n := func() int64 { return fuzztest.Integer[int64](t) }
		x.levels[Fresh], x.levels[Merged] = level{n(), n()}, level{n(), n()}
		for range rapid.SampledFrom([]int{1, 0, 63, 64, maxRuns + 1}).Draw(t, "runs") {
			x.runs = append(x.runs,
				run{level: Merged, next: n(), end: n(), due: n(), lastDue: n(), bytes: n(), endPosition: n()})
		}
		return x
	}, func(t *testing.T, x Index) {
		in := kbin.Reader{Src: x.AppendTo(nil)}
		if got := Read(&in); in.Complete() != nil || len(in.Src) > 0 || !reflect.DeepEqual(got, x) {
			t.Errorf("got %+v, want %+v", got, x)
		}
	})
}

func TestEntriesAreReadBackEqual(t *testing.T) {
	fuzztest.EachSeed(t, 50, func(t *rapid.T) (entries []Entry) {
		for range rapid.IntRange(1, 20).Draw(t, "entries") {
			batch := protocol.NewBatch(0, protocol.Record{Value: []byte(fuzztest.Text(t, math.MaxInt32))})
			e := Entry{
				Due: fuzztest.Integer[int64](t), Source: fuzztest.Integer[int64](t) & math.MaxInt64, Batch: batch,
			}
			batch.Stamp(e.Source, 0)
			entries = append(entries, e)
		}
		return entries
	}, func(t *testing.T, entries []Entry) {
		var got []Entry
		for _, page := range paginate(entries) {
			var err error
			if got, err = AppendEntries(got, protocol.NewBatch(0, page...), Fresh, 0); err != nil {
				t.Fatal(err)
			}
		}
		if !slices.EqualFunc(got, entries, func(a, b Entry) bool {
			return compare(a, b) == 0 && bytes.Equal(a.Batch, b.Batch)
		}) {
			t.Errorf("%d entries were read back as %d others", len(entries), len(got))
		}
	})
}
