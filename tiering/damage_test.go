package tiering

import (
	"bytes"
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"skerry/internal/testkit/memdisk"
	"skerry/storage"
	"skerry/tiering/internal/writer"
)

// damaged returns the box that comes up after harm has been done to each file whose name has some text.
func (b *box) damaged(text string, harm func(disk *memdisk.Disk, name string)) *box {
	b.stop()
	disk := b.disk.Reboot()
	for _, name := range disk.Files() {
		if strings.Contains(name, text) {
			harm(disk, name)
		}
	}
	return b.boot(disk)
}

func TestTheScrubRepairsFromTheBucket(t *testing.T) {
	for name, harm := range map[string]func(*memdisk.Disk, string){
		"flipped": func(disk *memdisk.Disk, name string) {
			data := must(disk.ReadFile(name))
			data[100_000] ^= 1
			_ = disk.WriteFile(name, data)
		},
		"deleted": func(disk *memdisk.Disk, name string) { _ = disk.Remove(name) },
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, 1, func(w *world) {
				b := w.newBox()
				id := b.create(storage.LogConfig{})
				written := b.write(id, 30, 20_000)
				ok(w, b.round())
				b = b.damaged(".log", harm)
				ok(w, b.round())
				time.Sleep(time.Hour)
				if ledger := b.store.Ledger(); ledger.Repairs != 1 || ledger.Losses != 0 {
					w.Fatalf("the ledger has %+v", ledger)
				}
				b.wantLog(id, written)
				b.settle()
				w.wantTidyBucket()
				w.restore().wantLog(id, written)
			})
		})
	}
}

func TestCorruptionInTheBucketCostsOnlyItsBatch(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		b := w.newBox()
		id := b.create(storage.LogConfig{})
		written := split(b.write(id, 100, 20_000))
		ok(w, b.round())
		for key, size := range w.contents() {
			if size > 1<<20 {
				w.flip(key, int64(len(written[0])+100))
			}
		}
		b = w.restore()
		ok(w, b.round())
		if _, err := b.consume(id); err == nil {
			w.Fatal("damage was served")
		}
		time.Sleep(2 * time.Minute)
		got := split(must(b.consume(id)))
		if got[1].Count() != 0 ||
			!bytes.Equal(slices.Concat(slices.Delete(got, 1, 2)...), slices.Concat(slices.Delete(written, 1, 2)...)) {
			w.Fatal("the log is not what was written, less one batch")
		}
	})
}

func TestABoxThatLostItsCheckpointsLeavesTheBucketAlone(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		b := w.newBox()
		id := b.create(bounded)
		for range 8 {
			b.write(id, 20, 20_000)
			ok(w, b.round())
		}
		b.settle()
		before := w.contents()
		b = b.damaged("checkpoints/", func(disk *memdisk.Disk, name string) { ok(w, disk.Remove(name)) })
		for range 3 {
			if err := b.round(); !errors.Is(err, writer.ErrFenced) {
				w.Fatalf("a round gave %v", err)
			}
			b = b.powerCut()
		}
		if after := w.contents(); !maps.Equal(after, before) {
			w.Fatalf("the bucket went from %v to %v", before, after)
		}
		ok(w, b.store.AcceptDamage(w.Context()))
		b.write(id, 1, 100)
		b.settle()
		kept := must(b.consume(id))
		w.restore().wantLog(id, kept)
	})
}

func TestDamageIsNotMistakenForAnotherBox(t *testing.T) {
	for _, takenOver := range []bool{false, true} {
		inWorld(t, 1, func(w *world) {
			b := w.newBox()
			b.write(b.create(bounded), 20, 20_000)
			b.settle()
			b = b.damaged("checkpoints/", func(disk *memdisk.Disk, name string) { ok(w, disk.Remove(name)) })
			if takenOver {
				w.restore()
			}
			before := w.contents()
			if _, err := b.unfence(true); err == nil || b.round() == nil || !maps.Equal(w.contents(), before) {
				w.Fatal("a damaged box has used the bucket")
			}
			s := b.tier.Status()
			if s.Fenced != takenOver || !s.Permanent || !strings.Contains(s.Problem, "damage") ||
				strings.Contains(s.Problem, "taken over") != takenOver {
				w.Fatalf("taken over is %v, and the status is %+v", takenOver, s)
			}
		})
	}
}
