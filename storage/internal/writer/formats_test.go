package writer

import (
	"skerry/internal/testkit/formattest"
	"skerry/internal/testkit/vfstest"
	"skerry/storage/internal/capture"
	"skerry/storage/internal/checkpoint"
	"skerry/storage/internal/entry"
	"skerry/storage/internal/identity"
	"skerry/storage/internal/journal"
	"skerry/storage/internal/segment"
	"testing"
)

// The server's tests read the fixtures. This one sees to it that they have each kind of entry to replay.
func TestTheFixturesHoldEveryKindOfEntry(t *testing.T) {
	held := map[entry.Kind]bool{}
	for _, f := range formattest.All(t) {
		for _, archive := range []string{formattest.Site, formattest.Restored} {
			disk := vfstest.OpenDisk(t, f.Unpack(t, archive), "syscall")
			id := must(identity.Read(disk))
			_, last, err := checkpoint.Open(disk, id.JournalSalt)
			ok(t, err)
			j := must(journal.Open(disk, id.Layout(), must(capture.DecodeStore(last.Store)).Journal, 0))
			ok(t, j.Replay(func(payload []byte) error {
				_, err := entry.Decode(payload, segment.Block(id.BlockBytes),
					func(e entry.Stored) { held[e.Kind] = true })
				return err
			}))
			ok(t, j.Close())
		}
	}
	for kind := entry.Append; kind < entry.KindsEnd; kind++ {
		if !held[kind] {
			formattest.Lacks(t, "a journal entry of kind %d", kind)
		}
	}
}
