package capture

import (
	"math"
	"skerry/storage/internal/segment"
)

// Copy is a retained segment whose second copy a checkpoint is to extend to a size.
type Copy struct {
	Segment *segment.Segment
	Size    int64
	// Reached is set by Publish if the copy then has that size.
	Reached bool
}

// AddCopies retains those of a log's segments whose second copies are behind.
func (c *Capture) AddCopies(l *segment.Log) {
	for _, seg := range l.Segments {
		if !seg.Remote && seg.CopyBytes < seg.Size() {
			seg.Retain()
			c.Copies = append(c.Copies, Copy{Segment: seg, Size: seg.Size()})
		}
	}
}

// extendCopies writes the copies. It returns the files to sync, and adds their directories to
// dirs. A copy that fails waits for the next checkpoint, since no checkpoint depends on one.
func extendCopies(due []Copy, dirs map[string]bool) (names []string) {
	for i := range due {
		seg := due[i].Segment
		from, err := seg.WriteCopy(seg, math.MaxInt64, due[i].Size)
		due[i].Reached = err == nil
		if err != nil || from >= due[i].Size {
			continue
		}
		names = append(names, seg.CopyName())
		if from == 0 {
			dirs[seg.Log.ID.Dir()] = true
		}
	}
	return names
}
