package txn

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/base/clip"
	"skerry/internal/coordinator/txn/state"
	"skerry/storage"
)

// List gives visit the state of every transactional id, in no order, until visit fails. With openOnly it
// may leave out those that have no open transaction, which spares it a read of the whole log.
func (c *Coordinator) List(ctx context.Context, openOnly bool, visit func(*state.Record) error) error {
	var refusal error
	err := c.each(ctx, !openOnly, func(r *state.Record) error {
		refusal = visit(r)
		return refusal
	})
	if err != nil && refusal == nil {
		return kerr.CoordinatorNotAvailable
	}
	return c.shell.Await(ctx, c.shell.Latest(), refusal)
}

// Describe returns the state of each of the ids, or nil for one that is unknown.
func (c *Coordinator) Describe(ctx context.Context, ids []string) (records []*state.Record, err error) {
	records = make([]*state.Record, len(ids))
	for i := 0; i < len(ids) && err == nil; i++ {
		records[i], err = c.lookUp(ids[i])
	}
	return records, c.shell.Await(ctx, c.shell.Latest(), err)
}

// An Abort is an operator's order to end what a producer has open in a partition.
type Abort struct {
	Partition        state.Partition
	Producer         state.Producer
	CoordinatorEpoch int32
	Flow             state.Flow // an implicit one must name a higher epoch than the transaction's
}

// Abort carries out an operator's order. It aborts the whole transaction and fences its producer, or the other
// partitions could still commit without this one.
func (c *Coordinator) Abort(ctx context.Context, order Abort) error {
	for {
		if seq, err := c.abort(order); !errors.Is(err, errOwnerChanged) {
			return c.shell.Await(ctx, seq, err)
		}
	}
}

// errOwnerChanged means that an abort has locked the wrong transactional id, as when an idle id has opened a
// transaction meanwhile.
var errOwnerChanged = errors.New("the producer's transactional id has changed")

func (c *Coordinator) ownerOf(producerID int64) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.machine.Owner(producerID)
}

func (c *Coordinator) abort(order Abort) (storage.Seq, error) {
	id := c.ownerOf(order.Producer.ID)
	defer c.ids.lock(id).unlock()
	c.mu.Lock()
	r, seq := c.machine.Get(id), c.shell.Latest()
	c.mu.Unlock()

	log := c.topics.Topic(order.Partition.Topic).Partition(order.Partition.Index)
	if log == nil {
		return 0, kerr.UnknownTopicOrPartition
	}
	p, known := log.Producer(order.Producer.ID)
	switch {
	case c.ownerOf(order.Producer.ID) != id:
		return 0, errOwnerChanged
	case !known:
		return seq, nil
	case order.Producer.Epoch < p.Epoch,
		order.Producer.Epoch == p.Epoch && order.Flow >= state.Implicit && p.TransactionStart >= 0:
		return seq, kerr.InvalidProducerEpoch
	case order.CoordinatorEpoch < p.CoordinatorEpoch:
		return seq, kerr.TransactionCoordinatorFenced
	case p.TransactionStart < 0:
		return seq, nil
	}
	c.log.Info("aborting a transaction on request", "transactional_id", clip.Text(id), "producer_id", order.Producer.ID)
	if r != nil && r.Producer.ID == order.Producer.ID && r.Includes(order.Partition) {
		_, seq, err := c.execute(id, func(now time.Time) (state.Step, error) { return c.machine.Abort(now, id), nil })
		return seq, err
	}
	// Only damage to __transaction_state leaves a transaction that no id owns.
	return c.applyWithMarkers(time.Now(), new(storage.Change),
		state.Markers{Partitions: []state.Partition{order.Partition}, Producer: order.Producer})
}
