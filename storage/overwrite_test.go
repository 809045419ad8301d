package storage

import (
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"skerry/internal/testkit/memdisk"
	"skerry/storage/internal/segment"
)

// refuseOverwrites has calls of some kinds find the disk full while full says so, as copy-on-write makes them.
func refuseOverwrites(disk *memdisk.Disk, full func() bool) {
	disk.Intercept(func(c memdisk.Call) (f memdisk.Fault) {
		overwrites := c.Kind == memdisk.Write || c.Kind == memdisk.WriteDurable || c.Kind == memdisk.Truncate
		inPlace := strings.HasSuffix(c.Name, segment.DataSuffix) || strings.HasPrefix(c.Name, "journal/")
		if overwrites && inPlace && full() {
			f.Err = syscall.ENOSPC
		}
		return f
	})
}

func TestAnOverwriteThatFindsTheDiskFullDrawsOnTheReserve(t *testing.T) {
	inFakeTime(t, 64<<20, func(t *testing.T, disk *memdisk.Disk, o Options) {
		s := open(t, o)
		l, batches := create(t, s, LogConfig{SegmentBytes: 1 << 20}), randomBatches(1, 40, 300_000)
		ok(t, s.writer.Dir.Reserve.Hold())
		refuseOverwrites(disk, func() bool { return s.writer.Dir.Reserve.Lacking() == 0 })
		for _, b := range batches {
			write(t, l, b)
			ok(t, s.writer.Dir.Reserve.Hold())
			time.Sleep(300 * time.Millisecond)
		}
		ok(t, s.writer.Checkpoint())
		wantLog(t, crash(t, s).Log(l.ID()), batches)
	})
}

func TestARecoveryThatCannotOverwriteResumesWithRoom(t *testing.T) {
	inFakeTime(t, 64<<20, func(t *testing.T, disk *memdisk.Disk, o Options) {
		s := open(t, o)
		l, batches := create(t, s, LogConfig{}), randomBatches(1, 100, 10_000)
		write(t, l, batches...)
		disk = disk.Reboot()
		_ = s.Close()
		var room atomic.Bool
		refuseOverwrites(disk, func() bool { return !room.Load() })
		o.FS, o.TailBytes = disk, 256<<10 // less than the journal holds
		s = open(t, o)
		wantLog(t, s.Log(l.ID()), batches)
		room.Store(true)
		time.Sleep(3 * time.Second)
		write(t, s.Log(l.ID()), sizedBatch(100))
	})
}

func TestAStoreThatAFullDiskLeftReadOnlyAsksForARestartOnceThereIsRoom(t *testing.T) {
	inFakeTime(t, 16<<20, func(t *testing.T, disk *memdisk.Disk, o Options) {
		ok(t, open(t, o).Close())
		takeTheRest(disk)
		disk.Intercept(func(c memdisk.Call) (f memdisk.Fault) {
			if c.Kind == memdisk.Sync {
				f.Err = syscall.ENOSPC
			}
			return f
		})
		s := open(t, o)
		select {
		case <-s.Failed():
			t.Fatal("the store asks for a restart on a disk that is still full")
		case <-time.After(time.Minute):
		}
		disk.SetCapacity(64 << 20)
		select {
		case <-s.Failed():
		case <-time.After(time.Minute):
			t.Fatalf("the store stays as it is, with %v", s.Err())
		}
	})
}
