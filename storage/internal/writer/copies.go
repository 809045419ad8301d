package writer

import (
	"math"
	"skerry/storage/internal/segment"
)

// dueCopy is a retained segment whose second copy a checkpoint is to extend to a size.
type dueCopy struct {
	segment *segment.Segment
	size    int64
	reached bool
}

func dueCopies(logs *Table) (due []dueCopy) {
	add := func(l *Log) {
		for _, seg := range l.Segments {
			if !seg.Remote && seg.CopyBytes < seg.Size() {
				seg.Retain()
				due = append(due, dueCopy{segment: seg, size: seg.Size()})
			}
		}
	}
	if catalog := logs.all[segment.CatalogLog]; catalog != nil {
		add(catalog)
	}
	for id, l := range logs.compacted {
		if l.HasCopies() && id != segment.CatalogLog {
			add(l)
		}
	}
	return due
}

// extendCopies writes the copies without the lock. It returns the files to sync, and adds their directories to
// dirs. A copy that fails waits for the next checkpoint, since no checkpoint depends on one.
func extendCopies(due []dueCopy, dirs map[string]bool) (names []string) {
	for i := range due {
		seg := due[i].segment
		from, err := seg.WriteCopy(seg, math.MaxInt64, due[i].size)
		due[i].reached = err == nil
		if err != nil || from >= due[i].size {
			continue
		}
		names = append(names, seg.CopyName())
		if from == 0 {
			dirs[seg.Log.ID.Dir()] = true
		}
	}
	return names
}

func (c dueCopy) end(a *allocator) {
	seg := c.segment
	if c.reached {
		seg.Log.Lock()
		seg.CopyBytes = c.size
		seg.Log.Unlock()
		a.noteSegment(seg)
	}
	c.segment.Release()
}
