package storage

import (
	"testing"

	"skerry/internal/testkit/formattest"
	"skerry/internal/testkit/vfstest"
	"skerry/storage/internal/checkpoint"
	"skerry/storage/internal/journal"
)

// The server's tests read the fixtures. This one sees to it that they have each kind of entry to replay.
func TestTheFixturesHoldEveryKindOfEntry(t *testing.T) {
	held := map[entryKind]bool{}
	for _, f := range formattest.All(t) {
		for _, archive := range []string{formattest.Site, formattest.Restored} {
			disk := vfstest.OpenDisk(t, f.Unpack(t, archive), "syscall")
			id := must(readIdentities(disk))
			_, last, err := checkpoint.Open(disk, id.JournalSalt)
			ok(t, err)
			j := must(journal.Open(disk, id.layout(), must(decodeStoreState(last.Store)).journal, 0))
			r := replayer{store: &Store{limits: limitsFor(id.JournalBytes, id.BlockBytes)}}
			ok(t, j.Replay(func(payload []byte) error {
				_, err := r.decode(payload)
				for _, step := range r.steps {
					held[step.entry.kind] = true
				}
				return err
			}))
			ok(t, j.Close())
		}
	}
	for kind := entryAppend; kind < entryKindsEnd; kind++ {
		if !held[kind] {
			formattest.Lacks(t, "a journal entry of kind %d", kind)
		}
	}
}
