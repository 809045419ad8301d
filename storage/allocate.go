package storage

import (
	"syscall"
	"time"

	"skerry/internal/base/disk/vfs"
)

const (
	// A segment's file starts with one block, and grows fourfold until a step is smallAllocation. It then doubles, up to
	// steps of maxAllocation. So thousands of quiet partitions take little space, and a busy one allocates seldom.
	smallAllocation = 64 << 10
	maxAllocation   = 64 << 20
)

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
	step := min(max(end, min(3*end, smallAllocation)), maxAllocation, sp.room()/int64(4*len(s.logs)))
	if end <= s.block {
		step = 0
	}
	size := max(least, s.ceil(min(end+step, seg.maxBytes())))
	// The broker's own records go on, and a transaction must be able to end.
	privileged := d.marker || seg.log.config.Internal

	if config := seg.log.config; config.Compact && !config.Internal {
		sp.workspace.Cover(min(size, sp.segmentBytes.Load()))
	}

	err := error(syscall.EDQUOT)
	if privileged || least-max(seg.fileBytes, s.ceil(seg.size())) <= max(sp.allowance(), 0) {
		err = s.extend(seg, least, size, privileged)
	}
	switch {
	case !vfs.DiskFull(err):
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
		return s.reserve.Guard(privileged, func() error {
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
			if err = file.Allocate(size); vfs.DiskFull(err) {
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
	s.space.logs.note(seg.log)
	more := seg.footprint() - before
	s.space.free, s.space.unspent = s.space.free-more, s.space.unspent-more
}

// withFile runs work on a segment's file, one caller at a time. It may return
// without doing so, having waited for its turn.
func (s *Store) withFile(seg *segment, work func() error) error {
	if seg.busy {
		s.progress.Wait()
		return nil
	}
	if s.Durable() < seg.created {
		s.hurryAndWait()
		return nil
	}
	seg.retain()
	seg.busy = true
	err := work()
	seg.busy = false
	seg.release()
	s.progress.Broadcast()
	return s.refusal(err)
}

// link makes the segment's directory entry durable, as a run depends on it.
func (s *Store) link(seg *segment) error {
	err := s.unlocked(func() error {
		err := s.fs.Sync(logsDir, seg.log.id.dir())
		if err != nil && !vfs.OutOfDescriptors(err) {
			s.fail(err)
		}
		return err
	})
	seg.linked = seg.linked || err == nil
	return err
}
