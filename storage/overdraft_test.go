package storage

import (
	"testing"
	"time"

	"skerry/internal/testkit/memdisk"
)

// openEverywhere returns logs in each of which two transactions are open.
func openEverywhere(t *testing.T, s *Store, count int) (ids []LogID) {
	var change Change
	for range count {
		ids = append(ids, LogID(s.NewID()))
		change.Create(ids[len(ids)-1], LogConfig{})
	}
	must(s.Apply(&change))
	for _, id := range ids {
		for producer := range int64(2) {
			must(s.Log(id).Append(inTransaction(keyed("k", "v"), producer, 0, 0), 1000))
		}
	}
	ok(t, s.writer.Checkpoint())
	return ids
}

func commitEverywhere(s *Store, ids []LogID, producer int64) error {
	return apply(s, func(c *Change) {
		for _, id := range ids {
			c.Append(s.Log(id), commitMarker(producer, 0))
		}
	})
}

func wantStable(t *testing.T, s *Store, ids []LogID, offset int64) {
	t.Helper()
	for _, id := range ids {
		if bounds := s.Log(id).Bounds(); bounds.Stable != offset {
			t.Fatalf("log %x has the bounds %+v, and should be stable up to %d", id, bounds, offset)
		}
	}
}

func TestATransactionWiderThanTheMemoryEndsInOneCommit(t *testing.T) {
	inFakeTime(t, 1<<30, func(t *testing.T, _ *memdisk.Disk, o Options) {
		s := open(t, o)
		ids := openEverywhere(t, s, s.MaxMarkers())
		s.options.TailBytes = 256 << 10
		s = reopen(t, s)
		before := s.Durable()
		ok(t, commitEverywhere(s, ids, 0))
		if s.Durable() != before+1 || len(ids) < 3*s.writer.Dir.Pool.Pages() {
			t.Fatalf("%d markers took %d commits", len(ids), s.Durable()-before)
		}
		wantStable(t, s, ids, 1)
		ok(t, commitEverywhere(s, ids, 1))
		wantStable(t, s, ids, 4)

		write(t, s.Log(ids[0]), sizedBatch(100))
		time.Sleep(3 * time.Minute)
		if held := s.writer.Dir.Pool.Held(); held > 0 {
			t.Errorf("an idle store holds %d pages", held)
		}
		wantStable(t, crash(t, s), ids[1:], 4)
	})
}

func TestAPowerCutLeavesAllOrNoneOfAWideTransaction(t *testing.T) {
	s := open(t, roomy(memdisk.New(1)))
	ids := openEverywhere(t, s, 80)
	ok(t, s.Close())
	o := s.options
	o.TailBytes = 256 << 10
	for step, ended := 1, false; !ended; step += 7 {
		disk := diskOf(s).Reboot()
		o.FS = disk
		next := open(t, o)
		disk.CutPowerAt(disk.Steps() + step)
		ended = commitEverywhere(next, ids, 0) == nil
		next = crash(t, next)
		stable := next.Log(ids[0]).Bounds().Stable
		wantStable(t, next, ids, stable)
		if ended && stable != 1 {
			t.Fatal("an acknowledged commit is lost")
		}
		ok(t, next.Close())
	}
}

func TestASmallerBoxAdoptsAllLogsAndEndsTheirTransaction(t *testing.T) {
	o := roomy(memdisk.New(1))
	o.Remote = unreachable{}
	s := open(t, o)
	ids := openEverywhere(t, s, 300)
	snapshot := must(s.tier.Snapshot(t.Context()))
	defer snapshot.Release()

	o = tiny(memdisk.New(1))
	o.Remote, o.Origin.Boot = unreachable{}, must(SuccessorBoot(snapshot.Boot))
	spare := open(t, o)
	ok(t, spare.tier.Adopt(t.Context(), snapshot.Logs))
	ok(t, commitEverywhere(spare, ids, 0))
	wantStable(t, crash(t, spare), ids, 1)
}
