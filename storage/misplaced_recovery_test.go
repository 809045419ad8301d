package storage

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"skerry/internal/base/disk/vfs"
	"skerry/internal/testkit/memdisk"
	"skerry/protocol"
	"skerry/storage/internal/checkpoint"
	"skerry/storage/internal/identity"
	"skerry/storage/internal/journal"
)

// crashedBox returns the disk of a store that lost power while its records were only in the journal.
func crashedBox(t *testing.T, batches []protocol.Batch) (*memdisk.Disk, LogID) {
	t.Helper()
	disk := memdisk.New(1)
	s := open(t, roomy(disk))
	l := create(t, s, LogConfig{})
	write(t, l, batches...)
	defer s.Close()
	return disk.Reboot(), l.ID()
}

func TestAnotherBoxsJournalIsReportedAsALoss(t *testing.T) {
	ours, _ := crashedBox(t, alike("ours", 10))
	theirs, _ := crashedBox(t, alike("them", 10))
	name := journal.Names()[0]
	ok(t, ours.WriteFile(name, must(theirs.ReadFile(name))))
	ledger := open(t, roomy(ours)).Ledger()
	if ledger.Losses != 1 || !strings.Contains(ledger.Incidents[0].What, "another directory's") {
		t.Errorf("the ledger has %+v", ledger)
	}
}

func TestAnotherBoxsIdentityIsRefused(t *testing.T) {
	for _, name := range []string{identity.File, identity.File + ".copy"} {
		batches := alike("ours", 10)
		ours, id := crashedBox(t, batches)
		theirs, _ := crashedBox(t, nil)
		ok(t, ours.WriteFile(name, must(theirs.ReadFile(name))))
		wantRefusal(t, ours, "different data directories")
		ok(t, ours.Remove(name))
		wantLog(t, open(t, roomy(ours)).Log(id), batches)
	}
}

func TestAnotherBoxsCheckpointIsNotAdopted(t *testing.T) {
	batches := alike("ours", 10)
	ours, id := crashedBox(t, batches)
	theirs, _ := crashedBox(t, nil)
	names := must(ours.List(checkpoint.Dir))
	first, second := checkpoint.Dir+"/"+names[len(names)-2], checkpoint.Dir+"/"+names[len(names)-1]
	sound := must(ours.ReadFile(first))
	for _, name := range []string{first, second} {
		ok(t, ours.WriteFile(name, must(theirs.ReadFile(name))))
	}
	wantRefusal(t, ours, "another data directory")
	ok(t, ours.WriteFile(first, sound))
	s := open(t, roomy(ours))
	wantLog(t, s.Log(id), batches)
	if s.Ledger().Repairs != 1 {
		t.Errorf("the ledger has %+v", s.Ledger())
	}
}

func TestARebuildKeepsTheBatchesBeforeAChangedOffset(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := memdisk.New(1)
		s := open(t, tiny(disk))
		l, batches := create(t, s, LogConfig{}), alike("ours", 1000)
		write(t, l, batches...)
		ok(t, s.Close())
		flip(t, disk, l.log.Active().Name, len(join(batches[:30]))+5)
		for _, name := range must(disk.List(checkpoint.Dir)) {
			ok(t, disk.Remove(checkpoint.Dir+"/"+name))
		}
		wantSurvivors(t, open(t, tiny(disk)).Log(l.ID()), slices.Delete(batches, 30, 31))
	})
}

// The journal has gone round since the backup, so its old head is in the middle of a record.
func TestCheckpointsFromAnOldBackupAreNotBelieved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := memdisk.New(1)
		s := open(t, tiny(disk))
		id := create(t, s, LogConfig{}).ID()
		ok(t, s.Close())
		restore := backUpCheckpoints(t, disk)
		s = open(t, tiny(disk))
		batches := alike("ours", 1200)
		for i := 0; i < len(batches); i += 6 {
			write(t, s.Log(id), batches[i:i+6]...)
		}
		ok(t, s.Close())
		restore(disk)
		wantSurvivors(t, open(t, tiny(disk)).Log(id), batches)
	})
}

func TestAnOldJournalWithItsCheckpointsIsNotBelieved(t *testing.T) {
	for _, clean := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			disk := memdisk.New(1)
			s := open(t, tiny(disk))
			id := create(t, s, LogConfig{}).ID()
			ok(t, s.Close())
			restore, oldJournal := backUpCheckpoints(t, disk), map[string][]byte{}
			for _, name := range journal.Names() {
				oldJournal[name] = must(disk.ReadFile(name))
			}
			s = open(t, tiny(disk))
			batches := alike("ours", 10)
			write(t, s.Log(id), batches...)
			ok(t, s.writer.Checkpoint())
			if clean {
				ok(t, s.Close())
			}
			synctest.Wait()
			disk = disk.Reboot()
			_ = s.Close()
			restore(disk)
			for name, data := range oldJournal {
				ok(t, disk.WriteFile(name, data))
			}
			s = open(t, tiny(disk))
			wantSurvivors(t, s.Log(id), batches)
			if s.Ledger().Losses == 0 {
				t.Error("the ledger says nothing")
			}
		})
	}
}

// The journal has gone round, and ends at or just past the old head. So its records are in order from there.
func TestAnOldCheckpointOfTheSameRunIsNotBelieved(t *testing.T) {
	t.Run("at the head", func(t *testing.T) { lapOldCheckpoint(t, 10) })
	t.Run("across the head", func(t *testing.T) { lapOldCheckpoint(t, 7000) })
}

// lapOldCheckpoint goes round twice, and begins its last record one block before the old head.
func lapOldCheckpoint(t *testing.T, lastBytes int) {
	synctest.Test(t, func(t *testing.T) {
		disk := memdisk.New(1)
		s := open(t, tiny(disk))
		l := create(t, s, LogConfig{})
		ok(t, s.writer.Checkpoint())
		synctest.Wait()
		restore := backUpCheckpoints(t, disk)
		ring, old := s.writer.Identity.JournalBytes, internalsOf(s).JournalOffset
		var batches []protocol.Batch
		add := func(bytes int) {
			batches = append(batches, sizedBatch(bytes))
			write(t, l, batches[len(batches)-1])
			synctest.Wait()
		}
		for internalsOf(s).JournalOffset < old+2*ring-s.writer.Dir.BlockBytes() {
			add(10)
		}
		add(lastBytes)
		disk = disk.Reboot()
		_ = s.Close()
		restore(disk)
		wantSurvivors(t, open(t, tiny(disk)).Log(l.ID()), batches)
	})
}

// backUpCheckpoints returns a function that puts the present checkpoints in the place of a disk's.
func backUpCheckpoints(t *testing.T, from *memdisk.Disk) (restore func(*memdisk.Disk)) {
	old := map[string][]byte{}
	for _, name := range must(from.List(checkpoint.Dir)) {
		old[name] = must(from.ReadFile(checkpoint.Dir + "/" + name))
	}
	return func(disk *memdisk.Disk) {
		for _, name := range must(disk.List(checkpoint.Dir)) {
			ok(t, disk.Remove(checkpoint.Dir+"/"+name))
		}
		for name, data := range old {
			ok(t, must(disk.Open(checkpoint.Dir+"/"+name, vfs.Write|vfs.Create)).Close())
			ok(t, disk.WriteFile(checkpoint.Dir+"/"+name, data))
		}
	}
}
