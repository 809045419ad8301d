package storage

import (
	"errors"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/vfs"
	"skerry/protocol"
)

const (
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

// allocate makes the segment's file long enough for bytes that have been
// acknowledged. The reserve may have to last for many such. It releases the lock meanwhile.
func (s *Store) allocate(seg *segment, end int64) error {
	return s.extend(seg, s.ceil(end), s.ceil(end), true)
}

// allocateFor makes room for a demand's bytes, so that writing them cannot
// find the disk full, or notes that it is short. It releases the lock meanwhile.
func (s *Store) allocateFor(d *demand, end int64) error {
	sp, seg, least := &s.space, d.segment, s.ceil(end)
	// Where room is scarce, what all logs take ahead stays a small share of it.
	step := min(max(end, minAllocation), maxAllocation, sp.room()/int64(4*len(s.logs)))
	size := max(least, s.ceil(min(end+step, seg.maxBytes())))
	// The broker's own records go on, and a transaction must be able to end.
	privileged := d.marker || seg.log.config.Internal

	err := error(syscall.EDQUOT)
	if privileged || least-max(seg.fileBytes, s.ceil(seg.size())) <= max(sp.unspent, 0) {
		err = s.extend(seg, least, size, privileged)
	}
	switch {
	case !isDiskFull(err):
		if !privileged {
			sp.shortSince = time.Time{}
		}
		return err
	case privileged && !seg.spanTo(end).hasRun():
		d.unallocated = true // the journal has room, and a checkpoint will ask again
	case privileged:
		return err
	default:
		d.short = true
	}
	return nil
}

// extend gives the segment's file size bytes, or else the least that will do.
func (s *Store) extend(seg *segment, least, size int64, privileged bool) error {
	sp, isNew := &s.space, seg.allocated == 0
	// The space is booked first, so that others do not count on it meanwhile.
	before := seg.fileBytes
	s.book(seg, max(before, size))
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
	if err != nil {
		s.book(seg, before)
		return err
	}
	seg.allocated = size
	if s.book(seg, max(before, size)); sp.room()+sp.leaving < sp.headroom && !sp.hopeless {
		sp.wake.send()
	}
	return nil
}

// book notes the size of a segment's file.
func (s *Store) book(seg *segment, fileBytes int64) {
	before := seg.footprint()
	seg.fileBytes = fileBytes
	more := seg.footprint() - before
	s.space.free, s.space.unspent = s.space.free-more, s.space.unspent-more
}
