package share

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/broker/committed"
	"skerry/internal/catalog/settings"
	"skerry/internal/coordinator/share/delays"
	"skerry/internal/coordinator/share/window"
	"skerry/protocol"
)

// ExpectScheduled must be called before a batch with delayed or expiring records is appended to a partition. It
// creates the indexes of the partition's queues, which tell a restart to look for such records. Storage keeps writes
// in order, so the batch cannot survive a crash without the indexes.
func (c *Coordinator) ExpectScheduled(p Partition, batch protocol.Batch) error {
	if err := c.unpackFor(p, batch, func() {}); err != nil {
		return kerr.KafkaStorageError // the coordinator's own codes mean nothing to a producer
	}
	return c.ensureLevels(p)
}

func (c *Coordinator) ensureLevels(p Partition) error {
	c.mu.LockDuringWrite()
	queues := c.groups.ofPartition(p)
	c.mu.Unlock()
	for _, q := range queues {
		if refused, is := errors.AsType[refusedError](q.ensureLevels()); is {
			return refused.error
		}
	}
	return nil
}

// Scheduled says that a partition has been given a batch with delayed or expiring
// records. Its queues then copy the delayed ones, whether or not anyone consumes.
func (c *Coordinator) Scheduled(p Partition, batch protocol.Batch) {
	c.mu.LockDuringWrite()
	c.groups.indexUpTo(p, batch.LastOffset())
	c.mu.Unlock()
	// A group may have been packed since ExpectScheduled. If storage refuses now, the next such batch unpacks it.
	late := false
	_ = c.unpackFor(p, batch, func() {
		late = true
		c.groups.indexUpTo(p, batch.LastOffset())
	})
	if late {
		_ = c.ensureLevels(p)
	}
}

// indexUpTo has a partition's queues index the delayed records up to an offset. Until then they cannot be packed.
func (reg *registry) indexUpTo(p Partition, last int64) {
	for _, q := range reg.readers[p] {
		q.mu.LockDuringWrite()
		q.indexTo = max(q.indexTo, last+1)
		q.changed()
		q.mu.Unlock()
	}
}

// A delayScanner gathers the delayed records of some batches.
type delayScanner struct {
	window.DelayScan
	filter   protocol.HeaderFilter
	entries  []delays.Entry
	bytes    int
	filtered int64
}

// indexDelayed copies delayed records from the partition to the index, ahead of the consumers.
func (q *queue) indexDelayed(ctx context.Context, group *settings.Group) (pause time.Duration, err error) {
	bounds := q.log.Bounds()
	q.mu.Lock()
	q.follow(q.env.now(), bounds)
	from, to, index := q.window.IndexedTo, q.indexTo, q.index.Clone()
	q.mu.Unlock()

	s := delayScanner{DelayScan: window.DelayScan{From: from, To: from, Clear: from}, filter: group.Filter}
	if err := q.scanForDelays(&s, group.ReadCommitted); err != nil {
		return 0, err
	}
	if s.To == from || s.To >= to {
		pause = indexPause
	}
	note := func(w *window.Window) {
		w.ApplyScan(s.DelayScan)
		w.Totals.Filtered += s.filtered
	}
	if len(s.entries) > 0 {
		return pause, q.storeIndex(ctx, delays.Fresh, index.Add(s.entries), &index, note)
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	note(&q.window)
	if s.To > from {
		q.markUnsaved(q.env.now())
		q.wakeHead()
	}
	return pause, nil
}

func (q *queue) scanForDelays(s *delayScanner, onlyCommitted bool) error {
	if s.From >= q.log.Bounds().End {
		return nil
	}
	long := &q.env.longBatch
	if long.owner == q && long.next == s.From {
		return long.indexDelayed(s, q.env.now())
	} else if long.owner == q {
		long.close()
	}
	r, err := read(q.log, s.From, maxReadBytes, onlyCommitted)
	defer r.Records.Release()
	for err == nil && r.HasNext() && s.bytes < stepBytes {
		var b committed.Batch
		switch b, err = r.Next(); {
		case err != nil:
		case b.Skip:
			s.pass(b.Last+1, !b.Lost) // a fetch has to come to what is lost, and count it
		case !b.Scheduled:
			s.pass(b.Last+1, false)
		case !q.inLongBatch || b.First >= s.From:
			err = q.env.load(r, b, func(batch protocol.Batch) error { return q.scanBatch(s, batch) })
		case long.owner != nil:
			err = errPending
		default:
			err = q.env.load(r, b, func(batch protocol.Batch) error { return long.open(q, slices.Clone(batch)) })
			if err == nil {
				err = long.indexDelayed(s, q.env.now())
			}
		}
	}
	return err
}

// pass moves on to an offset, over records that are all delayed or void, or not.
func (s *delayScanner) pass(to int64, clear bool) {
	if clear && s.Clear == s.To {
		s.Clear, s.DelayedBelowClear = to, s.Delayed
	}
	s.To = to
}

func (q *queue) scanBatch(s *delayScanner, batch protocol.Batch) error {
	cursor, err := batch.Cursor()
	if err != nil {
		return err
	}
	defer cursor.Close()
	ended, err := s.scanRecords(batch, cursor)
	q.inLongBatch = !ended && cursor.Position() > longBatchBytes
	return err
}

// scanRecords takes a batch's records from To on, until it ends or the step is full.
func (s *delayScanner) scanRecords(batch protocol.Batch, cursor *protocol.Cursor) (ended bool, err error) {
	const maxScanned = stepBytes / protocol.BatchHeaderSize
	for scanned := 0; s.bytes < stepBytes && scanned < maxScanned; {
		g, r, ok := cursor.NextSummary(s.filter)
		if !ok {
			if cursor.Err() == nil {
				s.pass(batch.LastOffset()+1, true)
			}
			return true, cursor.Err()
		}
		if g.Offset < s.To {
			continue
		}
		scanned++
		delayed := g.DeliverAt != 0
		if delayed {
			s.Delayed++
		}
		s.pass(g.Offset+1, delayed)
		if delayed && g.Matches {
			e := delays.Entry{Due: g.DeliverAt, Source: r.Offset, Batch: batch.Extract(r)}
			s.entries, s.bytes = append(s.entries, e), s.bytes+len(e.Batch)
		} else if delayed {
			s.filtered++
		}
	}
	s.bytes = max(s.bytes, stepBytes) // the next step goes on from here
	return s.To > batch.LastOffset(), nil
}
