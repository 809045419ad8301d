package storage

import (
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"skerry/internal/testkit/memdisk"
	"skerry/storage/internal/writer"
)

func TestAPartitionWithOneSmallRecordTakesOneBlock(t *testing.T) {
	disk := memdisk.New(1)
	l := create(t, open(t, roomy(disk)), LogConfig{})
	write(t, l, sizedBatch(200))
	ok(t, l.store.writer.Checkpoint())
	if size := len(must(disk.ReadFile(l.log.Active().Name))); size != disk.BlockSize() {
		t.Errorf("its file has %d bytes", size)
	}
	sizes := map[int]bool{}
	for range 1000 {
		write(t, l, sizedBatch(1000))
		l.store.writer.Inspect(func(writer.Internals) { sizes[int(l.log.Active().Writes.Allocated)] = true })
	}
	if len(sizes) > 8 {
		t.Errorf("it has grown %d times on its way to a megabyte", len(sizes))
	}
}

// Each task that runs more often than retention would crash on a nil log, if it looked at all logs.
func TestAnIdleMinuteLooksAtNoIdleLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := roomy(memdisk.New(1))
		o.DiskBudget, o.RetentionInterval, o.ProducerExpiryInterval = 1<<30, time.Hour, time.Hour
		s := open(t, o)
		busy := create(t, s, LogConfig{})
		write(t, busy, sizedBatch(2*scrubBytes/10))
		time.Sleep(firstScrubPause + time.Second)
		removeNilLog := s.writer.AddNilLog()
		time.Sleep(2 * time.Minute)
		write(t, busy, sizedBatch(100))
		time.Sleep(3 * time.Minute)
		used := s.SpaceStatus().UsedBytes
		removeNilLog()
		in, written := internalsOf(s), locked(busy, func(l *writer.Log) Seq { return l.LastSeq })
		if in.Covered != written && in.Covered != in.Last || in.ResidentTails > 0 || used == 0 {
			t.Errorf("the checkpoint is at %d of %d, with %d tails in memory", in.Covered, in.Last, in.ResidentTails)
		}
	})
}

func TestTheRunningTotalOfSpaceAgreesWithTheLogs(t *testing.T) {
	s, random := open(t, eager(memdisk.New(1))), rand.New(rand.NewPCG(1, 1))
	var logs []*Log
	for step := range 400 {
		if len(logs) < 4 {
			logs = append(logs,
				create(t, s, LogConfig{SegmentBytes: 20_000, Compact: step%2 == 0, Internal: step%4 == 0}))
		}
		switch l := logs[random.IntN(len(logs))]; random.IntN(30) {
		case 0:
			ok(t, apply(s, func(c *Change) { c.Delete(logs[0]) }))
			logs = logs[1:]
		case 1:
			ok(t, apply(s, func(c *Change) { c.Trim(l, l.Bounds().End) }))
		case 2, 3:
			ok(t, s.writer.Checkpoint())
		default:
			write(t, l, keyed("key", string(make([]byte, random.IntN(9000)))))
		}
		var got, want int64
		s.writer.Inspect(func(in writer.Internals) {
			got = in.LogBytes
			s.writer.Logs.Each(func(l *writer.Log) {
				want += s.writer.Dir.BlockBytes()
				for _, seg := range l.Segments {
					want += seg.Footprint()
				}
			})
		})
		if got != want {
			t.Fatalf("at step %d the total is %d, and the logs take %d", step, got, want)
		}
	}
}
