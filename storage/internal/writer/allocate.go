package writer

import (
	"skerry/internal/base/disk/vfs"
	"skerry/storage/internal/fault"
	"skerry/storage/internal/segment"
	"skerry/storage/internal/space"
	"syscall"
	"time"
)

const (
	// A segment's file starts with one block, and grows fourfold until a step is smallAllocation. It then doubles,
	// up to steps of maxAllocation. So thousands of quiet partitions take little space, and a busy one allocates
	// seldom.
	smallAllocation = 64 << 10
	maxAllocation   = 64 << 20
	// roomPatience is how long appends wait for space that is being freed, before they are refused.
	roomPatience = 5 * time.Second
)

// allocator gives segments their disk space before any bytes are acknowledged, and sums up what all logs take.
type allocator struct {
	w *Writer
	// logBytes is the disk space of all logs, as of when each was counted. The uncounted have changed since.
	logBytes  int64
	uncounted []*Log
}

// allocateFor makes room for a demand's bytes, so that writing them cannot find the disk full.
// Otherwise it notes that the demand is short. It releases the lock meanwhile.
func (a *allocator) allocateFor(d *demand, end int64) error {
	w, seg, config := a.w, d.segment, d.log.Config
	least := w.Dir.Ceil(end)
	// Where room is scarce, what all logs take ahead stays a small share of it.
	room, _ := w.Space.Room()
	step := min(max(end, min(3*end, smallAllocation)), maxAllocation, room/int64(4*len(w.Logs.all)))
	if end <= w.Dir.BlockBytes() {
		step = 0
	}
	size := max(least, w.Dir.Ceil(min(end+step, w.RollBytes(d.log))))
	var allowance int64
	w.Space.Update(func(s *space.State) {
		if config.Compact && !config.Internal {
			s.Workspace.Cover(min(size, w.Space.SegmentBytes()))
		}
		allowance = max(s.Allowance(), 0)
	})
	// The broker's own records must go on, and a transaction must be able to end.
	useReserve := d.marker || config.Internal
	err := error(syscall.EDQUOT)
	if useReserve || least-max(seg.FileBytes, w.Dir.Ceil(seg.Size())) <= allowance {
		err = a.extend(seg, least, size, useReserve)
	}
	switch {
	case !vfs.DiskFull(err):
		if !useReserve {
			w.Space.Update(func(s *space.State) { s.ShortSince = time.Time{} })
		}
		return err
	case useReserve && !w.commits.spanTo(seg, end).HasDirect():
		d.unallocated = true // The journal has room, and a checkpoint will ask again.
	case useReserve:
		return err
	default:
		d.short = true
	}
	return nil
}

// extend gives the segment's file size bytes, or else the least that will do. It releases the lock meanwhile.
func (a *allocator) extend(seg *segment.Segment, least, size int64, useReserve bool) error {
	dir, isNew := a.w.Dir, seg.Writes.Allocated == 0
	// The space is counted first, so that others do not rely on it meanwhile.
	before := seg.FileBytes
	a.setFileBytes(seg, max(before, size))
	allocate := func() error {
		if isNew {
			if err := dir.FS.Mkdir(seg.Log.ID.Dir()); err != nil {
				return err
			}
		}
		file, err := dir.Files.Open(seg.Name, segment.WriteDirect|vfs.Create)
		if err != nil {
			return err
		}
		defer file.Release()
		if err = file.Allocate(size); vfs.DiskFull(err) {
			size = least
			err = file.Allocate(size)
		}
		return err
	}
	if err := a.w.unlocked(func() error { return dir.Reserve.Guard(useReserve, allocate) }); err != nil {
		a.setFileBytes(seg, before)
		return err
	}
	seg.Writes.Allocated = size
	a.setFileBytes(seg, max(before, size))
	if s := a.w.Space.Now(); s.Short() && !s.Exhausted {
		a.w.Space.Wake.Send()
	}
	return nil
}

// setFileBytes notes the size of a segment's file, and takes the difference off the room.
func (a *allocator) setFileBytes(seg *segment.Segment, fileBytes int64) {
	before := seg.Footprint()
	seg.Log.Lock()
	seg.FileBytes = fileBytes
	seg.Log.Unlock()
	a.noteSegment(seg)
	more := seg.Footprint() - before
	a.w.Space.Update(func(s *space.State) { s.Free, s.Unspent = s.Free-more, s.Unspent-more })
}

// withFile runs work on a segment's file, one caller at a time. If it has to wait, it returns without running it.
func (a *allocator) withFile(seg *segment.Segment, work func() error) error {
	w := a.w
	if seg.Writes.Busy {
		w.progress.Wait()
		return nil
	}
	if w.Durable() < seg.Writes.Created {
		w.commits.hurryAndWait()
		return nil
	}
	seg.Retain()
	seg.Writes.Busy = true
	err := work()
	seg.Writes.Busy = false
	seg.Release()
	w.progress.Broadcast()
	return w.Dir.Refusal(err)
}

// link makes the segment's directory entry durable, as a direct write depends on it.
func (a *allocator) link(seg *segment.Segment) error {
	w := a.w
	err := w.unlocked(func() error {
		err := w.Dir.FS.Sync(segment.LogsDir, seg.Log.ID.Dir())
		if err != nil && !vfs.OutOfDescriptors(err) {
			w.fail(err)
		}
		return err
	})
	seg.Writes.Linked = seg.Writes.Linked || err == nil
	return err
}

// awaitRoom follows an allocation that failed. It returns nil once that is worth trying again, and may release
// the lock.
func (a *allocator) awaitRoom(bytes int64) error {
	w := a.w
	var round uint64
	var hopeless bool
	w.Space.Update(func(s *space.State) {
		s.Wanted = max(s.Wanted, bytes)
		if s.ShortSince.IsZero() {
			s.ShortSince, s.Exhausted = time.Now(), false
			w.Space.Wake.Send()
		}
		round, hopeless = s.Rounds, s.Exhausted || time.Since(s.ShortSince) > roomPatience
	})
	if hopeless || w.reserveSpent {
		return a.refuse()
	}
	for w.Space.Now().Rounds == round && w.failure == nil {
		w.progress.Wait()
	}
	return nil
}

// RetryAllocations wakes the appends that wait for a round of making room to end.
func (w *Writer) RetryAllocations() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.progress.Broadcast()
}

// refuse counts a write that is refused for a full disk, and returns its error.
func (a *allocator) refuse() error {
	a.w.Space.Update(func(s *space.State) {
		s.Counts.Refusals++
		if !s.Full {
			s.Full = true
			a.w.Dir.Logger.Warn(
				"the disk is full: producers are refused until there is room, while consumers and deletions go on",
				"volume_free_bytes", max(s.Free, 0), "at_disk_budget", s.Unspent < s.Free)
		}
	})
	return fault.ErrDiskFull
}
