package tier

import (
	"maps"
	"strings"
	"testing"

	"skerry/storage"
	"skerry/tiering/internal/extent"
	"skerry/tiering/internal/manifest"
)

func TestARoundThatMissesTheNewestManifestPutsItBack(t *testing.T) {
	for _, config := range []storage.LogConfig{{}, remoteOnly} {
		inWorld(t, 1, func(w *world) {
			b := w.newBox()
			id := b.create(config)
			written := b.fill(id, 3, 10)
			harms["deleted"](w, manifest.Key(w.head().Number))
			written = append(written, split(b.write(id, 1, 100))...)
			_ = b.round() // It finds the loss.
			ok(w, b.tier.Scrub(w.Context(), w.now))
			b.settle()
			b.wantProven()
			w.restore().wantAllBut(id, written, nil)
		})
	}
}

// Caches here and in read-only brokers take a key to stand for the same bytes for ever.
func TestAnEmptiedPrefixIsFilledUnderNewKeys(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		b := w.newBox()
		id := b.create(storage.LogConfig{})
		written := b.fill(id, 3, 10)
		before := w.contents()
		for key := range before {
			harms["deleted"](w, key)
		}
		for range 3 {
			_ = b.round() // The collection finds the loss.
		}
		b.settle()
		for key := range maps.Keys(w.contents()) {
			if before[key] > 0 && strings.HasPrefix(key, extent.ObjectsFolder) {
				w.Fatalf("%s has been used again", key)
			}
		}
		w.restore().wantAllBut(id, written, nil)
	})
}
