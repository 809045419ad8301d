package tiering

import (
	"bytes"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/base/bucket"
	"skerry/protocol"
	"skerry/storage"
	"skerry/tiering/internal/extent"
)

func TestDamageInTheBucketIsNeverServed(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		b := w.newBox()
		id := b.create(storage.LogConfig{LocalMillis: 1})
		written := b.write(id, 50, 30_000)
		ok(t, b.round())
		streams := w.head().Segment(w.head().SegmentIDs()[0]).Streams
		for _, e := range []extent.Extent{streams[storage.DataStream][0], streams[storage.IndexStream][0]} {
			b = b.powerCut() // for an empty cache
			ok(t, b.round())
			position := e.Offset + e.Size/2
			w.flip(e.Object.Key(), position)
			got, err := b.consume(id)
			if protocol.ErrorCode(err) != kerr.KafkaStorageError.Code || !bytes.HasPrefix(written, got) {
				t.Fatalf("read %d bytes, and then %v", len(got), err)
			}
			w.flip(e.Object.Key(), position)
			b.wantLog(id, written)
		}
	})
}

func TestADownloadOutlivesTheReadThatBeganIt(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		b := w.newBox()
		id := b.create(storage.LogConfig{LocalMillis: 1})
		b.write(id, 50, 30_000)
		ok(t, b.round())
		w.slowBucket()
		for tries := range 30 {
			began := time.Now()
			read := must(b.store.Log(id).Read(20, 1<<20, true))
			read.Records.Release()
			if time.Since(began) > 0 {
				t.Fatal("a read waited for the bucket")
			}
			if read.Records.Len() > 0 && tries > 0 {
				return
			}
			time.Sleep(time.Second / 2)
		}
		t.Fatal("reads that gave up made no progress")
	})
}

func TestAReadThatWaitsForTheIndexOfAbortsSaysSo(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		b := w.newBox()
		id := b.create(storage.LogConfig{LocalMillis: 1})
		for range 100 {
			b.apply(func(c *storage.Change) {
				c.Append(b.store.Log(id), protocol.NewTransactionalBatch(1, 0, time.Now().UnixMilli(), b.record(10)))
				c.Append(b.store.Log(id), protocol.NewMarker(1, 0, false, 0, time.Now().UnixMilli()))
			})
		}
		b.write(id, 1, 10)
		ok(t, b.round())
		w.slowBucket()
		if got := b.readCommitted(id); !slices.Equal(got, []int64{200}) {
			t.Fatalf("read_committed shows %v", got)
		}
	})
}

func TestABacklogInTheBucketIsMeasuredWithoutIt(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		b := w.newBox()
		id := b.create(storage.LogConfig{LocalMillis: 1})
		var written []byte
		for range 100 {
			written = append(written, b.write(id, 1, 30_000)...)
			time.Sleep(time.Second)
		}
		ok(t, b.round())
		l, requests := b.store.Log(id), w.requests()
		first, found, err := l.FirstUnread(25)
		if !found || l.Tiers().LocalStart != 100 || w.requests() != requests {
			t.Fatalf("found %t, %v, with %d requests, in %+v", found, err, w.requests()-requests, l.Tiers())
		}
		size, waited, _ := l.Backlog(first, b.store.Clock().Read())
		if size != int64(len(written))*3/4 || waited/1000 != 75 {
			t.Errorf("three quarters of %d bytes and 100 s are %d bytes and %d ms", len(written), size, waited)
		}
		if _, found, err := l.FirstUnread(99); found || err == nil {
			t.Error("the last offset may be a marker's, so its age is not known")
		}
	})
}

func TestABacklogKeepsItsSizeWhenItsStartLeavesTheDisk(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		b := w.newBox()
		id := b.create(bounded)
		b.write(id, 12, 30_000)
		unread, l := b.write(id, 50, 30_000), b.store.Log(id)
		first, _, err := l.FirstUnread(12)
		ok(t, errors.Join(err, b.round()))
		size, _, _ := l.Backlog(first, b.store.Clock().Read())
		if size != int64(len(unread)) || l.Tiers().LocalStart <= 12 {
			t.Errorf("a backlog of %d bytes has %d in %+v", len(unread), size, l.Tiers())
		}
	})
}

// A fetch starts over when it is woken, so what its first steps read must last until the final one is there.
func TestAHugeBatchDoesNotDisplaceTheIndexThatLeadsToIt(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		b := w.newBox()
		id := b.create(storage.LogConfig{})
		b.write(id, 1, 100_000)
		b.write(id, 1, 100_000)
		ok(t, b.round()) // the index starts in the manifest, and goes on in an object
		b.write(id, 60, 100_000)
		ok(t, b.round())
		segment, woken := w.head().SegmentIDs()[0], make(wakeUps, 1)
		streams := w.head().Segment(segment).Streams
		read := func(stream storage.Stream) error {
			return b.client.Remote().ReadAt(storage.RemoteFile{Segment: segment, Stream: stream},
				make([]byte, streams[stream].Span()), 0, woken)
		}
		for read(storage.IndexStream) != nil || read(storage.DataStream) != nil {
			select {
			case <-woken:
			case <-time.After(10 * time.Second):
				t.Fatal("the read has stalled")
			}
		}
	})
}

type wakeUps chan struct{}

func (w wakeUps) Wake() {
	select {
	case w <- struct{}{}:
	default:
	}
}

func (w *world) slowBucket() {
	w.bucket.SetFault(func(bucket.Op, string) (_, _ error) { time.Sleep(3 * time.Second); return nil, nil })
}
