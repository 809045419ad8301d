package txn

import (
	"context"
	"errors"
	"time"

	"skerry/internal/coordinator/caller"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/coordinator/offsets"
	"skerry/internal/coordinator/txn/state"
	"skerry/storage"
)

// Write calls write if the partition is in the client's open transaction, which cannot end meanwhile. For a client of
// the implicit flow it first adds the partition, together with the others that the request is about to write to, if
// others is not nil.
//
// Write starts no commit and waits for none. It returns the one that the
// client's answer has to wait for, also with an error.
func (c *Coordinator) Write(
	from state.Claim, to state.Partition, others func() []state.Partition, write func() (storage.Seq, error),
) (storage.Seq, error) {
	defer c.ids.lock(from.ID).unlock()
	r, seq, err := c.identify(from)
	switch {
	case err != nil || r.Includes(to):
	case from.Flow == state.Explicit:
		err = kerr.TransactionAbortable
	default:
		partitions := []state.Partition{to}
		if others != nil {
			partitions = append(partitions, others()...)
		}
		_, seq, err = c.execute(from.ID, func(now time.Time) (state.Step, error) {
			return c.machine.AddPartitions(now, from, partitions)
		})
	}
	if errors.Is(err, kerr.ProducerFenced) {
		err = kerr.InvalidProducerEpoch // which a client can recover from, if the cause was a timeout
	}
	if err != nil {
		return seq, err
	}
	written, err := write()
	return max(seq, written), err
}

// identify returns the record of the client's transactional id, and the commit that it depends on. It needs the id's
// lock.
func (c *Coordinator) identify(from state.Claim) (*state.Record, storage.Seq, error) {
	if err := c.loadAndLock(from.ID); err != nil {
		return nil, 0, err
	}
	defer c.mu.Unlock()
	r, err := c.machine.Identify(from)
	return r, c.shell.Latest(), err
}

// Verify returns the state of the client's transactional id, unless it is not that id's present producer.
func (c *Coordinator) Verify(ctx context.Context, from state.Claim) (*state.Record, error) {
	held := c.ids.lock(from.ID)
	r, seq, err := c.identify(from)
	held.unlock()
	return r, c.shell.Await(ctx, seq, err)
}

// CommitOffsets stores a group's offsets as part of the client's transaction.
func (c *Coordinator) CommitOffsets(
	ctx context.Context, from state.Claim, member caller.Member, records []offsets.Record,
) error {
	if err := c.groups.Prepare(ctx); err != nil {
		return err
	}
	seq, err := c.Write(from, OffsetsPartition, nil, func() (storage.Seq, error) {
		return c.groups.Stage(member, from.Producer.ID, from.Producer.Epoch, records)
	})
	return c.shell.Await(ctx, seq, err)
}
