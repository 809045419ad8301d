package remote

import (
	"math"
	"skerry/internal/base/clock"
	"skerry/internal/base/disk/vfs"
	"skerry/internal/testkit/memdisk"
	"skerry/protocol"
	"skerry/storage/internal/partition"
	"skerry/storage/internal/reader"
	"skerry/storage/internal/segment"
	"skerry/storage/internal/writertest"
	"testing"
	"time"
)

func newTier(t testing.TB, disk vfs.FS) *Tier {
	w := writertest.Open(t, disk, writertest.Unreachable{})
	return New(w, reader.New(w.Dir, w, w.Damage))
}

// withHistory returns the tier of a store whose one log has so many sealed segments, all uploaded.
func withHistory(t testing.TB, segments int) *Tier {
	tier := newTier(t, memdisk.New(1))
	w := tier.writer
	writertest.Write(t, w, writertest.Create(t, w, segment.Config{SegmentBytes: 1}), segments+1, 10)
	writertest.OK(t, w.Checkpoint())
	tier.ConfirmUploads(func(segment.ID) int64 { return math.MaxInt64 }, nil)
	return tier
}

func TestASnapshotEncodesNoHistoryUnderTheLock(t *testing.T) {
	const segments = 100
	tier := withHistory(t, segments)
	if n := testing.AllocsPerRun(20, func() { tier.freeze(true) }); n >= segments {
		t.Errorf("%v allocations under the lock, for %d segments", n, segments)
	}
	snap, err := tier.Snapshot(t.Context())
	writertest.OK(t, err)
	defer snap.Release()
	if n := len(snap.Logs[0].Segments); n != segments+1 {
		t.Errorf("the snapshot has %d segments", n)
	}
}

func TestASnapshotLeavesOutWhatComesOnceTheLockIsReleased(t *testing.T) {
	tier := withHistory(t, 1)
	snap, frozen := tier.freeze(true)
	l := tier.writer.Logs.Get(snap.Logs[0].ID)
	tier.writer.Configure(l, segment.Config{})
	size := segment.TotalSize(l.Segments)
	writertest.Write(t, tier.writer, l, 3, 10)
	images := tier.imagesOf(frozen[0])
	if len(images) != 2 || images[0].Bytes[segment.DataStream]+images[1].Bytes[segment.DataStream] != size {
		t.Errorf("the log had %d bytes, and its images are %+v", size, images)
	}
}

func BenchmarkSnapshot(b *testing.B) {
	tier := withHistory(b, 2000)
	b.Run("under the lock", func(b *testing.B) {
		for b.Loop() {
			tier.freeze(true)
		}
	})
	b.Run("whole", func(b *testing.B) {
		for b.Loop() {
			snap, err := tier.Snapshot(b.Context())
			writertest.OK(b, err)
			snap.Release()
		}
	})
}

func TestAnUndatedRecordKeepsItsAgeInTheRemoteTier(t *testing.T) {
	now, tier := time.Date(2026, time.June, 1, 0, 0, 0, 0, time.UTC).UnixMilli(), newTier(t, memdisk.New(1))
	logFrom := func(base int64) *segment.Log {
		l := tier.scratchLog(1)
		l.Partition.Epochs = partition.Epochs{{}}
		l.AddSegment(l.NewSegment(base, 0))
		return l
	}
	rules := protocol.Rules{MaxMillisBefore: math.MaxInt64, MaxMillisAfter: math.MaxInt64}
	for _, order := range [][]int64{{5, now - 1000}, {now - 1000, 5}} {
		var chain []frozenSegment
		for _, timestamp := range order {
			batch, err := rules.Admit(protocol.NewBatch(timestamp, protocol.Record{Value: []byte("v")}), 9, now)
			writertest.OK(t, err)
			l := logFrom(0)
			l.Add(batch, now, 0)
			chain = append(chain, frozenSegment{state: l.Active()})
		}
		image := LogImage{Segments: []SegmentImage{tier.imageOf(chain)}, State: logFrom(1).AppendState(nil)}
		l, err := tier.decodeImage(image)
		writertest.OK(t, err)
		if age := l.Segments[0].Index.Age(clock.Exactly(now)); age != 0 {
			t.Errorf("a head and a continuation with the timestamps %v are %d ms old on arrival", order, age)
		}
	}
}
