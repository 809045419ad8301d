package storage

import (
	"errors"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"skerry/internal/testkit/memdisk"
	"skerry/storage/internal/segment"
	"skerry/storage/internal/wake"
)

func keyFileBytes(disk *memdisk.Disk) (size int) {
	for _, name := range disk.Files() {
		if strings.HasPrefix(name, keysDir+"/") {
			size += len(must(disk.ReadFile(name)))
		}
	}
	return size
}

// Each segment keeps most of its records, so that its next generation takes nearly all of the room.
func TestAPowerCutAtEveryCallOfCompactionOnAFullDisk(t *testing.T) {
	inFakeTime(t, 32<<20, func(t *testing.T, base *memdisk.Disk, o Options) {
		o.JournalBytes, o.TailBytes = 1<<20, 1<<20
		s := open(t, o)
		l, want := create(t, s, LogConfig{SegmentBytes: 380_000}), map[string]string{}
		write(t, l, keyed("gone", "1"))
		for first := 0; first < 300; first += 150 {
			put(t, l, first, first+30, 2000, want)
			for key := first; key < first+150; key += 30 {
				put(t, l, key, key+30, 2000, want)
			}
		}
		write(t, l, keyed("gone", ""))
		ok(t, sealDurably(l))
		ok(t, errors.Join(s.writer.Dir.Reserve.Hold(), s.writer.Checkpoint(), s.Close()))
		base.SetCapacity(used(base) + 330_000 - s.writer.Limits.ReserveBytes/2)
		start := func(disk *memdisk.Disk) *Log {
			o.FS = disk
			return must(Open(o)).Log(l.ID())
		}
		for step, finished := 1, false; !finished; step++ {
			disk := base.Reboot()
			l := start(disk)
			disk.CutPowerAt(step)
			l.Configure(table)
			time.Sleep(20 * time.Second)
			finished, disk = powered(disk), disk.Reboot()
			_ = l.store.Close()

			l = start(disk)
			wantValues(t, l, want)
			l.Configure(table)
			time.Sleep(20 * time.Second)
			records := wantValues(t, l, want)
			ok(t, l.store.Close())
			if files := segmentFiles(disk); records > len(want)+1 || files != len(l.log.Segments)-1 {
				t.Fatalf("cut at step %d: %d records for %d keys, in %d files", step, records, len(want), files)
			}
			if finished {
				t.Logf("%d power cuts", step)
			}
		}
	})
}

func TestSortedKeysGiveTheirRoomBackInTheMiddleOfARound(t *testing.T) {
	inFakeTime(t, 32<<20, func(t *testing.T, disk *memdisk.Disk, o Options) {
		o.CleanerInterval = time.Hour
		s := open(t, o)
		config := LogConfig{SegmentBytes: 8000}
		l, want := create(t, s, config), map[string]string{}
		for _, i := range rand.New(rand.NewPCG(1, 1)).Perm(160) {
			put(t, l, i/2*250, i/2*250+250, 8, want)
		}
		stall, stalled := make(chan struct{}), wake.New()
		disk.Intercept(func(c memdisk.Call) (fault memdisk.Fault) {
			if c.Kind == memdisk.Create && strings.HasSuffix(c.Name, ".1"+segment.DataSuffix) {
				fault.Stall = stall
				stalled.Send()
			}
			return fault
		})
		config.Compact = true
		l.Configure(config)
		done := make(chan error)
		go func() { done <- compactFully(l, 1000) }()
		<-stalled
		s.cleaner.CompactSoon() // The worker fits the workspace to the log, and leaves the round alone.
		synctest.Wait()
		borrowed := keyFileBytes(disk)
		takeTheRest(disk)
		time.Sleep(5 * time.Second)
		if left := keyFileBytes(disk); borrowed == 0 || left > 0 {
			t.Errorf("the sorted keys have %d of their %d bytes", left, borrowed)
		}
		close(stall)
		if err := <-done; err == nil {
			t.Error("the round ended without its keys")
		}
		wantValues(t, l, want)

		disk.SetCapacity(32 << 20)
		time.Sleep(5 * time.Second)
		ok(t, compactFully(l, 1000))
		if records := wantValues(t, l, want); records != len(want) || keyFileBytes(disk) > 0 {
			t.Errorf("%d records are left of %d keys, and %d bytes of sorted keys",
				records, len(want), keyFileBytes(disk))
		}
	})
}
