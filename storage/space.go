package storage

import (
	"errors"
	"sync"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/vfs"
	"skerry/protocol"
)

const (
	reserveFile = "reserve"
	// A segment's file doubles between these steps, so that thousands of quiet
	// partitions take little space and a busy one allocates seldom.
	minAllocation = 64 << 10
	maxAllocation = 64 << 20
)

var errDiskFull = protocol.Errorf(kerr.KafkaStorageError, "the broker's disk is full")

func isDiskFull(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

// refusal logs why a request cannot be served, and returns what its client may see.
func (s *Store) refusal(err error) error {
	if err == nil {
		return nil
	}
	if errors.As(err, new(remoteError)) {
		return s.remoteRefusal(err)
	}
	if now := time.Now(); now.Sub(s.changes.lastRefusal) > 10*time.Second {
		s.changes.lastRefusal = now
		s.log.Warn("refusing requests that need the disk", "error", err)
	}
	if isDiskFull(err) {
		return errDiskFull
	}
	return protocol.Errorf(kerr.KafkaStorageError, "the broker cannot use the partition's files; its log says why")
}

// allocate makes the segment's file long enough for end bytes, so that writing
// them cannot find the disk full. It releases the lock meanwhile.
func (s *Store) allocate(seg *segment, end int64) error {
	least := s.ceil(end)
	if seg.size() >= end {
		// These bytes are acknowledged, and the reserve may have to last for many such segments.
		return s.extend(seg, least, least, true)
	}
	size := max(least, s.ceil(min(end+min(max(end, minAllocation), maxAllocation), seg.maxBytes())))
	return s.extend(seg, least, size, seg.log.config.Internal)
}

// allocateFor is allocate for a demand. A transaction must be able to end on a
// full disk, so each of its markers may take the little it needs from the reserve.
func (s *Store) allocateFor(d *demand, end int64) error {
	err := s.allocate(d.segment, end)
	if d.marker && isDiskFull(err) {
		return s.extend(d.segment, s.ceil(end), s.ceil(end), true)
	}
	return err
}

// extend gives the segment's file size bytes, or else the least that will do.
func (s *Store) extend(seg *segment, least, size int64, privileged bool) error {
	isNew := seg.allocated == 0
	err := s.unlocked(func() error {
		return s.reserve.guard(privileged, func() error {
			if isNew {
				if err := s.fs.Mkdir(seg.log.id.dir()); err != nil {
					return err
				}
			}
			file, err := s.files.Open(seg.name, writeDirect|vfs.Create)
			if err != nil {
				return err
			}
			defer file.Release()
			if err = file.Allocate(size); isDiskFull(err) {
				size = least
				err = file.Allocate(size)
			}
			return err
		})
	})
	if err == nil {
		seg.allocated = size
	}
	return err
}

// reserve is a file that holds space for what must go on when the disk is full:
// checkpoints, offset commits and the deletions that end the shortage.
type reserve struct {
	fs   vfs.FS
	size int64

	mu   sync.Mutex
	held bool
}

// guard runs a function that allocates disk space. A privileged one may have the
// reserve, and any other runs only while the reserve is whole. It does I/O.
func (r *reserve) guard(privileged bool, allocate func() error) error {
	if !privileged {
		if err := r.hold(); err != nil {
			return err
		}
		return allocate()
	}
	if err := allocate(); !isDiskFull(err) {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.held = false
	if err := vfs.RemoveIfPresent(r.fs, reserveFile); err != nil {
		return err
	}
	// Freed blocks become usable once the filesystem has committed their release.
	if err := r.fs.Sync("."); err != nil {
		return err
	}
	return allocate()
}

func (r *reserve) hold() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.held {
		return nil
	}
	file, err := r.fs.Open(reserveFile, vfs.Write|vfs.Create)
	if err != nil {
		return err
	}
	if err := errors.Join(file.Allocate(r.size), file.Close()); err != nil {
		return errors.Join(err, r.fs.Remove(reserveFile))
	}
	r.held = true
	return nil
}
