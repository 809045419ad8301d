package storage

import (
	"errors"
	"maps"
	"slices"

	"skerry/internal/base/disk/vfs"
	"skerry/storage/internal/reserve"
)

// The reserve is of no use when a neighbour takes each block that it gives up, or has gone
// past the share of the volume that only root may use. The store is then starved. Its own
// records go on into the journal and wait in memory, and checkpoints are tried until one fits.

// fed notes how the flusher's last attempt went, and returns its error unless that may be tried again.
func (s *Store) fed(err error) error {
	sp := &s.space
	starved := errors.Is(err, reserve.ErrSpent)
	switch {
	case starved && !sp.starved:
		s.log.Error("the disk is full and the reserve is spent; nothing is lost, and checkpoints wait for room", "error", err)
	case err == nil && sp.starved:
		s.log.Info("checkpoints have room again")
		sp.unborn = false
		sp.wake.send()
	}
	if sp.starved = starved; starved {
		return nil
	}
	return err
}

// raiseOwedEpochs does for async logs what Configure could not, on a store that was unborn. It may release the lock.
func (s *Store) raiseOwedEpochs() error {
	if !s.owesEpochs || s.space.unborn {
		return nil
	}
	for _, l := range slices.Collect(maps.Values(s.logs)) {
		if l.owesEpoch {
			if err := s.admitOne(demand{log: l, optional: true}); err != nil {
				return err
			}
		}
	}
	s.owesEpochs = false
	s.commitWithin(0)
	return nil
}

// removeEarly lets deletions free space on a starved store, which has no checkpoint to cover them.
// Their journal entries do, for segments that no replay would read. The graves stay. It does I/O.
func (s *Store) removeEarly() error {
	var names []string
	s.mu.Lock()
	for _, g := range s.graves {
		for _, seg := range g.segments {
			if s.space.starved && s.failure == nil && g.made <= s.Durable() && seg.gone() && !seg.removed && seg.lastRun <= s.checkpointed {
				seg.removed, names = true, append(names, seg.name)
			}
		}
	}
	s.mu.Unlock()
	if len(names) == 0 {
		return nil
	}
	var failures error
	for _, name := range names {
		failures = errors.Join(failures, vfs.RemoveIfPresent(s.fs, name))
	}
	s.files.CloseIf(func(name string) bool { return slices.Contains(names, name) })
	return errors.Join(failures, s.fs.Sync(logsDir))
}
