package tiering

import (
	"fmt"
	"testing"

	"skerry/protocol"
	"skerry/storage"
	"skerry/tiering/internal/extent"
)

// paged writes until a log has a page that names both shared objects and objects of their own.
// It returns the key of the page's object.
func (b *box) paged(id storage.LogID) (written []protocol.Batch, key string) {
	for round := range 36 {
		written = append(written, b.fill(id, 1, []int{7, 7, 7, 7, 7, 7, 7, 60}[round%8])...)
	}
	b.settle()
	m := b.head()
	for segment := range m.SegmentsOf(id, 0) {
		if first := m.Segment(segment).Streams[storage.DataStream][0]; first.Kind == extent.Page {
			return written, first.Object.Key()
		}
	}
	b.Fatal("the log has no page")
	return nil, ""
}

func TestWhatOnlyALostPageNamedIsDeleted(t *testing.T) {
	for _, end := range []string{"accepted", "deleted", "uploaded again"} {
		for _, restart := range []bool{false, true} {
			t.Run(fmt.Sprint(end, "/", restart), func(t *testing.T) {
				inWorld(t, 1, func(w *world) {
					b, config := w.newBox(), remoteOnly
					if end == "uploaded again" {
						config = storage.LogConfig{}
					}
					id, other := b.create(config), b.create(remoteOnly)
					kept := b.fill(other, 1, 60)
					written, key := b.paged(id)
					harms["deleted"](w, key)
					b = b.powerCut() // It forgets its pages.
					if end == "deleted" {
						b.apply(func(c *storage.Change) { c.Delete(b.store.Log(id)) })
					}
					accepted := must(b.tier.acceptGaps(w.Context(), w.now, anyLog, noProgress))
					if restart {
						b = b.powerCut()
					}
					b.settle()
					b.settle()
					w.wantTidyBucket()
					b.wantProven()
					b = w.restore()
					if end != "deleted" {
						b.wantAllBut(id, written, accepted)
					}
					b.wantAllBut(other, kept, nil)
				})
			})
		}
	}
}

func TestWhatALostPageNamesStaysWhileItMayBePutBack(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		b := w.newBox()
		doomed, kept := b.create(remoteOnly), b.create(remoteOnly)
		_, doomedKey := b.paged(doomed)
		written, key := b.paged(kept)
		data := must(w.site.Get(w.Context(), key))
		harms["deleted"](w, doomedKey)
		harms["deleted"](w, key)
		b = b.powerCut()
		b.apply(func(c *storage.Change) { c.Delete(b.store.Log(doomed)) })
		b.settle()
		ok(w, w.site.Put(w.Context(), key, data))
		w.now = w.now.Add(300 * interval)
		b.settle()
		b.settle()
		w.wantTidyBucket()
		b.wantAllBut(kept, written, nil)
	})
}
