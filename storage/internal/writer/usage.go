package writer

import (
	"skerry/internal/base/disk/vfs"
	"skerry/storage/internal/identity"
	"skerry/storage/internal/reserve"
	"skerry/storage/internal/segment"
	"skerry/storage/internal/space"
)

// noteLog follows whatever may change the footprint of a log's segments.
func (a *allocator) noteLog(l *Log) {
	if !l.uncounted {
		l.uncounted, a.uncounted = true, append(a.uncounted, l)
	}
}

func (a *allocator) noteSegment(seg *segment.Segment) {
	if l := a.w.Logs.all[seg.Log.ID]; l != nil {
		a.noteLog(l)
	}
}

// countLogs returns the disk space of all logs, and looks only at those that have changed.
func (a *allocator) countLogs() int64 {
	for _, l := range a.uncounted {
		var bytes int64
		if !l.Deleted {
			bytes = l.Dir.BlockBytes() // This is for the log's directory.
			for _, seg := range l.Segments {
				bytes += seg.Footprint()
			}
		}
		a.logBytes += bytes - l.countedBytes
		l.countedBytes, l.uncounted = bytes, false
	}
	a.uncounted = nil
	return a.logBytes
}

// used estimates the size of the data directory.
func (a *allocator) used() int64 {
	w := a.w
	return w.fixedBytes() + w.Space.Now().Workspace.Borrowed() + w.Deletions.bytes() + a.countLogs()
}

// fixedBytes is what the data directory takes with no records.
func (w *Writer) fixedBytes() int64 { return w.Identity.JournalBytes + w.Dir.Reserve.Size() }

// LeastBudget is the smallest budget with which a data directory takes records.
func LeastBudget(id identity.Identity) int64 {
	return space.LeastBudget(id.JournalBytes + reserve.SizeFor(LimitsFor(id).ReserveBytes))
}

// DiskUsage estimates the size of the data directory, and returns the budget for it, or 0 if there is none.
func (w *Writer) DiskUsage() (used, budget int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.allocator.used(), w.options.DiskBudget
}

// Measure brings the account of space up to date.
func (w *Writer) Measure() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.allocator.measure()
}

// measure releases the lock while it asks the volume.
func (a *allocator) measure() error {
	w := a.w
	// In this order, a file that is just being removed counts twice, and so causes no loss of data.
	m := space.Measurement{Leaving: w.Deletions.bytes()}
	err := w.unlocked(func() (err error) {
		m.Total, m.Free, err = w.Dir.FS.Space()
		return err
	})
	if err != nil {
		return err
	}
	m.Free -= w.Dir.Reserve.Lacking()
	m.Budget, m.Logs = w.options.DiskBudget, len(w.Logs.all)
	if m.Budget > 0 {
		m.Used, m.Fixed = a.used(), w.fixedBytes()
	}
	w.Space.Measured(m)
	return nil
}

// MeasureFiles learns what earlier starts have allocated ahead. Only a budget needs to know that, so without one
// it does nothing, and returns false.
func (w *Writer) MeasureFiles() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.options.DiskBudget == 0 {
		return false
	}
	for _, l := range w.Logs.All() {
		seg := l.Active()
		if seg.FileBytes > 0 || seg.Size() == 0 {
			continue
		}
		var size int64
		_ = w.unlocked(func() (err error) { // A file that cannot be read counts with its records alone.
			size, err = vfs.FileSize(w.Dir.FS, seg.Name)
			return err
		})
		l.Lock()
		seg.FileBytes = max(seg.FileBytes, size)
		l.Unlock()
		w.allocator.noteLog(l)
	}
	return true
}

// Capacity returns the volume's size and the bytes that producers may take, or the budget's where those are less.
func (w *Writer) Capacity() (total, free int64, err error) {
	total, free, err = w.Dir.FS.Space()
	w.mu.Lock()
	defer w.mu.Unlock()
	s := w.Space.Now()
	free = max(free-s.Workspace.Unused(), 0)
	if budget := w.options.DiskBudget; budget > 0 {
		total, free = min(total, budget), min(free, max(s.Unspent, 0))
	}
	return total, free, err
}
