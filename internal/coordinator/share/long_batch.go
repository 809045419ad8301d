package share

import (
	"time"

	"skerry/protocol"
)

const (
	// longBatchBytes is the position in a batch beyond which it pays to keep the batch open between steps of
	// indexing.
	longBatchBytes = 2 * stepBytes
	// longBatchTimeout is how long other queues wait for one that has stopped using the open batch.
	longBatchTimeout = 5 * time.Second
)

// A longBatch stays open between the steps that index it, since reading it from its start each time would take
// quadratic time. All queues share one longBatch, which bounds the memory.
type longBatch struct {
	owner  *queue
	batch  protocol.Batch
	cursor *protocol.Cursor
	next   int64 // the offset at which the last step ended
	usedAt time.Time
}

func (b *longBatch) close() {
	if b.cursor != nil {
		b.cursor.Close()
	}
	*b = longBatch{}
}

// closeIfUnused returns when to ask again, or the zero time.
func (b *longBatch) closeIfUnused(now time.Time) time.Time {
	if b.owner == nil {
		return time.Time{}
	}
	if until := b.usedAt.Add(longBatchTimeout); now.Before(until) {
		return until
	}
	b.close()
	return time.Time{}
}

func (b *longBatch) open(q *queue, batch protocol.Batch) error {
	cursor, err := batch.Cursor()
	if err == nil {
		cursor.Detach()
		*b = longBatch{owner: q, batch: batch, cursor: cursor}
	}
	return err
}

func (b *longBatch) indexDelayed(s *delayScanner, now time.Time) error {
	ended, err := s.scanRecords(b.batch, b.cursor)
	b.next, b.usedAt, b.owner.inLongBatch = s.To, now, !ended
	if ended {
		b.close()
	}
	return err
}
