package tiering

import (
	"bytes"
	"testing"
	"time"

	"skerry/protocol"
	"skerry/storage"
)

const day = 24 * time.Hour

// setClock leaves the year 2000, in which a bubble starts, and in which the time of a stop does not count.
func setClock() { time.Sleep(27 * 365 * day) }

// pass has the box stop for a time, again and again, and do what is due after each.
func (b *box) pass(count int, each time.Duration) *box {
	for range count {
		disk := b.disk.Reboot()
		b.stop()
		time.Sleep(each - 61*time.Minute)
		b = b.boot(disk)
		time.Sleep(61 * time.Minute)
		b.now = b.now.Add(each)
		b.erase()
	}
	return b
}

func (b *box) erase() {
	ok(b, b.round())
	for range 100 {
		planned, err := b.tier.writer.PlanErasure(b.Context(), b.now)
		if planned {
			must(b.tier.publishNext(b.Context(), b.now, minManifestBytes))
		} else if err == nil {
			b.settle()
			return
		}
	}
	b.Fatal("erasing does not end")
}

// writeSecret shares an object between a log's new records and a log that it then deletes.
func (b *box) writeSecret(secret string, beside func()) {
	id := b.create(storage.LogConfig{})
	now := time.Now().UnixMilli()
	appended := must(b.store.Log(id).Append(protocol.NewBatch(now, protocol.Record{Value: []byte(secret)}), now))
	ok(b, b.store.Wait(b.Context(), appended.Seq))
	beside()
	ok(b, b.round())
	b.apply(func(c *storage.Change) { c.Delete(b.store.Log(id)) })
	ok(b, b.round())
}

func (w *world) holderOf(secret string) string {
	for key := range w.contents() {
		if bytes.Contains(must(w.site.Get(w.Context(), key)), []byte(secret)) {
			return key
		}
	}
	return ""
}

func TestDeletedRecordsLeaveASharedObjectWithinThirtyDays(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		setClock()
		b, written := w.newBox(), map[storage.LogID][]byte{}
		b.writeSecret("the secret", func() {
			for range 12 { // They are more than one manifest moves.
				id := b.create(storage.LogConfig{})
				written[id] = b.write(id, 8, 100_000)
			}
		})
		b.erase()
		b.store.Clock().Step(90 * day)
		b.now = b.now.Add(day)
		b.erase()
		if w.holderOf("the secret") == "" {
			w.Fatal("a jump of the clock had the object rewritten")
		}
		b.store.Clock().Step(-90 * day)
		b.erase()
		b = b.pass(1, 27*day)
		if w.holderOf("the secret") == "" {
			w.Fatal("the object was rewritten early")
		}
		b = b.pass(2, day)
		if w.holderOf("the secret") != "" {
			w.Fatal("the bucket still has the deleted record")
		}
		w.wantTidyBucket()
		b = w.restore()
		for id, want := range written {
			b.wantLog(id, want)
		}
	})
}

func TestErasingMovesARecordOnceWhileDeletionsGoOn(t *testing.T) {
	inWorld(t, 2, func(w *world) {
		setClock()
		b := w.newBox()
		id := b.create(storage.LogConfig{})
		b.writeSecret("the secret", func() { b.write(id, 5, 100_000) })
		moves, home := 0, w.head().Shared()[0]
		for range 9 {
			b.writeSecret("another", func() {})
			b = b.pass(1, 10*day)
			for _, o := range w.head().Shared() {
				if w.head().Usage(o).Size > 500_000 && o != home {
					moves, home = moves+1, o
				}
			}
		}
		if moves != 1 {
			w.Errorf("the records that stay were moved %d times", moves)
		}
	})
}

func TestADamagedObjectDoesNotHoldUpErasingOthers(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		setClock()
		b := w.newBox()
		id := b.create(storage.LogConfig{})
		b.writeSecret("the first", func() { b.write(id, 2, 100_000) })
		b.writeSecret("the second", func() { b.write(id, 2, 100_000) })
		w.flip(w.holderOf("the first"), 1000)
		b.pass(2, 29*day)
		if w.holderOf("the second") != "" {
			w.Error("the bucket still has the deleted record")
		}
	})
}
