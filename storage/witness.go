package storage

import (
	"bytes"
	"encoding/binary"
	"fmt"

	"skerry/internal/base/disk/vfs"
	"skerry/storage/internal/journal"
)

// witnessFile names the first or the last checkpoint of the latest run. An older journal and older checkpoints
// agree with each other, so only a file outside of both can show that they were put back under newer segments.
const witnessFile = "last-run"

var errRolledBack = fmt.Errorf("%w, and the journal is as old: they are from an earlier copy", errOvertaken)

func (id identity) witness(boot, seq uint64) []byte {
	b := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64([]byte{1}, boot), seq)
	return binary.BigEndian.AppendUint32(b, extendChecksum(id.JournalSalt, b))
}

// writeWitness follows a durable checkpoint. The store works without the file, so a failure is only logged.
func (s *Store) writeWitness() {
	s.mu.Lock()
	witness := s.identity.witness(s.journal.Head().Boot, uint64(s.checkpointed))
	s.mu.Unlock()
	if err := vfs.Publish(s.fs, witnessFile, witness); err != nil {
		s.log.Debug("cannot write "+witnessFile, "error", err)
	}
}

// checkWitness fails if an earlier run got further than recovery has. A damaged file proves nothing.
func (s *Store) checkWitness(reached journal.State) error {
	stored, err := vfs.ReadFile(s.fs, witnessFile)
	if err != nil || len(stored) != len(s.identity.witness(0, 0)) {
		return nil //nolint:nilerr // An earlier release did not write the file.
	}
	boot, seq := binary.BigEndian.Uint64(stored[1:]), binary.BigEndian.Uint64(stored[9:])
	// A rebuild goes on from an earlier commit, but in a later boot.
	ahead := boot > reached.Boot || boot == reached.Boot && seq > reached.Seq
	if ahead && bytes.Equal(stored, s.identity.witness(boot, seq)) {
		return errRolledBack
	}
	return nil
}
