package identity

import (
	"bytes"
	"encoding/binary"
	"skerry/internal/base/disk/vfs"
	"skerry/storage/internal/journal"
	"skerry/storage/internal/segment"
)

// progressFile names the first or the last checkpoint of the latest start. An older journal and older checkpoints
// agree with each other, so only a file outside of both can show that they were put back under newer segments.
const progressFile = "last-run"

func (id Identity) progress(boot, seq uint64) []byte {
	b := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64([]byte{1}, boot), seq)
	return binary.BigEndian.AppendUint32(b, segment.Checksum(id.JournalSalt, b))
}

// NoteProgress records the boot and the commit of a durable checkpoint.
func (id Identity) NoteProgress(disk vfs.FS, boot, seq uint64) error {
	return vfs.Publish(disk, progressFile, id.progress(boot, seq))
}

// RolledBack reports whether an earlier start got further than recovery has. A damaged file proves nothing, and
// format 1 has no such file.
func (id Identity) RolledBack(disk vfs.FS, reached journal.State) bool {
	stored, err := vfs.ReadFile(disk, progressFile)
	if err != nil || len(stored) != len(id.progress(0, 0)) {
		return false
	}
	boot, seq := binary.BigEndian.Uint64(stored[1:]), binary.BigEndian.Uint64(stored[9:])
	// A rebuild goes on from an earlier commit, but in a later boot.
	ahead := boot > reached.Boot || boot == reached.Boot && seq > reached.Seq
	return ahead && bytes.Equal(stored, id.progress(boot, seq))
}
