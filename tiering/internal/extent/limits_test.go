package extent

import (
	"math"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kbin"
	"pgregory.net/rapid"
)

var objectsAtLimits = rapid.Custom(func(t *rapid.T) Object {
	return Object{
		Manifest: rapid.SampledFrom([]int64{0, 1, 999_999_999_999, 1_000_000_000_000, math.MaxInt64}).
			Draw(t, "manifest"),
		Writer: rapid.SampledFrom([]uint32{0, math.MaxInt32 + 1, math.MaxUint32}).Draw(t, "writer"),
		Number: rapid.SampledFrom([]int32{0, 1, math.MaxInt32}).Draw(t, "number"),
	}
})

var extentsAtLimits = rapid.Custom(func(t *rapid.T) Extent {
	sizes := rapid.SampledFrom([]int64{
		1, 64, 1 << 20, 1<<20 + 1, 1 << 31, 1 << 32, 1 << 40, 1<<40 + 1, 0, math.MaxInt64, -1,
	})
	e := Extent{Kind: rapid.SampledFrom([]Kind{Inline, Own, Shared, Page}).Draw(t, "kind")}
	if e.Kind == Inline {
		e.Span = rapid.SampledFrom([]int64{1, 127, 32_767, 32_768, 65_536, 0}).Draw(t, "length")
		e.Data = make([]byte, e.Span)
		return e
	}
	e.Object, e.Size = objectsAtLimits.Draw(t, "object"), sizes.Draw(t, "size")
	e.Span = e.Size
	if e.Kind != Own {
		e.Offset, e.Checksum = sizes.Draw(t, "offset"), rapid.Uint32().Draw(t, "checksum")
	}
	if e.Kind == Page {
		e.Span, e.Oldest = sizes.Draw(t, "span"), objectsAtLimits.Draw(t, "oldest").Manifest
		e.Depth = rapid.SampledFrom([]int8{1, 16, 17, 0, math.MaxInt8}).Draw(t, "depth")
	}
	return e
})

func withinLimits(e Extent) bool {
	fits := 0 < e.Span && e.Span <= 1<<40 && 0 <= e.Offset && e.Offset <= 1<<40
	return fits && (e.Kind != Page || 0 < e.Size && e.Size <= 1<<20 && 0 < e.Depth && e.Depth <= 16)
}

func TestAnExtentIsReadAsItWasWrittenOrRefused(t *testing.T) {
	outcomes := map[bool]int{}
	for seed := range 1000 {
		e := extentsAtLimits.Example(seed)
		list, copies := List{e}, []int{1, 126, 127, 32_768}[seed%4]
		if e.Kind != Inline && seed < 40 {
			list = slices.Repeat(list, copies)
		}
		read, err := Decode(&kbin.Reader{Src: list.AppendTo(nil)})
		outcomes[err == nil]++
		if (err == nil) != withinLimits(e) || err == nil && !read.Equal(list) {
			t.Fatalf("seed %d: %d extents like %+v were read as %d, with %v", seed, len(list), e, len(read), err)
		}
		if o, ok := ParseKey(e.Object.Key()); !ok || o != e.Object {
			t.Fatalf("the key %s was read as %+v", e.Object.Key(), o)
		}
	}
	if len(outcomes) != 2 {
		t.Fatalf("the outcomes were %v", outcomes)
	}
}

// A page past a limit is refused with the list that names it, so before a manifest is published.
func TestAPageIsReadAsItWasWrittenOrRefused(t *testing.T) {
	outcomes := map[bool]int{}
	for seed := range 300 {
		inner := List(rapid.SliceOfN(extentsAtLimits.Filter(withinLimits), 1, pageExtents).Example(seed))
		var stored []byte
		page := inner.toPage(func(data []byte) Extent {
			stored = data
			return Extent{Kind: Shared, Size: int64(len(data)), Checksum: Checksum(0, data)}
		})
		named, err := Decode(&kbin.Reader{Src: List{page}.AppendTo(nil)})
		outcomes[err == nil]++
		if err != nil {
			continue
		}
		if read, err := DecodePage(named[0], stored); err != nil || !read.Equal(inner) {
			t.Fatalf("seed %d: a page that passed was read as another: %v", seed, err)
		}
	}
	if len(outcomes) != 2 {
		t.Fatalf("the outcomes were %v", outcomes)
	}
}
