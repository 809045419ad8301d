package tiering

import (
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"skerry/storage"
	"skerry/tiering/internal/writer"
)

var notesAtLimits = rapid.Custom(func(t *rapid.T) writer.Note {
	numbers := rapid.SampledFrom([]int64{0, 1, -1, 1<<53 + 1, math.MaxInt64, math.MinInt64})
	number := func() int64 { return numbers.Draw(t, "number") }
	count := func() int { return rapid.SampledFrom([]int{1, 64, 65, 32_767, 32_768, 65_536}).Draw(t, "count") }
	suspect := storage.StreamRange{
		Segment: storage.SegmentID{Base: number(), Born: number()}, From: number(), To: number(),
	}
	return writer.Note{
		Site: strings.Repeat("s", count()), Number: number(), Writer: math.MaxUint32, Reaches: number(),
		Tried: slices.Repeat([]uint32{math.MaxUint32}, min(count(), 65)),
		Scrub: writer.ScrubNote{
			ProvenAt: number(), RanAt: number(), Cost: number(), Problem: strings.Repeat("\"", count()),
			Suspects: slices.Repeat([]storage.StreamRange{suspect}, maxSuspects),
		},
	}
})

func TestANoteSurvivesAPowerCutAtEveryLimit(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		b := w.newBox()
		for seed := range 20 {
			note := notesAtLimits.Example(seed)
			ok(w, note.Write(w.Context(), b.store))
			b = b.powerCut()
			read := must(writer.ReadNote(b.store))
			read.Version = 0
			if !reflect.DeepEqual(read, note) {
				w.Fatalf("seed %d was read as another note", seed)
			}
		}
	})
}
