package tiering

import (
	"maps"
	"strings"
	"testing"
	"time"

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
			ok(w, b.tier.scrubIfDue(w.Context(), w.now))
			b.settle()
			b.wantProven()
			w.restore().wantAllBut(id, written, nil)
		})
	}
}

func TestANewestManifestThatIsLostWhileTheBoxIsOffIsReportedAtOnce(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		b := w.newBox()
		id := b.create(remoteOnly)
		b.fill(id, 2, 10)
		b.scrubNow()
		b.fill(id, 1, 10)
		time.Sleep(time.Minute) // The eviction becomes durable.
		harms["deleted"](w, manifest.Key(w.head().Number))
		b = b.powerCut()
		ok(w, b.round())
		ok(w, b.tier.scrubIfDue(w.Context(), w.now))
		if len(b.tier.faults()) == 0 {
			w.Fatalf("nothing is reported, and the disk has only the offsets from %d",
				b.store.Log(id).Tiers().LocalStart)
		}
	})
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

func TestUnfenceGetsPastWhatTheBucketHasLost(t *testing.T) {
	for _, older := range []bool{false, true} {
		inWorld(t, 1, func(w *world) {
			b := w.newBox()
			id := b.create(storage.LogConfig{})
			written, key := b.paged(id)
			written = append(written, b.fill(id, 2, 1)...)
			b.scrubNow()
			if older {
				harms["deleted"](w, manifest.Key(w.head().Number))
			} else {
				ok(w, w.restore().round())
			}
			harms["deleted"](w, key)
			b = b.powerCut()
			_, err := b.tier.unfence(w.Context(), w.now, true)
			ok(w, err)
			ok(w, b.round())
			ok(w, b.tier.scrubIfDue(w.Context(), w.now))
			b.settle()
			b.settle()
			w.restore().wantAllBut(id, written, nil)
		})
	}
}

func TestAnotherBucketIsScrubbedAtOnce(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		b := w.newBox()
		id := b.create(storage.LogConfig{})
		written := b.fill(id, 3, 10)
		b.wantProven()
		b.scrubNow()
		harms["deleted"](w, w.objectAt(id, written, 15)) // The operator's copy lacks it.
		if b = b.restartWith("copy", w.bucket); !provenAt(b.tier.Status()).IsZero() {
			w.Error("the proof of one bucket counts for another")
		}
		ok(w, b.round())
		ok(w, b.tier.scrubIfDue(w.Context(), w.now))
		w.restore().wantAllBut(id, written, nil)
	})
}
