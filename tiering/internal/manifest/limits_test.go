package manifest

import (
	"encoding/binary"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kbin"
	"pgregory.net/rapid"

	"skerry/internal/testkit/membucket"
	"skerry/storage"
	"skerry/tiering/internal/extent"
)

// Lengths and numbers are those at which an encoding changes or ends.
var (
	lengths = rapid.SampledFrom([]int{1, 2, 3, 126, 127, 16_382, 16_383, 32_766, 32_767, 32_768, 65_535, 65_536})
	int64s  = rapid.SampledFrom([]int64{0, 1, 2, -1, 63, 64, math.MaxInt32, 1 << 32, math.MaxInt64, math.MinInt64})
	int32s  = rapid.SampledFrom([]int32{0, 1, -1, math.MaxInt32, math.MinInt32})
	uint32s = rapid.SampledFrom([]uint32{0, 1, math.MaxInt32 + 1, math.MaxUint32})
	texts   = rapid.Map(lengths, func(n int) string { return strings.Repeat("\xff", n) })
)

var drafts = rapid.Custom(func(t *rapid.T) *Manifest {
	number := func() int64 { return int64s.Draw(t, "number") }
	m := (&Manifest{}).Next(uint32s.Draw(t, "writer"))
	m.Number = rapid.SampledFrom([]int64{1, 999_999_999_999, 1_000_000_000_000, math.MaxInt64}).Draw(t, "manifest")
	m.Site, m.ClusterID, m.Boot = texts.Draw(t, "site"), texts.Draw(t, "cluster"), int32s.Draw(t, "boot")
	m.Seq, m.Reaches = uint64(number()), number()
	m.Terms = slices.Repeat(m.Terms, rapid.SampledFrom([]int{1, 127, 32_768}).Draw(t, "terms"))
	for range rapid.IntRange(0, 4).Draw(t, "logs") {
		m.SetLog(storage.LogImage{
			ID: storage.LogID(number()), State: []byte(texts.Draw(t, "state")),
			Producers: []storage.ProducerPage{{First: number(), Data: []byte(texts.Draw(t, "page"))}},
		})
	}
	for range rapid.IntRange(0, 4).Draw(t, "segments") {
		seg, inline := Segment{State: []byte(texts.Draw(t, "state"))}, texts.Draw(t, "inline")
		seg.Streams[storage.IndexStream] = extent.List{
			{Kind: extent.Inline, Data: []byte(inline), Span: int64(len(inline))},
		}
		m.SetSegment(storage.SegmentID{
			Log: storage.LogID(number()), Base: number(), Generation: number(), Born: number(),
		}, seg)
	}
	for range rapid.IntRange(0, 2).Draw(t, "objects") {
		o := extent.Object{Manifest: number(), Writer: uint32s.Draw(t, "writer"), Number: int32s.Draw(t, "object")}
		m.SetUsage(o, Usage{Size: number(), Live: number()})
		if rapid.Bool().Draw(t, "garbage") {
			m.Release(extent.Extent{Kind: extent.Own, Object: o})
		}
	}
	return m
})

func TestValuesAtEveryLimitAreReadAsTheyWereWritten(t *testing.T) {
	for seed := range 150 {
		m := drafts.Example(seed)
		logs, records := m.Logs(), m.values()
		site := membucket.New()
		if err := site.Put(t.Context(), Key(m.Number), must(m.Seal())); err != nil {
			t.Fatal(err)
		}
		read := must(Load(t.Context(), site, must(List(t.Context(), site, 1))[0], nil))
		if !reflect.DeepEqual(read.Logs(), logs) || !reflect.DeepEqual(read.values(), records) ||
			!read.equal(&m.Header) {
			t.Fatalf("seed %d was read as another manifest", seed)
		}
	}
}

