package tiering

import (
	"bytes"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/protocol"
	"skerry/storage"
	"skerry/tiering/internal/bucket"
	"skerry/tiering/internal/extent"
)

func TestDamageInTheBucketIsNeverServed(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		b := w.newBox()
		id := b.create(storage.LogConfig{LocalMillis: 1})
		written := b.write(id, 50, 30_000)
		ok(t, b.round())
		streams := w.head().Segment(w.head().SegmentIDs()[0]).Streams
		for _, e := range []extent.Extent{streams[storage.Data][0], streams[storage.Index][0]} {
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
		w.bucket.SetFault(func(bucket.Op, string) (_, _ error) { time.Sleep(3 * time.Second); return nil, nil })
		for tries := range 30 {
			began := time.Now()
			read := must(b.store.Log(id).Read(20, 1<<20, true))
			if read.Records.Release(); time.Since(began) > 0 {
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
