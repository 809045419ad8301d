package storage

import (
	"errors"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"skerry/internal/base/disk/vfs"
	"skerry/internal/testkit/memdisk"
	"skerry/protocol"
	"skerry/storage/internal/fault"
	"skerry/storage/internal/reserve"
)

var ownState = LogConfig{Internal: true, Compact: true, MinDirtyRatio: 0.5}

// inFakeTime runs a test with a volume of which the journal and the reserve take 10.5 MiB.
func inFakeTime(t *testing.T, capacity int64, test func(*testing.T, *memdisk.Disk, Options)) {
	synctest.Test(t, func(t *testing.T) {
		disk := memdisk.New(1)
		disk.SetCapacity(capacity)
		test(t, disk, roomy(disk))
	})
}

func diskOf(s *Store) *memdisk.Disk { return s.options.FS.(*memdisk.Disk) }

// takeTheRest is a neighbour that fills the volume.
func takeTheRest(disk *memdisk.Disk) {
	total, free, _ := disk.Space()
	disk.SetCapacity(total - free)
}

func used(disk *memdisk.Disk) int64 {
	total, free, _ := disk.Space()
	return total - free
}

func sizedBatch(bytes int) protocol.Batch {
	return protocol.NewBatch(1000, protocol.Record{Key: []byte("k"), Value: make([]byte, bytes)})
}

// fill appends until the log is refused for want of space.
func fill(t *testing.T, l *Log, batchBytes int) (stored []protocol.Batch) {
	t.Helper()
	for {
		b := sizedBatch(batchBytes)
		at, err := l.Append(b, l.store.Clock().Now())
		if errors.Is(err, fault.ErrDiskFull) {
			return stored
		}
		ok(t, errors.Join(err, l.store.Wait(t.Context(), at.Seq)))
		stored = append(stored, b)
	}
}

func TestTheBrokersOwnRecordsGoOnForAsLongAsTheDiskIsFull(t *testing.T) {
	inFakeTime(t, 16<<20, func(t *testing.T, disk *memdisk.Disk, o Options) {
		s := open(t, o)
		l, offsets := create(t, s, LogConfig{}), create(t, s, ownState)
		stored := fill(t, l, 20_000)
		takeTheRest(disk)
		for range 4 * s.writer.Dir.Reserve.Size() / 20_000 {
			write(t, offsets, sizedBatch(20_000))
			time.Sleep(time.Second)
		}
		status := s.SpaceStatus()
		if !status.Full || status.ReserveSpent || status.ReserveBytes < status.ReserveSizeBytes/2 ||
			len(fill(t, l, 20_000)) > 0 {
			t.Errorf("the status is %+v", status)
		}
		wantLog(t, l, stored)

		ok(t, apply(s, func(c *Change) { c.Trim(l, l.Bounds().End) }))
		time.Sleep(5 * time.Second)
		if status := s.SpaceStatus(); status.Full || status.ReserveBytes != status.ReserveSizeBytes {
			t.Errorf("after a deletion, the status is %+v", status)
		}
		write(t, l, stored[:len(stored)/2]...)
	})
}

func TestItStartsOnAFullDiskWithItsReserveDeleted(t *testing.T) {
	inFakeTime(t, 16<<20, func(t *testing.T, disk *memdisk.Disk, o Options) {
		s := open(t, o)
		l := create(t, s, LogConfig{})
		stored := fill(t, l, 20_000)
		ok(t, s.writer.Checkpoint())
		ok(t, disk.Sync(reserve.LastFile, "."))
		o.FS = disk.Reboot()
		_ = s.Close()
		ok(t, vfs.RemoveIfPresent(o.FS, reserve.File))
		takeTheRest(o.FS.(*memdisk.Disk))

		s = open(t, o)
		wantLog(t, s.Log(l.ID()), stored)
		write(t, create(t, s, ownState), sizedBatch(100))
		ok(t, apply(s, func(c *Change) { c.Delete(s.Log(l.ID())) }))
		time.Sleep(5 * time.Second)
		write(t, create(t, s, LogConfig{}), stored[:len(stored)/4]...)
	})
}

// With no capacity, whatever the store frees is lost, as when root has overfilled the volume.
func TestAStarvedStoreCommitsToItsJournalAndResumes(t *testing.T) {
	inFakeTime(t, 32<<20, func(t *testing.T, disk *memdisk.Disk, o Options) {
		s := open(t, o)
		offsets, async := create(t, s, LogConfig{Internal: true}), create(t, s, LogConfig{Async: true})
		ok(t, s.writer.Dir.Reserve.Hold())
		disk.SetCapacity(0)
		var stored []protocol.Batch
		for range 200 {
			stored = append(stored, sizedBatch(300))
			write(t, offsets, stored[len(stored)-1])
			time.Sleep(time.Second)
		}
		stored = append(stored, fill(t, offsets, 3000)...)
		if !s.SpaceStatus().ReserveSpent || s.Err() != nil {
			t.Fatalf("the status is %+v, and the failure %v", s.SpaceStatus(), s.Err())
		}

		epoch := async.Bounds().Epoch
		s = crash(t, s)
		offsets, async = s.Log(offsets.ID()), s.Log(async.ID())
		offsets.Configure(LogConfig{Internal: true})
		async.Configure(LogConfig{Async: true})
		ok(t, errors.Join(s.FinishConfiguring(t.Context()), s.Err()))
		wantLog(t, offsets, stored)
		if len(fill(t, offsets, 100)) > 0 {
			t.Fatal("a record was taken before the run's first checkpoint")
		}

		diskOf(s).SetCapacity(32 << 20)
		time.Sleep(3 * time.Second)
		stored = append(stored, sizedBatch(300))
		write(t, offsets, stored[len(stored)-1])
		s = crash(t, s)
		wantLog(t, s.Log(offsets.ID()), stored)
		if got := s.Log(async.ID()).Bounds().Epoch; got != epoch+1 {
			t.Errorf("the async log has the epoch %d, after %d", got, epoch)
		}
	})
}

