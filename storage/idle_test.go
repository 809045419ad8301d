package storage

import (
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"skerry/internal/testkit/memdisk"
)

func TestAPartitionWithOneSmallRecordTakesOneBlock(t *testing.T) {
	disk := memdisk.New(1)
	l := create(t, open(t, roomy(disk)), LogConfig{})
	write(t, l, sizedBatch(200))
	ok(t, l.store.checkpointNow())
	if size := len(must(disk.ReadFile(l.log.Active().Name))); size != disk.BlockSize() {
		t.Errorf("its file has %d bytes", size)
	}
	sizes := map[int]bool{}
	for range 1000 {
		write(t, l, sizedBatch(1000))
		l.store.mu.Lock()
		sizes[int(l.log.Active().allocated)] = true
		l.store.mu.Unlock()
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
		s.mu.Lock()
		s.logs[-1] = nil
		s.mu.Unlock()
		time.Sleep(2 * time.Minute)
		write(t, busy, sizedBatch(100))
		time.Sleep(3 * time.Minute)
		used := s.SpaceStatus().UsedBytes
		s.mu.Lock()
		defer s.mu.Unlock()
		if delete(s.logs, -1); s.checkpointed != busy.lastSeq && s.checkpointed != s.lastSeq() || len(s.tails) > 0 || used == 0 {
			t.Errorf("the checkpoint is at %d of %d, with %d tails in memory", s.checkpointed, s.lastSeq(), len(s.tails))
		}
	})
}

func TestTheRunningTotalOfSpaceAgreesWithTheLogs(t *testing.T) {
	s, random := open(t, eager(memdisk.New(1))), rand.New(rand.NewPCG(1, 1))
	var logs []*Log
	for step := range 400 {
		if len(logs) < 4 {
			logs = append(logs, create(t, s, LogConfig{SegmentBytes: 20_000, Compact: step%2 == 0, Internal: step%4 == 0}))
		}
		switch l := logs[random.IntN(len(logs))]; random.IntN(30) {
		case 0:
			ok(t, apply(s, func(c *Change) { c.Delete(logs[0]) }))
			logs = logs[1:]
		case 1:
			ok(t, apply(s, func(c *Change) { c.Trim(l, l.Bounds().End) }))
		case 2, 3:
			ok(t, s.checkpointNow())
		default:
			write(t, l, keyed("key", string(make([]byte, random.IntN(9000)))))
		}
		s.mu.Lock()
		got, want := s.space.logs.bytes(), int64(len(s.logs))*s.writer.Dir.BlockBytes()
		for _, l := range s.logs {
			for _, seg := range l.log.Segments {
				want += seg.Footprint()
			}
		}
		s.mu.Unlock()
		if got != want {
			t.Fatalf("at step %d the total is %d, and the logs take %d", step, got, want)
		}
	}
}

func TestTheScrubGoesRoundAllLocalSegments(t *testing.T) {
	s := open(t, roomy(memdisk.New(1)))
	for _, batches := range []int{3, 0, 1, 2} {
		for l := create(t, s, LogConfig{SegmentBytes: 1500}); batches > 0; batches-- {
			write(t, l, sizedBatch(1000))
		}
	}
	var plan scrubPlan
	visits := map[scrubPlace]int{}
	for range 12 {
		ok(t, s.scrubStep(t.Context(), &plan))
		visits[s.damage.scrubbed]++
	}
	for place, n := range visits {
		if n != 2 || plan.steps != 6 {
			t.Errorf("two passes of %d steps came to %+v %d times", plan.steps, place, n)
		}
	}
}

func TestANearlyFullStoreRestsWhileNothingChanges(t *testing.T) {
	inFakeTime(t, 32<<20, func(t *testing.T, disk *memdisk.Disk, o Options) {
		s := open(t, o)
		ok(t, apply(s, func(c *Change) {
			for range 5000 {
				c.Create(LogID(s.NewID()), LogConfig{})
			}
		}))
		ok(t, s.checkpointNow())
		disk.SetCapacity(used(disk) + 1<<20)
		searches := map[uint64]bool{}
		for range 30 {
			time.Sleep(tickInterval)
			s.mu.Lock()
			searches[s.space.reclaimed.round] = true
			s.mu.Unlock()
		}
		if len(searches) < 3 || len(searches) > 6 {
			t.Errorf("in 30 rounds, it looked for space %d times", len(searches))
		}
	})
}
