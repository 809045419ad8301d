package tiering

import (
	"errors"
	"strings"
	"sync/atomic"
	"testing"

	"skerry/internal/testkit/memdisk"
	"skerry/storage"
	"skerry/tiering/internal/manifest"
	"skerry/tiering/internal/writer"
)

// largeLogs is enough logs for a snapshot that its draft consumes.
const largeLogs = 20_000

// failDraft lets a draft read one segment and no other, so that it fails after it has consumed some logs.
func (b *box) failDraft() {
	b.write(b.create(storage.LogConfig{}), 60, 100_000) // This pushes the other logs' records out of memory.
	var readable atomic.Value
	b.disk.Intercept(func(call memdisk.Call) (fault memdisk.Fault) {
		if call.Kind == memdisk.Read && strings.HasSuffix(call.Name, ".log") {
			readable.CompareAndSwap(nil, call.Name)
			if readable.Load() != call.Name {
				fault.Err = errors.New("the disk is busy")
			}
		}
		return fault
	})
	requests := b.requests()
	wantMention(b, b.round(), "the disk is busy")
	if b.requests() != requests {
		b.Fatal("the round failed after its draft")
	}
	b.disk.Intercept(nil)
}

func TestALargeSnapshotLosesNothingWhenItsUploadFails(t *testing.T) {
	for name, fail := range map[string]func(*box){
		"in its draft": (*box).failDraft,
		"in the draft of a complete one": func(b *box) {
			b.store.Tier().ResendAll()
			b.failDraft()
		},
		"in an outage": func(b *box) {
			b.cutUplink()
			wantMention(b, b.round(), errOutage.Error())
			b.bucket.SetFault(nil)
		},
		"and is abandoned": func(b *box) {
			b.store.Tier().ResendAll() // Only a complete snapshot stays queued through a conflict.
			ok(b, b.site.Delete(b.Context(), manifest.Key(b.head().Number)))
			wantMention(b, b.round(), "not the one expected")
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, 1, func(w *world) {
				b := w.newBox()
				first, gone := b.create(storage.LogConfig{}), b.create(storage.LogConfig{})
				logs := map[storage.LogID][]byte{first: b.write(first, 1, 100)}
				b.write(gone, 1, 100)
				ok(t, b.round())

				b.apply(func(c *storage.Change) { c.Delete(b.store.Log(gone)) })
				many := b.createMany(largeLogs, storage.LogConfig{})
				for _, id := range []storage.LogID{first, many[largeLogs/2], many[largeLogs-1]} {
					logs[id] = append(logs[id], b.write(id, 3, 100_000)...)
				}
				fail(b)
				for id := range logs {
					if tiers := b.store.Log(id).Tiers(); tiers.PendingBytes == 0 {
						t.Fatalf("a failed upload was confirmed: %+v", tiers)
					}
				}

				// The very next manifest must be whole, since the box may be lost before a later one mends it.
				_, err := b.tier.publishNext(w.Context(), w.now, writer.MaxManifestBytes)
				ok(t, err)
				b.wantManifestOfTheStore()
				for id, written := range logs {
					end := int64(len(split(written)))
					if tiers := b.store.Log(id).Tiers(); tiers.PendingBytes != 0 || tiers.TieredEnd != end {
						t.Fatalf("the upload of %d records was confirmed as %+v", end, tiers)
					}
				}
				restored := w.restore()
				for id, written := range logs {
					restored.wantLog(id, written)
				}
				for _, id := range many {
					if restored.store.Log(id) == nil {
						t.Fatalf("the restore lacks log %d", id)
					}
				}
				if restored.store.Log(gone) != nil {
					t.Fatal("the restore has a deleted log")
				}
			})
		})
	}
}
