package tiering

import (
	"testing"

	"skerry/tiering/internal/manifest"
)

func TestAcceptingGapsKeepsWhatAnOlderManifestHas(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		b := w.newBox()
		id := b.create(remoteOnly)
		written := b.fill(id, 5, 10)
		newest, lost := w.head().Number, map[string][]byte{}
		for _, key := range []string{manifest.Key(newest), manifest.Key(newest - 1)} {
			lost[key] = must(w.site.Get(w.Context(), key))
			harms["deleted"](w, key)
		}
		b = b.powerCut()
		accepted, err := b.tier.acceptGaps(w.Context(), w.now, anyLog, noProgress)
		if len(accepted) > 0 {
			t.Fatalf("%v was given up, though manifest %d has the first of it", accepted, w.head().Number)
		}
		wantMention(t, err, "older state")
		for key, data := range lost {
			ok(t, w.site.Put(w.Context(), key, data))
		}
		ok(t, b.round())
		b.wantAllBut(id, written, nil)
	})
}
