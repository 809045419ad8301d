package producers

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kbin"
)

func TestPackingAndExpiryAgreeWithAPlainMap(t *testing.T) {
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		var table Table
		model, ids := map[int64]Producer{}, int64(10)<<(seed%8)
		for now := range int64(3000) {
			id := random.Int64N(ids)
			switch random.IntN(100) {
			case 0, 1, 2:
				table.Pack()
			case 3:
				table = Decode(&kbin.Reader{Src: table.AppendTo(nil)})
			case 4:
				before, open := now-random.Int64N(1000), func(id int64) bool { return id%7 == 0 }
				table.Expire(func(at int64) bool { return at < before }, open, func(id int64) { delete(model, id) })
				for id, p := range model {
					if p.AppendTime < before && !open(id) {
						t.Fatalf("seed %d: producer %d has not expired", seed, id)
					}
				}
			default:
				p := table.unpack(id)
				if want, known := model[id]; known && *p != want {
					t.Fatalf("seed %d: producer %d was %+v, and is %+v", seed, id, want, *p)
				}
				p.AppendTime, p.count, p.batches[0] = now, 1, Batch{Offset: now, Sequence: random.Int32()}
				model[id] = *p
			}
		}
		var listed []int64
		for id, p := range table.All() {
			listed = append(listed, id)
			if *p != model[id] {
				t.Fatalf("seed %d: producer %d was %+v, and is listed as %+v", seed, id, model[id], *p)
			}
		}
		if !slices.Equal(listed, slices.Sorted(maps.Keys(model))) || table.Len() != len(model) {
			t.Fatalf("seed %d: %d are listed and %d counted, of %d", seed, len(listed), table.Len(), len(model))
		}
		if table.PackedBytes() != memoryOf(table.pages) {
			t.Fatalf("seed %d: %d bytes are counted, of %d", seed, table.PackedBytes(), memoryOf(table.pages))
		}
	}
}

func TestAMalformedTableFailsItsReader(t *testing.T) {
	page := newPage([]entry{{id: 5}, {id: 6}}).Data
	table := func(version byte, pages ...[]byte) []byte {
		b := kbin.AppendCompactArrayLen([]byte{0, version}, len(pages))
		for _, page := range pages {
			b = kbin.AppendCompactBytes(b, page)
		}
		return b
	}
	for name, b := range map[string][]byte{
		"newer": table(version+1, page), "empty page": table(version, []byte{}), "short page": table(version, page[:8]),
		"pages out of order": table(version, page, page),
		"ids out of order":   table(version, newPage([]entry{{id: 6}, {id: 5}}).Data),
	} {
		r := kbin.Reader{Src: b}
		Decode(&r)
		if r.Ok() {
			t.Errorf("%s: it is read", name)
		}
	}
}
