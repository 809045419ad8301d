package tiering

import (
	"bytes"
	"testing"
	"time"

	"skerry/internal/testkit/memdisk"
	"skerry/storage"
)

func (w *world) newSmallBox() *box {
	disk := memdisk.New(w.random.Uint64())
	disk.SetCapacity(10 << 20)
	return w.boot(disk)
}

func TestAFullDiskGivesUpLocalCopiesBeforeAnyRecord(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		b := w.newSmallBox()
		kept, droppable := b.create(storage.LogConfig{}), b.create(storage.LogConfig{DropOldest: true})
		written := map[storage.LogID][]byte{}
		for range 15 {
			for _, id := range []storage.LogID{kept, droppable} {
				written[id] = append(written[id], b.write(id, 10, 40_000)...)
			}
			ok(w, b.round())
		}
		if s := b.store.SpaceStatus(); s.EvictedBytes == 0 || s.DroppedRanges > 0 || s.Refusals > 0 {
			w.Errorf("the status is %+v", s)
		}
		b = b.powerCut()
		b.settle()
		for id, want := range written {
			b.wantLog(id, want)
		}
	})
}

func TestDroppingInAnOutageKeepsWhatTheBucketHolds(t *testing.T) {
	for name, config := range map[string]storage.LogConfig{
		"whole": {DropOldest: true}, "partly evicted": {DropOldest: true, LocalBytes: 512 << 10},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, 2, func(w *world) {
				b := w.newSmallBox()
				id := b.create(config)
				uploaded := b.write(id, 33, 40_000)
				b.settle()
				w.cutUplink()
				var newest []byte
				for range 60 {
					newest = b.write(id, 5, 40_000)
					wantMention(w, b.round(), errOutage.Error())
					time.Sleep(time.Second)
				}
				dropped := b.store.SpaceStatus().DroppedRecords
				w.bucket.SetFault(nil)
				b.settle()
				for _, next := range []func() *box{b.powerCut, w.restore} {
					box := next()
					box.settle()
					all, err := box.consume(id)
					ok(w, err)
					// The last segment that was uploaded may have gone on to take more.
					kept := uint64(len(split(all)))
					if dropped == 0 || kept+dropped != 333 || !bytes.HasPrefix(all, uploaded[:len(uploaded)/2]) ||
						!bytes.HasSuffix(all, newest) {
						w.Errorf("%d records were kept and %d dropped", kept, dropped)
					}
				}
			})
		})
	}
}
