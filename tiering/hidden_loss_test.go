package tiering

import (
	"strings"
	"testing"

	"skerry/storage"
	"skerry/tiering/internal/extent"
)

func TestOneScrubRepairsWhatALostPageHides(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		b := w.newBox()
		id := b.create(storage.LogConfig{})
		written := b.fill(id, 36, 7)
		pages := b.tier.reader.Pages(w.Context(), b.client.settings.PrefixFor(b.tier.Site()))
		for _, e := range w.head().Segment(w.head().SegmentIDs()[0]).Streams[storage.DataStream] {
			if e.Kind == extent.Page {
				must(pages(e)) // The box remembers it.
			}
		}
		for key := range w.contents() {
			if strings.HasPrefix(key, extent.ObjectsFolder) {
				harms["deleted"](w, key)
			}
		}
		b.scrubNow()
		if b.tier.Status().Proof.Problem != "" {
			w.Fatalf("the disk has all, but the gaps are %v", b.tier.gaps())
		}
		w.restore().wantAllBut(id, written, nil)
	})
}
