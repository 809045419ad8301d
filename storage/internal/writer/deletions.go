package writer

import (
	"skerry/storage/internal/capture"
	"skerry/storage/internal/segment"
	"skerry/storage/internal/wake"
	"slices"
)

// Deletion names files that a change has made obsolete. Nothing else is ever removed. The files go once a
// checkpoint covers the change, so that recovery never looks for them, and once their last reader has finished.
type Deletion struct {
	capture.Files

	segments []*segment.Segment
	// seq is the commit with the change.
	seq          Seq
	checkpointed bool
}

// Deletions is the list of pending deletions, which checkpoints store. The cleaner removes their files.
type Deletions struct {
	// Due is sent when a checkpoint has covered a deletion.
	Due wake.Signal

	w    *Writer
	list []*Deletion
}

// addSegment retires a segment. A crash may have left files of its next generation too, so those also go, unless
// the next generation is what replaces it.
func (ds *Deletions) addSegment(seg *segment.Segment, andNextGeneration bool) {
	retired := []*segment.Segment{seg}
	files := capture.Files{Log: seg.Log.ID, Base: seg.Base, Generation: seg.Generation}
	ds.add(&Deletion{Files: files, segments: retired})
	if andNextGeneration {
		files.Generation++
		ds.add(&Deletion{Files: files, segments: retired})
	}
}

// cancel spares the files of a segment that has come back under its old name. A checkpoint lists a deletion until the
// next one, though it is done, so recovery would otherwise remove the new files.
func (ds *Deletions) cancel(seg *segment.Segment) {
	files := capture.Files{Log: seg.Log.ID, Base: seg.Base, Generation: seg.Generation}
	ds.list = slices.DeleteFunc(ds.list, func(d *Deletion) bool { return d.Files == files })
}

func (ds *Deletions) addLog(l *Log) {
	ds.add(&Deletion{Files: capture.Files{Log: l.ID, Base: capture.WholeLog}, segments: slices.Clone(l.Segments)})
}

func (ds *Deletions) add(d *Deletion) {
	for _, seg := range d.segments {
		seg.Retire()
	}
	d.seq = ds.w.commits.pendingSeq()
	ds.list = append(ds.list, d)
	ds.w.changes.urgent = true
}

// bytes is the disk space that the deletions will free.
func (ds *Deletions) bytes() (total int64) {
	for _, d := range ds.list {
		for _, seg := range d.segments {
			if d.Base == capture.WholeLog || d.Generation == seg.Generation {
				total += seg.Footprint()
			}
		}
	}
	return total
}

// All returns the pending deletions.
func (ds *Deletions) All() []*Deletion {
	ds.w.mu.Lock()
	defer ds.w.mu.Unlock()
	return slices.Clone(ds.list)
}

// Ready returns the deletions whose files may be removed now.
func (ds *Deletions) Ready() (ready []*Deletion) {
	ds.w.mu.Lock()
	defer ds.w.mu.Unlock()
	if ds.w.failure != nil {
		return nil
	}
	// A log's directory also waits for the segments that were retired before the log was deleted.
	stillRead := map[segment.LogID]bool{}
	for _, d := range ds.list {
		if slices.ContainsFunc(d.segments, func(seg *segment.Segment) bool { return !seg.Gone() }) {
			stillRead[d.Log] = true
		} else if d.checkpointed && (d.Base != capture.WholeLog || !stillRead[d.Log]) {
			ready = append(ready, d)
		}
	}
	return ready
}

// Done forgets deletions whose files a power cut can no longer bring back.
func (ds *Deletions) Done(removed []*Deletion) {
	done := map[*Deletion]bool{}
	for _, d := range removed {
		done[d] = true
	}
	w := ds.w
	w.mu.Lock()
	defer w.mu.Unlock()
	ds.list = slices.DeleteFunc(ds.list, func(d *Deletion) bool { return done[d] })
	_ = w.allocator.measure() // The next round of making room reports a failure.
	w.Space.Wake.Send()
}

// TakeEarly returns files that may be removed to free space while the reserve is spent, and no checkpoint can
// cover their deletion. The journal's entry covers it instead, for segments that no replay would read. It returns
// each file once, and the deletions stay pending.
func (ds *Deletions) TakeEarly() (names []string) {
	w := ds.w
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.reserveSpent || w.failure != nil {
		return nil
	}
	for _, d := range ds.list {
		for _, seg := range d.segments {
			unneeded := d.seq <= w.Durable() && seg.Gone() && seg.Writes.LastDirect <= w.checkpointer.covered
			if unneeded && !seg.Writes.Removed {
				seg.Writes.Removed, names = true, append(names, seg.Name)
			}
		}
	}
	return names
}

// Hurry starts the pending commit and, if files are leaving, the checkpoint that they wait for.
func (ds *Deletions) Hurry() {
	w := ds.w
	w.mu.Lock()
	defer w.mu.Unlock()
	w.commits.startWithin(0)
	if w.changes.urgent && w.Space.Now().Leaving > 0 {
		w.checkpointer.request()
	}
}
