package tiering

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"skerry/internal/base/bucket"
	"skerry/internal/base/uplink"
	"skerry/storage"
)

var smallSegments = storage.LogConfig{SegmentBytes: 256 << 10}

// download runs the downloader until the returned function is called.
func (b *box) download(bandwidth int64) (r *downloader, stop func()) {
	ok(b, b.round())
	r = b.tier.newDownloader(uplink.New(bandwidth))
	ctx, cancel := context.WithCancel(b.Context())
	done := make(chan struct{})
	go func() { r.Run(ctx); close(done) }()
	stop = func() { cancel(); <-done }
	b.Cleanup(stop)
	return r, stop
}

func TestRestoredRecordsComeBackNewestFirstUnderTheCap(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		const bandwidth = 100_000
		old := w.newBox()
		older, newer := old.create(smallSegments), old.create(smallSegments)
		tight := old.create(storage.LogConfig{SegmentBytes: 256 << 10, LocalBytes: 600_000})
		logs := map[storage.LogID][]byte{}
		for _, id := range []storage.LogID{tight, older, newer} {
			logs[id] = old.write(id, 64, 30_000)
			time.Sleep(time.Minute)
		}
		ok(t, old.round())

		b := w.restore()
		r, stop := b.download(bandwidth)
		time.Sleep(10 * time.Second)
		synctest.Wait()
		first, status := b.store.Log(newer).Tiers(), r.Status()
		if first.LocalBytes == 0 || first.LocalStart == 64 || b.store.Log(older).Tiers().LocalBytes > 0 ||
			status.DoneBytes > 10*bandwidth+256<<10 || status.TotalBytes < 2*64*30_000 {
			t.Fatalf("after 10 s the newer log has %+v, and the status is %+v", first, status)
		}

		stop()
		b = b.powerCut()
		r, _ = b.download(bandwidth)
		synctest.Wait()
		if again := r.Status(); again.DoneBytes < first.LocalBytes || again.TotalBytes != status.TotalBytes {
			t.Fatalf("after a restart the status is %+v; it was %+v", again, status)
		}
		w.cutUplink()
		time.Sleep(time.Hour)
		if r.Status().Problem == "" {
			t.Error("an outage is not reported")
		}
		w.bucket.SetFault(nil)
		time.Sleep(3 * time.Minute)
		if status := r.Status(); status != nil {
			t.Fatalf("the download has not ended: %+v", status)
		}
		sent := w.bucket.Stats().BytesSent
		b.settle()
		kept := b.store.Log(tight).Tiers()
		again := w.bucket.Stats().BytesSent - sent
		if again > 10_000 || kept.LocalBytes > 600_000 || kept.LocalStart != 48 {
			t.Errorf("%d bytes were uploaded again, and the bounded log has %+v", again, kept)
		}
		b = b.powerCut()
		w.cutUplink()
		b.wantLog(older, logs[older])
		b.wantLog(newer, logs[newer])
	})
}

func TestADownloadLeavesAQuarterOfTheDiskFree(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		old := w.newBox()
		id := old.create(smallSegments)
		written := old.write(id, 400, 30_000)
		ok(t, old.round())
		b := w.restore()
		b.disk.SetCapacity(10 << 20)
		r, _ := b.download(0)
		time.Sleep(time.Minute)
		received := w.bucket.Stats().BytesReceived
		time.Sleep(time.Hour)
		total, free, err := b.store.Space()
		ok(t, err)
		status := r.Status()
		if status.DoneBytes == 0 || status.NoRoomBytes == 0 || free < total/5 ||
			w.bucket.Stats().BytesReceived != received {
			t.Fatalf("the status is %+v, with %d of %d bytes free", status, free, total)
		}
		b.wantLog(id, written)
	})
}

func TestALostObjectHoldsUpOnlyItsOwnLog(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		old := w.newBox()
		sound, broken := old.create(storage.LogConfig{}), old.create(storage.LogConfig{})
		old.write(sound, 50, 30_000)
		ok(t, old.round())
		time.Sleep(time.Minute)
		old.write(broken, 50, 30_000)
		ok(t, old.round())
		b := w.restore()
		w.bucket.SetFault(func(op bucket.Op, key string) (_, _ error) {
			if op == bucket.OpGet && strings.Contains(key, "objects/000000000002-") {
				return bucket.ErrNotFound, nil
			}
			return nil, nil
		})
		r, _ := b.download(0)
		time.Sleep(time.Minute)
		if status := r.Status(); b.store.Log(sound).Tiers().LocalStart != 0 || status == nil || status.Problem == "" {
			t.Fatalf("the sound log has %+v, and the status is %+v", b.store.Log(sound).Tiers(), status)
		}
	})
}

// The last checkpoint still lists the evicted files, and the download gives new ones the same names.
func TestAPowerCutAfterADownloadKeepsItsFiles(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		b := w.newBox()
		id := b.create(storage.LogConfig{SegmentBytes: 256 << 10, LocalBytes: 300_000})
		written := b.write(id, 32, 30_000)
		b.settle()
		time.Sleep(5 * time.Second)
		if b.store.Log(id).Tiers().LocalStart == 0 {
			t.Fatal("nothing was evicted")
		}
		b.store.Log(id).Configure(smallSegments)
		ok(t, b.store.Log(id).Download(b.Context(), func(int64) {}))
		w.cutUplink()
		b = b.powerCut()
		time.Sleep(5 * time.Second)
		b.wantLog(id, written)
	})
}
