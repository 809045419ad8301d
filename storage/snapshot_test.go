package storage

import (
	"io"
	"math"
	"testing"

	"skerry/internal/testkit/memdisk"
)

// unreachable is a second tier that nothing is read from.
type unreachable struct{}

func (unreachable) ReadAt(RemoteFile, []byte, int64, Waker) error { return io.ErrClosedPipe }
func (unreachable) Distrust(RemoteFile, int64, int64)             {}

// withHistory returns a store whose one log has so many sealed segments, all uploaded.
func withHistory(t testing.TB, segments int) *Store {
	options := roomy(memdisk.New(1))
	options.Remote = unreachable{}
	s := open(t, options)
	write(t, create(t, s, LogConfig{SegmentBytes: 1}), randomBatches(1, segments+1, 10)...)
	ok(t, s.checkpointNow())
	s.tier.ConfirmUploads(func(SegmentID) int64 { return math.MaxInt64 }, nil)
	return s
}

func TestASnapshotEncodesNoHistoryUnderTheLock(t *testing.T) {
	const segments = 100
	s := withHistory(t, segments)
	if n := testing.AllocsPerRun(20, func() { s.tier.freeze(true) }); n >= segments {
		t.Errorf("%v allocations under the lock, for %d segments", n, segments)
	}
	snap := must(s.tier.Snapshot(t.Context()))
	defer snap.Release()
	if n := len(snap.Logs[0].Segments); n != segments+1 {
		t.Errorf("the snapshot has %d segments", n)
	}
}

func TestASnapshotLeavesOutWhatComesOnceTheLockIsReleased(t *testing.T) {
	s := withHistory(t, 1)
	snap, frozen := s.tier.freeze(true)
	l := s.Log(snap.Logs[0].ID)
	l.Configure(LogConfig{})
	size := l.Size()
	write(t, l, randomBatches(2, 3, 10)...)
	if images := imagesOf(frozen[0]); len(images) != 2 || images[0].Bytes[DataStream]+images[1].Bytes[DataStream] != size {
		t.Errorf("the log had %d bytes, and its images are %+v", size, images)
	}
}

func BenchmarkSnapshot(b *testing.B) {
	s := withHistory(b, 2000)
	b.Run("under the lock", func(b *testing.B) {
		for b.Loop() {
			s.tier.freeze(true)
		}
	})
	b.Run("whole", func(b *testing.B) {
		for b.Loop() {
			must(s.tier.Snapshot(b.Context())).Release()
		}
	})
}
