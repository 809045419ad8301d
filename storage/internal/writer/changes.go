package writer

import (
	"skerry/storage/internal/capture"
	"skerry/storage/internal/checkpoint"
	"skerry/storage/internal/segment"
	"time"
)

// changes is what has happened since the last checkpoint was captured.
type changes struct {
	w        *Writer
	logs     []*Log
	segments []*segment.Segment
	bytes    int64
	since    time.Time
	// urgent means that files wait for a checkpoint before they can be removed or compacted.
	urgent bool
	// expired has the logs in which producers have expired. The next checkpoint stores those, but they cause none.
	expired map[*Log]bool
}

// noteLog follows any change to a log but an append.
func (c *changes) noteLog(l *Log) {
	l.reshaped = true
	c.store(l)
	c.w.Unsent.note(l)
}

// noteSegment follows an append to a segment, or its sealing.
func (c *changes) noteSegment(l *Log, seg *segment.Segment) {
	if !seg.Writes.Changed {
		seg.Writes.Changed, c.segments = true, append(c.segments, seg)
	}
	l.reshaped = l.reshaped || seg.Sealed
	c.store(l)
	c.w.Unsent.note(l)
}

func (c *changes) noteExpiry(l *Log) {
	if c.expired == nil {
		c.expired = map[*Log]bool{}
	}
	c.expired[l] = true
	c.w.Unsent.note(l)
}

// store has the next checkpoint store a log.
func (c *changes) store(l *Log) {
	c.w.allocator.noteLog(l)
	if len(c.logs) == 0 {
		c.since = time.Now()
	}
	if !l.changed {
		l.changed, c.logs = true, append(c.logs, l)
	}
}

// records encodes the logs that have changed.
func (c *changes) records() []checkpoint.Record {
	c.w.Producers.pack()
	for l := range c.expired {
		if !l.changed && !l.Deleted {
			c.logs = append(c.logs, l)
		}
	}
	changed := capture.Logs{Records: make([]checkpoint.Record, 0, len(c.logs))}
	for _, l := range c.logs {
		l.saved = changed.Add(&l.Log, l.saved, l.reshaped)
		l.changed, l.reshaped = false, false
	}
	return changed.Records
}
