package storage

import (
	"context"
	"fmt"
	"time"

	"skerry/internal/base/disk/vfs"
)

// On a copy-on-write filesystem, a write to allocated space can find the disk full: after a snapshot, or
// in a file that an earlier release made. Unlike a sync, such a write may be repeated, since all of its
// bytes are still in memory and are written again.

// writeAgain repeats the writes of a commit that has found the disk full, with room from the reserve. It does I/O.
func (c *commit) writeAgain() {
	s := c.store
	err := s.reserve.Guard(true, func() error {
		ops := make([]*vfs.Op, len(c.ops))
		for i, op := range c.ops {
			ops[i] = new(*op) // Do replaces its Done
		}
		return vfs.Do(s.fs, ops...)
	})
	if err != nil {
		s.fail(fmt.Errorf("commit: %w", err))
	}
	c.written(nil)
}

// failOnceThereIsRoom is for a store that serves only reads because a full disk
// refused its recovery. Failed then has the process restart, into another recovery.
func (s *Store) failOnceThereIsRoom(ctx context.Context) {
	_, before, _ := s.fs.Space() // an error counts as no room
	for ticks := time.NewTicker(tickInterval); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks.C:
		}
		if _, free, err := s.fs.Space(); err == nil && free >= before+resumeBytes {
			s.log.Warn("the disk has room again, so the broker stops, to take writes after its restart")
			close(s.failed)
			return
		}
	}
}
