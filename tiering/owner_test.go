package tiering

import (
	"maps"
	"strings"
	"testing"
	"time"

	"skerry/internal/base/bucket"
	"skerry/internal/testkit/memdisk"
	"skerry/storage"
	"skerry/tiering/internal/manifest"
)

// wantRefused checks that a box neither changes the bucket nor gives up local records.
func (b *box) wantRefused(id storage.LogID, words string) {
	b.Helper()
	before, local := b.contents(), b.store.Log(id).Tiers().LocalStart
	b.write(id, 40, 30_000)
	for range 4 {
		wantMention(b, b.round(), words)
		ok(b, b.collect(b.now.Add(48*time.Hour)))
	}
	if !maps.Equal(b.contents(), before) || b.store.Log(id).Tiers().LocalStart != local {
		b.Fatalf("the bucket or the disk has changed: %v, was %v", b.contents(), before)
	}
}

func TestARestoreFencesTheOldBox(t *testing.T) {
	for name, roundsAway := range map[string]int{"at once": 0, "after its next manifest has been collected": 8} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, 1, func(w *world) {
				old := w.newBox()
				id := old.create(bounded)
				written := old.write(id, 40, 30_000)
				ok(t, old.round())
				lastID := old.powerCut()
				b := w.restore()
				epoch := b.store.Log(id).Bounds().Epoch
				if b.store.NewID() <= lastID.store.NewID() || epoch < 1000 ||
					b.store.ClusterID() != old.store.ClusterID() {
					t.Fatalf("the new box has the id %x, the epoch %d and the cluster id %s",
						b.store.NewID(), epoch, b.store.ClusterID())
				}
				for range roundsAway {
					written = append(written, b.write(id, 1, 100)...)
					ok(t, b.round())
				}
				lastID.wantRefused(id, "fenced")
				if !lastID.tier.Status().Fenced {
					t.Error("its status does not say so")
				}
				must(lastID.consume(id))
				b.wantLog(id, written)
			})
		})
	}
}

func TestABoxThatIsFencedInTheMiddleOfAnUploadConfirmsNothing(t *testing.T) {
	for name, roundsAway := range map[string]int{"the number is taken": 0, "the number is free again": 8} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, 1, func(w *world) {
				old := w.newBox()
				id := old.create(bounded)
				written := old.write(id, 1, 100)
				ok(t, old.round())
				old.write(id, 40, 30_000)
				var b *box
				w.bucket.SetFault(func(op bucket.Op, key string) (_, _ error) {
					if op == bucket.OpPut && key == siteName+"/"+manifest.Key(2) {
						w.bucket.SetFault(nil)
						b = w.restore()
						for range roundsAway {
							written = append(written, b.write(id, 1, 100)...)
							ok(t, b.round())
						}
					}
					return nil, nil
				})
				wantMention(t, old.round(), "fenced")
				if tiers := old.store.Log(id).Tiers(); tiers.LocalStart != 0 || tiers.TieredEnd != 1 {
					t.Fatalf("the old box believes %+v", tiers)
				}
				b = b.powerCut()
				b.settle()
				w.wantTidyBucket()
				b.wantLog(id, written)
			})
		})
	}
}

func TestOfTwoCopiesOfADiskOnlyOneUploads(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		original := w.newBox()
		id := original.create(bounded)
		ok(t, original.round())
		first, second := w.boot(original.disk.Reboot()), w.boot(original.disk.Reboot())
		ok(t, first.round())
		ok(t, second.round())
		first.write(id, 1, 100)
		ok(t, first.round())
		second.wantRefused(id, "fenced")
		second.powerCut().wantRefused(id, "fenced")
	})
}

func TestAnEmptyBrokerLeavesAUsedPrefixAlone(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		ok(t, w.newBox().round())
		b := w.newBox()
		b.wantRefused(b.create(bounded), "skerry restore")
	})
}

func TestAnUnreadableManifestDeletesNothing(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		b := w.newBox()
		id := b.create(bounded)
		for range 20 {
			b.create(bounded) // which gives later manifests a parent
		}
		for range 3 {
			b.write(id, 20, 30_000)
			ok(t, b.round())
		}
		needs := w.head().Needs()
		if len(needs) < 2 {
			t.Fatalf("the manifest needs only %v", needs)
		}
		for _, number := range needs {
			w.flip(manifest.Key(number), 20)
			b = b.powerCut()
			b.wantRefused(id, manifest.Key(number)+": it is damaged")
			_, err := w.newClient().Claim(w.Context(), siteName)
			wantMention(t, err, "damaged")
			w.flip(manifest.Key(number), 20)
		}
		b.settle()
		w.wantTidyBucket()
	})
}

func TestAnEmptiedPrefixIsFilledAgainOnlyIfNothingIsLost(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		empty := func() {
			for key := range w.contents() {
				ok(t, w.site.Delete(w.Context(), key))
			}
		}
		b := w.newBox()
		id := b.create(bounded)
		written := b.write(id, 2, 30_000)
		ok(t, b.round())
		empty()
		written = append(written, b.write(id, 40, 30_000)...)
		_ = b.round() // which finds out
		ok(t, b.round())
		mirror := w.newMirror()
		ok(t, mirror.round())
		mirror.wantLog(id, written)
		empty()
		b.wantRefused(id, "lacks manifests/")
	})
}

func TestChoosingASite(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		_, err := w.newClient().Claim(w.Context(), "")
		wantMention(t, err, "holds no site")
		ok(t, w.newBox().round())
		other := w.openBox(memdisk.New(w.random.Uint64()), w.newClient(), storage.Origin{}).openTier("")
		ok(t, other.round())
		ok(t, w.bucket.Put(w.Context(), "photos/cat.jpg", nil))

		_, err = w.newClient().Claim(w.Context(), "")
		wantMention(t, err, "holds 2 sites")
		_, err = w.newClient().Claim(w.Context(), "south-1")
		wantMention(t, err, "nothing to restore")
		claim := must(w.newClient().Claim(w.Context(), other.store.ClusterID()))
		if claim.Origin.ClusterID != other.store.ClusterID() || !claim.Reaches.Equal(w.now) {
			t.Fatalf("claimed %+v", claim)
		}
	})
}

func TestARestoreThatCannotReadAPageLeavesNothingBehind(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		old := w.newBox()
		ok(t, old.round())
		old.write(old.create(storage.LogConfig{}), 40, 1000)
		ok(t, old.tier.takeSnapshot(w.Context(), w.now))
		for range 35 { // enough extents for a page, of a segment that the restore point does not reach
			must(old.tier.publishNext(w.Context(), w.now, 1000))
		}
		w.bucket.SetFault(func(op bucket.Op, key string) (_, _ error) {
			if op == bucket.OpGet && strings.Contains(key, "objects/") && !strings.HasSuffix(key, "-0") {
				return errOutage, nil
			}
			return nil, nil
		})
		_, err := w.newClient().Claim(w.Context(), siteName)
		wantMention(t, err, errOutage.Error())
		w.bucket.SetFault(nil)
		w.restore().settle()
		w.wantTidyBucket()
	})
}
