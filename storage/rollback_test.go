package storage

import (
	"testing"
	"testing/synctest"

	"skerry/internal/testkit/memdisk"
	"skerry/storage/internal/journal"
)

// A power cut or a full disk can keep the run that rebuilds the logs from replacing the progress file.
func TestARollbackIsReportedOnce(t *testing.T) {
	const progressFile = "last-run"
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
		for _, batch := range alike("ours", 10) {
			write(t, s.Log(id), batch)
		}
		ok(t, s.Close())
		progress := must(disk.ReadFile(progressFile))
		restore(disk)
		for name, data := range oldJournal {
			ok(t, disk.WriteFile(name, data))
		}
		s = open(t, tiny(disk))
		rebuiltIn := s.Ledger().SalvagedBoot
		if rebuiltIn == 0 {
			t.Fatal("the rollback was not noticed")
		}
		ok(t, s.Close())
		ok(t, disk.WriteFile(progressFile, progress))
		if open(t, tiny(disk)).Ledger().SalvagedBoot != rebuiltIn {
			t.Error("the logs were rebuilt again")
		}
	})
}
