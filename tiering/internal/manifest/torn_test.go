package manifest

import (
	"reflect"
	"testing"

	"skerry/internal/testkit/membucket"
	"skerry/storage"
)

func TestARestoreThatIsRunAgainKnowsWhatWasTorn(t *testing.T) {
	site, id := membucket.New(), storage.SegmentID{Log: 7}
	put := func(number int64, object []byte) {
		if err := site.Put(t.Context(), Key(number), object); err != nil {
			t.Fatal(err)
		}
	}
	first := (&Manifest{}).Next(1)
	first.SetLog(storage.LogImage{ID: 7, State: []byte("earlier")})
	first.SetSegment(id, Segment{State: []byte("earlier")})
	put(1, must(first.Seal()))
	second := first.Next(1)
	second.SetLog(storage.LogImage{ID: 7, State: make([]byte, 40_000)})
	second.SetSegment(id, Segment{State: make([]byte, 40_000)})
	put(2, formatOne(second, []key{logKey(7), segmentKey(id)}))

	for number := int64(2); number <= 4; number++ {
		claim := must(LoadToRestore(t.Context(), site, number, nil)).Next(uint32(number))
		got := []any{string(claim.EarlierState(7)), claim.TornSegments()}
		if want := []any{"earlier", []storage.SegmentID{id}}; !reflect.DeepEqual(got, want) {
			t.Errorf("after manifest %d, a restore has %v, want %v", number, got, want)
		}
		put(claim.Number, must(claim.Seal()))
	}
	finished := must(Load(t.Context(), site, 5, nil)).Next(9)
	finished.Seq++
	put(6, must(finished.Seal()))
	if torn := must(LoadToRestore(t.Context(), site, 6, nil)).TornSegments(); len(torn) > 0 {
		t.Errorf("a later state still has %v torn", torn)
	}
}
