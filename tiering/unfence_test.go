package tiering

import (
	"errors"
	"testing"

	"skerry/storage"
	"skerry/tiering/internal/writer"
)

func (b *box) unfence(force bool) (writer.Unfenced, error) {
	return b.tier.unfence(b.Context(), b.now, force)
}

// wantSite checks that a box owns a tidy bucket, and that both hold exactly these logs.
func (b *box) wantSite(logs map[storage.LogID][]byte) {
	b.Helper()
	b.settle()
	b.wantTidyBucket()
	restored := b.restore()
	for id, want := range logs {
		b.wantLog(id, want)
		restored.wantLog(id, want)
		if was, is := b.store.Log(id).Bounds().Epoch, restored.store.Log(id).Bounds().Epoch; is <= was {
			b.Errorf("a restore took the leader epoch from %d to %d", was, is)
		}
	}
}

func TestAFencedBoxTakesItsSiteBack(t *testing.T) {
	for name, spareRounds := range map[string]int{"from a spare that never ran": 0, "from one that has collected": 8} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, 1, func(w *world) {
				old := w.newBox()
				logs := map[storage.LogID][]byte{old.create(bounded): nil, old.create(storage.LogConfig{}): nil}
				writeAll := func() {
					for id := range logs {
						logs[id] = append(logs[id], old.write(id, 40, 30_000)...)
					}
				}
				writeAll()
				ok(t, old.round())
				if result := must(old.unfence(false)); result.WasFenced {
					t.Fatal("a box that owns its prefix was taken for fenced")
				}
				spare := w.restore()
				for range spareRounds {
					ok(t, spare.round())
				}
				writeAll()
				wantMention(t, old.round(), "skerry unfence")
				old = old.powerCut()

				result := must(old.unfence(false))
				if !result.WasFenced || len(result.Dropped)+len(result.Missing) > 0 {
					t.Fatalf("the result is %+v", result)
				}
				old = old.powerCut()
				for id := range logs {
					ours, theirs := old.store.Log(id).Bounds().Epoch, spare.store.Log(id).Bounds().Epoch
					if ours <= theirs {
						t.Errorf("the leader epoch is %d, and the spare's clients have seen %d", ours, theirs)
					}
					spare.wantRefused(id, "fenced")
				}
				writeAll()
				old.wantSite(logs)
			})
		})
	}
}

// A copy of a disk goes on in the same segments, so their names say nothing of whose bytes they hold.
func TestTakingASiteBackNeverMixesTheRecordsOfTwoBoxes(t *testing.T) {
	for seed := range uint64(sized(12, 200)) {
		inWorld(t, seed, func(w *world) {
			old := w.newBox()
			ids := []storage.LogID{old.create(bounded), old.create(storage.LogConfig{})}
			size := []int{200, 9000, 60_000}[seed%3]
			work := func(b *box, rounds int, logs map[storage.LogID][]byte) {
				for range rounds {
					for _, id := range ids {
						logs[id] = append(logs[id], b.write(id, 1+w.random.IntN(4), size)...)
					}
					if err := b.round(); !errors.Is(err, writer.ErrFenced) {
						ok(t, err)
					}
				}
			}
			logs := map[storage.LogID][]byte{}
			work(old, 1+w.random.IntN(40), logs)
			var other *box
			if seed%4 == 0 {
				other = w.restore()
			} else {
				other, old = w.boot(old.disk.Reboot()), old.powerCut()
			}
			work(other, 1+w.random.IntN(40), map[storage.LogID][]byte{})
			work(old, w.random.IntN(8), logs)

			before := w.head().Number
			if result, err := old.unfence(false); !errors.Is(err, writer.ErrWouldDrop) ||
				len(result.Dropped) != len(ids) {
				t.Fatalf("seed %d: without force: %+v, %v", seed, result, err)
			}
			if w.head().Number != before {
				t.Fatalf("seed %d: a refusal has published a manifest", seed)
			}
			if result := must(old.unfence(true)); len(result.Missing) > 0 {
				t.Fatalf("seed %d: %+v", seed, result)
			}
			old.wantSite(logs)
		})
	}
}

// A restore drops what came after the last whole snapshot, though the old box may have given up its own copy.
func TestTakingASiteBackRecoversWhatARestoreDropped(t *testing.T) {
	for name, collected := range map[string]bool{"while it is there": false, "or reports it": true} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, 1, func(w *world) {
				old := w.newBox()
				id := old.create(bounded)
				ok(t, old.round())
				written := old.write(id, 100, 30_000)
				ok(t, old.tier.takeSnapshot(w.Context(), w.now))
				for range 4 {
					must(old.tier.publishNext(w.Context(), w.now, 500_000))
				}
				if old.store.Log(id).Tiers().LocalStart == 0 {
					t.Fatal("nothing has left the disk")
				}
				spare := w.restore()
				if collected {
					spare.settle()
				}
				if missing := must(old.unfence(false)).Missing[id]; collected != (missing > 0) {
					t.Fatalf("%d bytes are missing", missing)
				}
				ok(t, old.round())
				if !collected {
					old.wantSite(map[storage.LogID][]byte{id: written})
				}
			})
		})
	}
}

func TestABoxCannotTakeAnotherSitesPrefix(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		ok(t, w.newBox().round())
		_, err := w.newBox().unfence(true)
		wantMention(t, err, "another broker")
	})
}
