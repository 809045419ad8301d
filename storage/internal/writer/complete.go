package writer

import (
	"fmt"
	"skerry/internal/base/disk/vfs"
	"skerry/storage/internal/entry"
	"skerry/storage/internal/partition"
	"skerry/storage/internal/segment"
	"slices"
)

// written is called as each of the commit's writes ends, and takes the lock itself.
func (c *commit) written(err error) {
	w := c.w
	full := vfs.DiskFull(err)
	if err != nil && !full {
		w.fail(fmt.Errorf("commit: %w", err))
	}
	w.mu.Lock()
	if c.diskFull = c.diskFull || full; c.diskFull && c.remaining == 1 && w.failure == nil {
		c.diskFull = false
		w.mu.Unlock()
		go c.writeAgain() // That stands in for this last write.
		return
	}
	c.remaining--
	// Only here does anything become durable: when a commit and all before it are complete.
	cs, finished := &w.commits, 0
	for ; finished < len(cs.inFlight) && cs.inFlight[finished].remaining == 0; finished++ {
		cs.finish(cs.inFlight[finished])
	}
	if finished == 0 {
		w.mu.Unlock()
		return
	}
	cs.inFlight = slices.Delete(cs.inFlight, 0, finished)
	ready := cs.takeReadyWaiters()
	w.progress.Broadcast()
	if w.checkpointer.flushDue() {
		w.checkpointer.wake.Send()
	}
	cs.startDue() // The disk works on the next commit while the replies leave.
	w.mu.Unlock()
	ready.notify()
}

// writeAgain repeats the writes of a commit that has found the disk full, with room from the reserve. It runs
// without the lock.
//
// On a copy-on-write filesystem, a write to allocated space can find the disk full, as it does after a snapshot.
// Unlike a sync, such a write may be repeated, since all of its bytes are still in memory and are written again.
func (c *commit) writeAgain() {
	dir := c.w.Dir
	err := dir.Reserve.Guard(true, func() error {
		ops := make([]*vfs.Op, len(c.ops))
		for i, op := range c.ops {
			ops[i] = new(*op) // Do replaces the Done of the ops that it is given.
		}
		return vfs.Do(dir.FS, ops...)
	})
	if err != nil {
		c.w.fail(fmt.Errorf("commit: %w", err))
	}
	c.written(nil)
}

// finish shows readers a commit whose writes have all ended, and keeps the commit for reuse.
func (cs *commits) finish(c *commit) {
	w := cs.w
	w.Dir.Pool.Unpin(&c.pins)
	if w.failure == nil {
		// Readers take no lock of ours, so whoever sees the commit's number must already see its records.
		for i := range c.steps {
			if st := &c.steps[i]; st.segment != nil {
				cs.advance(st.segment, st.span, st.watermarks)
			}
		}
		w.meters.finished(c)
		w.durable.Store(uint64(c.seq))
	}
	for i := range c.steps {
		if st := &c.steps[i]; st.segment != nil {
			if st.file != nil {
				st.file.Release()
			}
			st.segment.Release()
			// Readers are woken last, so that one fetch finds all of the commit.
			l := st.segment.Log
			l.Lock()
			l.WakeWatchers()
			l.Unlock()
		}
	}
	clear(c.steps)
	*c = commit{w: w, steps: c.steps[:0], buffer: c.buffer, ops: c.ops[:0], pins: c.pins}
	cs.free = append(cs.free, c)
}

// advance shows readers a span that has become durable.
func (cs *commits) advance(seg *segment.Segment, sp entry.Span, visible partition.Watermarks) {
	if sp.HasDirect() {
		seg.Tail.Wrote(sp.DirectFrom, sp.DirectTo)
		seg.Writes.LastDirect = cs.pendingSeq() // The true commit is one of the few before, and later is safe.
	}
	seg.Log.Lock()
	defer seg.Log.Unlock()
	seg.Durable = sp.To
	seg.Log.Show(visible)
}