func TestADeletionFreesAStarvedStore(t *testing.T) {
	inFakeTime(t, 32<<20, func(t *testing.T, disk *memdisk.Disk, o Options) {
		s := open(t, o)
		l, offsets := create(t, s, LogConfig{}), create(t, s, LogConfig{Internal: true})
		fill(t, l, 100_000)
		ok(t, s.writer.Checkpoint())
		disk.SetCapacity(24 << 20)
		write(t, offsets, sizedBatch(100))
		time.Sleep(2 * checkpointInterval)
		if !s.SpaceStatus().ReserveSpent {
			t.Fatalf("the status is %+v", s.SpaceStatus())
		}
		ok(t, apply(s, func(c *Change) { c.Delete(l) }))
		time.Sleep(5 * time.Second)
		write(t, create(t, s, LogConfig{}), sizedBatch(100_000))
		if s = crash(t, s); s.Err() != nil || s.Log(l.ID()) != nil || s.Log(offsets.ID()).Bounds().End != 1 {
			t.Errorf("after a crash, the failure is %v and the log %v", s.Err(), s.Log(l.ID()))
		}
	})
}

func TestDropOldest(t *testing.T) {
	for name, budget := range map[string]int64{"volume": 0, "budget": 20 << 20} {
		t.Run(name, func(t *testing.T) {
			inFakeTime(t, 20<<20+10*budget, func(t *testing.T, disk *memdisk.Disk, o Options) {
				var mu sync.Mutex
				reported := map[LogID]int64{}
				o.DiskBudget, o.OnDrop = budget, func(d Dropped) {
					mu.Lock()
					defer mu.Unlock()
					if reported[d.Log] != d.From {
						t.Errorf("%+v follows offset %d", d, reported[d.Log])
					}
					reported[d.Log] = d.To
				}
				s := open(t, o)
				kept := create(t, s, LogConfig{})
				quiet := create(t, s, LogConfig{DropOldest: true})
				busy := create(t, s, LogConfig{DropOldest: true})
				precious := randomBatches(1, 50, 20_000)
				write(t, kept, precious...)
				write(t, quiet, sizedBatch(100))
				var stored []protocol.Batch
				for range 600 {
					time.Sleep(time.Millisecond)
					stored = append(stored, sizedBatch(50_000))
					write(t, busy, stored[len(stored)-1])
					if used(disk) > 20<<20+256<<10 {
						t.Fatalf("the directory takes %d bytes", used(disk))
					}
				}
				time.Sleep(5 * time.Second)
				mu.Lock()
				defer mu.Unlock()
				start, status := busy.Bounds().Start, s.SpaceStatus()
				if reported[busy.ID()] != start || reported[quiet.ID()] != 1 ||
					status.DroppedRecords != uint64(start+1) || status.Refusals > 0 || busy.Size() < 5<<20 {
					t.Errorf("the busy log has %d bytes from %d, with the reports %v and the status %+v",
						busy.Size(), start, reported, status)
				}
				s = crash(t, s)
				wantLog(t, s.Log(kept.ID()), precious)
				wantLog(t, s.Log(busy.ID()), stored[start:])
			})
		})
	}
}

func TestAnOpenTransactionIsNotDropped(t *testing.T) {
	inFakeTime(t, 16<<20, func(t *testing.T, _ *memdisk.Disk, o Options) {
		l := create(t, open(t, o), LogConfig{DropOldest: true})
		write(t, l, inTransaction(keyed("k", "v"), 1, 0, 0))
		fill(t, l, 50_000)
		if l.Bounds().Start != 0 {
			t.Fatalf("the bounds are %+v", l.Bounds())
		}
		ok(t, apply(l.store, func(c *Change) { c.Append(l, commitMarker(1, 0)) }))
		time.Sleep(3 * time.Second)
		write(t, l, sizedBatch(50_000))
	})
}

func TestTheBudgetHoldsAcrossARestartAndCanBeRaised(t *testing.T) {
	inFakeTime(t, 1<<30, func(t *testing.T, disk *memdisk.Disk, o Options) {
		o.DiskBudget = 16 << 20
		s := open(t, o)
		write(t, create(t, s, LogConfig{}), sizedBatch(500_000))
		s = reopen(t, s)
		time.Sleep(2 * time.Second)
		l := create(t, s, LogConfig{})
		fill(t, l, 20_000)
		ok(t, s.writer.Checkpoint())
		if off := used(disk) - o.DiskBudget; max(off, -off) > 128<<10 {
			t.Errorf("the directory is %d bytes off its budget", off)
		}
		o.DiskBudget *= 2
		s.Tune(o.Tuning)
		write(t, l, sizedBatch(500_000))
	})
}

func TestManyPartitionsLeaveLittleOfASmallVolumeUnused(t *testing.T) {
	const capacity = 48 << 20
	inFakeTime(t, capacity, func(t *testing.T, _ *memdisk.Disk, o Options) {
		s, random := open(t, o), rand.New(rand.NewPCG(1, 0))
		var logs []*Log
		for range 100 {
			logs = append(logs, create(t, s, LogConfig{}))
		}
		var stored int64
		for {
			b := sizedBatch(20_000)
			if _, err := logs[random.IntN(len(logs))].Append(b, 1000); err != nil {
				break
			}
			stored += int64(len(b))
		}
		if room := capacity - o.JournalBytes - s.writer.Dir.Reserve.Size(); stored < room*85/100 {
			t.Errorf("the first refusal came at %d of %d bytes", stored, room)
		}
	})
}
