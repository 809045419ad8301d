package cleaner

import (
	"bytes"
	"errors"
	"io"
	"math"
	"skerry/internal/testkit/memdisk"
	"skerry/protocol"
	"skerry/storage/internal/reader"
	"skerry/storage/internal/remote"
	"skerry/storage/internal/segment"
	"skerry/storage/internal/writer"
	"skerry/storage/internal/writertest"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
)

// brokenLink serves one segment, and fails while failures is above 0.
type brokenLink struct {
	writertest.Unreachable
	data, index []byte
	failures    atomic.Int64
}

func (b *brokenLink) ReadAt(file segment.RemoteFile, buf []byte, position int64, _ segment.Waker) error {
	source := b.index
	if file.Stream == segment.DataStream {
		source = b.data
		if b.failures.Add(-1) >= 0 {
			return io.ErrClosedPipe
		}
	}
	_, err := bytes.NewReader(source).ReadAt(buf, position)
	return err
}

func TestADownloadGoesOnFromWhereItBrokeOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk, link := memdisk.New(1), new(brokenLink)
		w := writertest.Open(t, disk, link)
		l, rd := writertest.Create(t, w, segment.Config{}), reader.New(w.Dir, w, w.Damage)
		var want, got []int64
		for range 30 {
			want = append(want, l.Bounds().End)
			writertest.Write(t, w, l, 1, 100_000)
		}
		seg := l.Active()
		writertest.OK(t, errors.Join(w.Seal(l, writer.Seal{Segment: seg, Early: true, Durably: true}), w.Checkpoint()))
		var dataErr, indexErr error
		link.data, dataErr = disk.ReadFile(seg.Name)
		link.index, indexErr = disk.ReadFile(seg.IndexName())
		writertest.OK(t, errors.Join(dataErr, indexErr))
		w.Configure(l, segment.Config{LocalBytes: 1})
		tier := remote.New(w, rd)
		tier.ConfirmUploads(func(segment.ID) int64 { return math.MaxInt64 }, nil)
		writertest.OK(t, tier.EvictBeyondBounds(w.Dir.Clock.Now(), func([]remote.StreamRange) error { return nil }))
		if seg = l.Segments[0]; !seg.Remote {
			t.Fatal("nothing has left the disk")
		}

		r, outages := &round{cleaner: &Cleaner{reader: rd}}, 0
		writertest.OK(t, r.scan(t.Context(), seg, 0, func(b protocol.Batch) error {
			got = append(got, b.BaseOffset())
			if link.failures.Load() < 0 {
				link.failures.Store(downloadTries - 1)
				outages++
			}
			return nil
		}))
		if !slices.Equal(got, want) || outages < 2 {
			t.Errorf("through %d outages, it read the batches at %v", outages, got)
		}
		link.failures.Store(100)
		err := r.scan(t.Context(), seg, 0, func(protocol.Batch) error { return nil })
		if !errors.Is(err, io.ErrClosedPipe) {
			t.Errorf("a lasting outage gave %v", err)
		}
	})
}
