package group

import (
	"context"
	"maps"
	"slices"
	"time"

	"skerry/internal/coordinator/caller"

	"skerry/internal/coordinator/offsets"
	"skerry/protocol"
	"skerry/storage"
)

// A transaction is the one whose marker will decide an update's offsets.
type transaction struct {
	producerID int64
	epoch      int16
}

// Stage stores offsets that take effect only when the producer's transaction commits. The caller must have called
// Prepare, and must keep the transaction from ending during the call. Stage returns the commit that the answer has to
// wait for.
func (c *Coordinator) Stage(
	from caller.Member, producerID int64, epoch int16, records []offsets.Record,
) (storage.Seq, error) {
	return c.changing(context.Background(), from.Group, func(now time.Time) error {
		return c.state.commit(now, from, &transaction{producerID, epoch}, BrokerRetention, records)
	})
}

// EndTransaction applies a change that holds a producer's marker in
// __consumer_offsets, and with it commits or drops the offsets that it has staged.
func (c *Coordinator) EndTransaction(change *storage.Change, producerID int64, commit bool) (storage.Seq, error) {
	return c.locked(func(time.Time) error {
		return c.state.writeMarker(change, producerID, commit)
	})
}

// IncompleteTransactions returns the producers whose transaction was open at start-up, and had an offset that could not
// be decoded. Such a transaction must abort, or it would commit its records without that offset.
func (c *Coordinator) IncompleteTransactions() (producerIDs []int64) {
	return slices.Sorted(maps.Keys(c.state.incomplete))
}

// batch returns the records as a batch of the transaction, or as a plain batch if t is nil.
func (t *transaction) batch(stamp int64, records []protocol.Record) protocol.Batch {
	if t == nil {
		return protocol.NewBatch(stamp, records...)
	}
	return protocol.NewTransactionalBatch(t.producerID, t.epoch, stamp, records...)
}
