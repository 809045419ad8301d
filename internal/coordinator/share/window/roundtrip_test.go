package window

import (
	"math"
	"reflect"
	"testing"

	"github.com/twmb/franz-go/pkg/kbin"
	"pgregory.net/rapid"

	"skerry/internal/testkit/fuzztest"
)

func TestAWindowIsReadBackEqual(t *testing.T) {
	fuzztest.EachSeed(t, 150, func(t *rapid.T) Window {
		offset := func() int64 { return fuzztest.Integer[int64](t) & math.MaxInt64 }
		w := Window{Next: offset(), IndexedTo: offset(), ahead: offset()}
		count := rapid.SampledFrom([]int64{1, 0, 63, 64, 10_000}).Draw(t, "spans")
		length := rapid.SampledFrom([]int64{1, 64, 1 << 32}).Draw(t, "length")
		first := min(offset(), math.MaxInt64-count*(length+1))
		state := State{Deliveries: fuzztest.Integer[int16](t) & math.MaxInt16}
		state.Cause = rapid.SampledFrom([]Cause{alive, Rejected, Exhausted, Expired}).Draw(t, "cause")
		if length == 1 {
			state.Copy = Copy{Level: 2, Offset: offset()}
		}
		for ; count > 0; count, first = count-1, first+length+1 {
			w.spans = append(w.spans, Span{first, first + length - 1, state})
		}
		return w
	}, func(t *testing.T, w Window) {
		in := kbin.Reader{Src: w.AppendTo(nil)}
		if got := Read(&in); in.Complete() != nil || len(in.Src) > 0 || !reflect.DeepEqual(got, w) {
			t.Errorf("a window of %d spans was read back as another, of %d", len(w.spans), len(got.spans))
		}
	})
}
