package tiering

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"skerry/internal/base/bucket"
	"skerry/storage"
)

func TestATierClosesCompletelyAndOpensAgainOnItsStore(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		b := w.newBox()
		id := b.create(bounded)
		b.tier.Close()
		synctest.Wait()
		ofTheStore := goleak.IgnoreCurrent()
		var written []byte
		for i := range sized(24, 100) {
			b.openTier(siteName).tier.Start()
			doomed := b.create(bounded)
			b.write(doomed, 1, 100)
			written = append(written, b.write(id, 2, 60_000)...)
			ok(w, b.tier.Sync(w.Context()))
			b.wantLog(id, written)
			if i%3 == 1 { // This tier is closed with snapshots that it could not upload.
				w.cutUplink()
			}
			written = append(written, b.write(id, 1, 100)...)
			time.Sleep(interval)
			b.tier.Close()
			w.bucket.SetFault(nil)

			// The next tier must find out about a change that no tier saw.
			b.apply(func(c *storage.Change) { c.Delete(b.store.Log(doomed)) })
			requests := w.requests()
			time.Sleep(2 * interval)
			if w.requests() != requests {
				w.Fatalf("a closed tier made %d requests", w.requests()-requests)
			}
			goleak.VerifyNone(w, ofTheStore)
		}
		b.openTier(siteName)
		w.now = time.Now()
		b.settle()
		if b.store.Log(id).Tiers().LocalStart == 0 || b.segmentBytes() > 700<<10 {
			w.Fatalf("the disk still holds %d bytes, so a closed tier has pinned them", b.segmentBytes())
		}
		w.wantTidyBucket()
		if logs := w.head().LogIDs(); len(logs) != 1 {
			w.Fatalf("the bucket still has deleted logs: %v", logs)
		}
		w.restore().wantLog(id, written)
	})
}

func TestCloseEndsTheCallsAndReadsInProgress(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		b := w.newBox()
		id := b.create(bounded)
		written := b.write(id, 20, 60_000)
		b.settle()
		b.segmentBytes()
		_, err := b.client.OpenTier(TierOptions{Store: b.store})
		wantMention(w, err, "open already")

		b.tier.Close()
		b.openTier(siteName) // Reads now wait for this tier's first manifest.
		closing := make(chan struct{})
		w.bucket.SetFault(func(bucket.Op, string) (_, _ error) { <-closing; time.Sleep(time.Second); return nil, nil })
		synced, read := make(chan error, 1), make(chan error, 1)
		go func() { synced <- b.tier.Sync(w.Context()) }()
		go func() { _, err := b.consume(id); read <- err }()
		synctest.Wait()
		close(closing)
		b.tier.Close()
		if err := <-synced; !errors.Is(err, context.Canceled) {
			w.Fatalf("a Sync in progress returned %v", err)
		}
		wantMention(w, <-read, "cannot read these records from its bucket")
		if err := b.tier.Sync(w.Context()); !errors.Is(err, errClosed) {
			w.Fatalf("a Sync after Close returned %v", err)
		}

		w.bucket.SetFault(nil)
		ok(w, b.openTier(siteName).round())
		b.wantLog(id, written)
	})
}

func TestAMirrorOpensAgainOnItsStore(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		site, mirror := w.newBox(), w.newMirror()
		id := site.create(bounded)
		var written []byte
		for range 3 {
			written = append(written, site.write(id, 2, 1000)...)
			ok(w, site.round())
			ok(w, mirror.tier.Sync(w.Context()))
			mirror.wantLog(id, written)
			mirror.tier.Close()
			mirror.openTier(siteName)
		}
	})
}
