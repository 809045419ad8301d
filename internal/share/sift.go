package share

import (
	"context"
	"errors"
	"slices"
	"time"

	"skerry/internal/settings"
	"skerry/internal/share/delays"
	"skerry/internal/share/window"
	"skerry/protocol"
)

// ExpectScheduled must come before a partition is given a batch with delayed or expiring
// records. It gives its queues their shelves, by which a restart knows to look for such
// records, and storage never keeps the batch without what it was given earlier.
func (c *Coordinator) ExpectScheduled(p Partition) error {
	c.mu.LockAtOnce()
	queues := slices.Clone(c.readers[p])
	c.mu.Unlock()
	for _, q := range queues {
		if refused, is := errors.AsType[refusedError](q.ensureShelves()); is {
			return refused.error
		}
	}
	return nil
}

// Scheduled says that a partition has been given a batch with delayed or expiring
// records, up to an offset. Its queues then copy the delayed ones, whether or not anyone consumes.
func (c *Coordinator) Scheduled(p Partition, last int64) {
	c.mu.LockAtOnce()
	defer c.mu.Unlock()
	for _, q := range c.readers[p] {
		q.mu.LockAtOnce()
		q.siftTo = max(q.siftTo, last+1)
		q.changed()
		q.mu.Unlock()
	}
}

// A sifter gathers the delayed records of some batches.
type sifter struct {
	window.Sifting
	filter   protocol.HeaderFilter
	entries  []delays.Entry
	bytes    int
	filtered int64
}

// sift copies delayed records from the partition to the index, ahead of the consumers.
func (q *queue) sift(ctx context.Context, group *settings.Group) (pause time.Duration, err error) {
	bounds := q.log.Bounds()
	q.mu.Lock()
	q.follow(q.c.now(), bounds)
	from, to, index := q.window.Sifted, q.siftTo, q.index.Clone()
	q.mu.Unlock()

	s := sifter{Sifting: window.Sifting{From: from, To: from, Clear: from}, filter: group.Filter}
	if err := q.gather(&s, group.ReadCommitted); err != nil {
		return 0, err
	}
	if s.To == from || s.To >= to {
		pause = siftPause
	}
	note := func(w *window.Window) {
		w.Sift(s.Sifting)
		w.Totals.Filtered += s.filtered
	}
	if len(s.entries) > 0 {
		return pause, q.shelve(ctx, delays.Fresh, index.Add(s.entries), &index, note)
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if note(&q.window); s.To > from {
		q.markUnsaved(q.c.now())
		q.wakeHead()
	}
	return pause, nil
}

func (q *queue) gather(s *sifter, committed bool) error {
	if s.From >= q.log.Bounds().End {
		return nil
	}
	r, err := read(q.log, s.From, maxReadBytes, committed)
	defer r.Records.Release()
	for err == nil && r.more() && s.bytes < stepBytes {
		var b located
		switch b, err = r.next(); {
		case err != nil:
		case b.void:
			s.pass(b.last+1, !b.lost) // a fetch has to come to what is lost, and count it
		case !b.scheduled:
			s.pass(b.last+1, false)
		default:
			err = q.c.load(r, b, s.siftBatch)
		}
	}
	return err
}

// pass moves on to an offset, over records that are all delayed or void, or not.
func (s *sifter) pass(to int64, clear bool) {
	if clear && s.Clear == s.To {
		s.Clear, s.DelayedBelowClear = to, s.Delayed
	}
	s.To = to
}

// siftBatch takes a batch from To on, and may stop within it.
func (s *sifter) siftBatch(batch protocol.Batch) error {
	const maxGlances = stepBytes / protocol.BatchHeaderSize
	var glances []protocol.Glance
	if err := batch.Glances(s.filter, func(g protocol.Glance) bool {
		if g.Offset >= s.To {
			glances = append(glances, g)
		}
		return len(glances) < maxGlances
	}); err != nil {
		return err
	}
	whole := len(glances) < maxGlances
	var current protocol.Glance
	err := batch.Select(func(offset, _ int64) bool {
		if len(glances) == 0 || glances[0].Offset != offset {
			return false
		}
		current, glances = glances[0], glances[1:]
		delayed := current.DeliverAt != 0
		if delayed {
			s.Delayed++
		}
		if delayed && !current.Matches {
			s.filtered++
		}
		s.pass(offset+1, delayed)
		return delayed && current.Matches
	}, func(r protocol.Record) bool {
		e := delays.Entry{Due: current.DeliverAt, Source: r.Offset, Batch: batch.Extract(r)}
		s.entries, s.bytes = append(s.entries, e), s.bytes+len(e.Batch)
		return s.bytes < stepBytes
	})
	if whole && len(glances) == 0 {
		s.pass(batch.LastOffset()+1, true)
	} else {
		s.bytes = max(s.bytes, stepBytes) // the next step goes on from here
	}
	return err
}
