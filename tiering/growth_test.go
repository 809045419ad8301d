package tiering

import (
	"encoding/binary"
	"reflect"
	"runtime"
	"slices"
	"testing"
	"time"

	"skerry/protocol"
	"skerry/storage"
	"skerry/tiering/internal/extent"
	"skerry/tiering/internal/manifest"
)

// wantManifestOfTheStore compares the bucket, which got only changes, with a complete snapshot.
func (b *box) wantManifestOfTheStore() {
	b.Helper()
	snapshot := must(b.store.Tier().Snapshot(b.Context()))
	defer snapshot.Release()
	want := (&manifest.Manifest{}).Next(1)
	for _, l := range snapshot.Logs {
		want.SetLog(l)
		for _, image := range l.Segments {
			want.SetSegment(image.ID, manifest.Segment{State: image.State})
		}
	}
	if got := b.head().Logs(); !reflect.DeepEqual(got, want.Logs()) {
		b.Fatalf("the bucket has %v, and the store %v", got, want.Logs())
	}
}

func (b *box) createMany(count int, config storage.LogConfig) (ids []storage.LogID) {
	for len(ids) < count {
		b.apply(func(c *storage.Change) {
			for range min(count-len(ids), 500) {
				ids = append(ids, storage.LogID(b.store.NewID()))
				c.Create(ids[len(ids)-1], config)
			}
		})
	}
	return ids
}

// writeAs appends a producer's first batch.
func (b *box) writeAs(id storage.LogID, producer int64) storage.Appended {
	batch := protocol.NewBatch(time.Now().UnixMilli(), b.record(100))
	const checksumAt, checkedFrom, producerAt = 17, 21, 43
	binary.BigEndian.PutUint64(batch[producerAt:], uint64(producer))
	clear(batch[producerAt+8:][:6]) // These are its epoch and sequence.
	binary.BigEndian.PutUint32(batch[checksumAt:], extent.Checksum(0, batch[checkedFrom:]))
	return must(b.store.Log(id).Append(batch, time.Now().UnixMilli()))
}

type cost struct{ sent, allocated int64 }

// costOf returns the median of some rounds, and of a report with each, after a change.
// Now and then a round costs more, as its manifest merges its parents.
func (b *box) costOf(change func()) cost {
	var sent, allocated []int64
	for range 9 {
		change()
		var before, after runtime.MemStats
		had := b.bucket.Stats().BytesSent
		runtime.ReadMemStats(&before)
		ok(b, b.round())
		b.tier.Status()
		runtime.ReadMemStats(&after)
		sent = append(sent, b.bucket.Stats().BytesSent-had)
		allocated = append(allocated, int64(after.TotalAlloc-before.TotalAlloc))
	}
	return cost{median(sent), median(allocated)}
}

func median(values []int64) int64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

func TestARoundCostsWhatHasChanged(t *testing.T) {
	for name, grow := range map[string]func(b *box, id storage.LogID, size int){
		"partitions": func(b *box, _ storage.LogID, size int) {
			for _, id := range b.createMany(size, storage.LogConfig{}) {
				b.writeAs(id, 1)
			}
		},
		"producers": func(b *box, id storage.LogID, size int) {
			for producer := range int64(size) {
				b.writeAs(id, producer)
			}
		},
		"segments": func(b *box, id storage.LogID, size int) { b.write(id, size/2, 100) },
	} {
		t.Run(name, func(t *testing.T) {
			var costs []cost
			for _, size := range []int{200, 2000} {
				inWorld(t, 1, func(w *world) {
					b, config, producer := w.newBox(), storage.LogConfig{}, int64(size)
					if name == "segments" {
						config.SegmentBytes = 1
					}
					id := b.create(config)
					grow(b, id, size)
					b.settle()
					costs = append(costs, b.costOf(func() { producer++; b.writeAs(id, producer) }))
					b.wantManifestOfTheStore()
				})
			}
			t.Logf("%+v, and at ten times the size %+v", costs[0], costs[1])
			if costs[1].sent > 2*costs[0].sent || costs[1].allocated > 2*costs[0].allocated {
				t.Fail()
			}
		})
	}
}

func TestARestoredBoxKnowsTheRetryOfEveryProducer(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		b := w.newBox()
		id, offsets := b.create(storage.LogConfig{}), map[int64]int64{}
		for _, producer := range w.random.Perm(500) {
			offsets[int64(producer)] = b.writeAs(id, int64(producer)).Offset
			if producer%50 == 0 {
				ok(t, b.round())
			}
		}
		b.settle()
		restored := w.restore()
		for producer, want := range offsets {
			if got := restored.writeAs(id, producer).Offset; got != want {
				t.Fatalf("the retry of producer %d got offset %d, and not %d", producer, got, want)
			}
		}
	})
}

func TestLogsThatComeAndGoInAnOutageLeaveNothingBehind(t *testing.T) {
	for _, count := range []int{10, 1500} {
		inWorld(t, 1, func(w *world) {
			b := w.newBox()
			gone, kept := b.create(storage.LogConfig{}), b.create(storage.LogConfig{})
			b.write(gone, 1, 100)
			ok(t, b.round())
			b.cutUplink()
			written := b.write(kept, 1, 100)
			for _, id := range append(b.createMany(count, storage.LogConfig{}), gone) {
				b.apply(func(c *storage.Change) { c.Delete(b.store.Log(id)) })
			}
			wantMention(t, b.round(), errOutage.Error())
			b.bucket.SetFault(nil)
			b.settle()
			b.wantManifestOfTheStore()
			b.wantSite(map[storage.LogID][]byte{kept: written})
		})
	}
}