func TestWhatWouldNotReadBackIsNotSealed(t *testing.T) {
	for name, e := range map[string]extent.Extent{
		"too long":       {Kind: extent.Own, Size: 1<<40 + 1, Span: 1<<40 + 1},
		"too deep":       {Kind: extent.Page, Size: 1, Span: 1, Depth: 17},
		"too large":      {Kind: extent.Page, Size: 1<<20 + 1, Span: 1, Depth: 1},
		"empty":          {Kind: extent.Inline},
		"a dropped part": {Kind: extent.Own, Size: 1, Span: 1, Offset: 5},
	} {
		m := (&Manifest{}).Next(1)
		m.SetSegment(storage.SegmentID{Log: 5}, Segment{Streams: [storage.StreamCount]extent.List{{e}}})
		if _, err := m.Seal(); err == nil {
			t.Errorf("an extent that is %s was sealed", name)
		}
	}
	m := must(decode(1, example()))
	for _, object := range [][]byte{m.encode(m.table.ofKind(kindLog), 0), make([]byte, maxBytes+1)} {
		if _, err := m.readBack(object, m.ownRecords()); err == nil {
			t.Error("an object that lacks a record, or that no reader would take, passed")
		}
	}
}

func (m *Manifest) values() map[key]string {
	values := map[key]string{}
	for r := range m.table.all() {
		if len(r.value) > 0 {
			values[r.key] = string(r.value)
		}
	}
	return values
}

// formatOne encodes as that format's writer did.
func formatOne(m *Manifest, keys []key) []byte {
	b := m.encode(slices.Values([]record{}), 0)
	b = b[:len(b)-1] // Its header ends before LeakedAt.
	for _, k := range keys {
		b = kbin.AppendInt8(b, int8(k.kind))
		for _, part := range k.parts {
			b = kbin.AppendVarlong(b, part)
		}
		if value := m.table.value(k); len(value) <= math.MaxInt16 {
			b = kbin.AppendCompactBytes(b, value)
		}
	}
	b[3] = 1
	binary.BigEndian.PutUint32(b[4:], extent.Checksum(0, b[prefixBytes:]))
	return b
}

func TestEveryWholeRecordOfATornManifestIsRead(t *testing.T) {
	torn := 0
	for seed := range 150 {
		m := drafts.Example(seed)
		m.Number, m.parents = 2, []int64{1}
		m.table[0].put(logKey(1<<40), nil) // A deleted record has a length that looks like a kind.
		var keys []key
		for r := range m.table.all() {
			k := r.key
			if k.kind > kindGarbage {
				continue // Format 1 had no such kind.
			}
			if k.parts[0] != 1 && k.parts[0] < 63 || k.kind == kindLog && 0 < len(r.value) && len(r.value) < 5 {
				continue // No log has had so low an id, or so short a state.
			}
			keys = append(keys, k)
		}
		slices.SortFunc(keys, key.compare)
		read, err := decode(2, formatOne(m, keys))
		if err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		for _, k := range keys {
			want, got := string(m.table.value(k)), string(read.table.value(k))
			if len(want) > math.MaxInt16 {
				torn++
				if len(got) > 1 || !read.torn {
					t.Fatalf("seed %d: a torn record was read as whole", seed)
				}
			} else if got != want {
				t.Fatalf("seed %d: the record %v was lost", seed, k)
			}
		}
	}
	if torn == 0 {
		t.Fatal("no record was torn")
	}
}

func TestATornRecordLeavesWhatItsParentKnew(t *testing.T) {
	site, id := membucket.New(), storage.SegmentID{Log: 7}
	first := (&Manifest{}).Next(1)
	first.SetLog(storage.LogImage{ID: 7, State: []byte("earlier")})
	first.SetSegment(id, Segment{State: []byte("earlier")})
	object := must(first.Seal())
	second := first.Next(1)
	second.SetLog(storage.LogImage{ID: 7, State: make([]byte, 40_000)})
	second.SetSegment(id, Segment{State: make([]byte, 40_000)})
	for key, data := range map[string][]byte{
		Key(1): object, Key(2): formatOne(second, []key{logKey(7), segmentKey(id)}),
	} {
		if err := site.Put(t.Context(), key, data); err != nil {
			t.Fatal(err)
		}
	}
	next := must(Load(t.Context(), site, 2, nil)).Next(1)
	must(next.Seal())
	if !next.Changed() || len(next.Needs()) != 1 {
		t.Errorf("the next manifest still needs %v", next.Needs())
	}
	got := []any{
		string(next.EarlierState(7)), next.Logs()[0].State, string(next.Segment(id).State), next.TornSegments(),
	}
	if want := []any{"earlier", []byte{}, "earlier", []storage.SegmentID{id}}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
