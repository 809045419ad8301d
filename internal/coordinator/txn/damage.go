package txn

import (
	"context"
	"time"

	"skerry/internal/coordinator"
	"skerry/internal/coordinator/txn/state"
	"skerry/storage"
)

// FenceAll aborts every open transaction, fences every producer, and returns how many transactions were open. It is
// for state that has lost its latest changes, to a restore or to damage.
func (c *Coordinator) FenceAll(ctx context.Context) (aborted int, err error) {
	c.mu.Lock()
	end := c.end
	c.mu.Unlock()
	var last storage.Seq
	err = c.each(ctx, true, func(r *state.Record) (err error) {
		if r.Phase == state.Ongoing {
			aborted++
		}
		last, err = c.reassign(r.ID)
		return err
	})
	if err != nil {
		return 0, err
	}
	forgotten, err := c.forgetLost(ctx, end)
	if err != nil {
		return 0, err
	}
	return aborted, c.store.Wait(ctx, max(last, forgotten))
}

// reassign aborts an id's open transaction, and gives the id a new producer id.
func (c *Coordinator) reassign(id string) (storage.Seq, error) {
	decide := func(now time.Time) (state.Step, error) { return c.machine.Reassign(now, id), nil }
	_, seq, err := c.lockAndExecute(id, decide)
	return seq, err
}

// fenceAfterSkips fences the producers whose state start-up may have skipped a part of. An older record could revive a
// fenced producer, or let a transaction commit without some of its partitions or offsets.
//
// A skipped record may be about any id that has no later one. Fencing stores a later one, so it happens only once.
func (c *Coordinator) fenceAfterSkips(ctx context.Context) error {
	if c.store.Err() != nil {
		return nil
	}
	for _, producerID := range c.groups.IncompleteTransactions() {
		if _, err := c.reassign(c.machine.Owner(producerID)); err != nil {
			return err
		}
	}
	if end := c.shell.SkippedEnd(); end > 0 {
		err := c.each(ctx, true, func(r *state.Record) (err error) {
			if c.offsetOf(r.ID) < end {
				_, err = c.reassign(r.ID)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return c.store.Wait(ctx, c.shell.Latest())
}

// forgetLost writes tombstones for the idle ids whose latest record was below end, and has been lost to damage.
// Otherwise a restart would take up an older record, with the epoch of a producer that has been fenced.
// All other ids must have been stored again since end.
func (c *Coordinator) forgetLost(ctx context.Context, end int64) (last storage.Seq, err error) {
	err = c.scan(ctx, 0, func(r *state.Record, offset int64) (err error) {
		if offset >= end {
			return coordinator.ErrStopScan
		}
		if latest := c.offsetOf(r.ID); latest < 0 || latest >= end {
			return nil
		}
		_, last, err = c.lockAndExecute(r.ID, func(time.Time) (state.Step, error) {
			if c.machine.Get(r.ID) != nil {
				return state.Step{}, nil // a new producer has just taken the id
			}
			return state.Step{Record: &state.Record{ID: r.ID, Phase: state.Forgotten}}, nil
		})
		return err
	})
	return last, err
}

// fenceIfDamaged aborts every open transaction after damage that may have cost one
// a record, a marker or its state. No part of it can then commit without the rest.
func (c *Coordinator) fenceIfDamaged(ctx context.Context) error {
	due := func() bool { return c.store.Ledger().FencingDue && c.store.Err() == nil }
	if !due() {
		return nil
	}
	// No transactional id is empty, so the empty id's lock is free to use here. Only one caller may fence, or the
	// others would fence the producers that had recovered since.
	defer c.ids.lock("").unlock()
	if !due() {
		return nil
	}
	aborted, err := c.FenceAll(ctx)
	if err != nil {
		return err
	}
	c.log.Warn("fenced all transactional producers after damage", "aborted_transactions", aborted)
	return c.store.MarkFenced(ctx)
}

// abortOwnerless ends what producers have open that no transactional id knows of, which
// would hold consumers back for ever. It must come before any request.
func (c *Coordinator) abortOwnerless(ctx context.Context) error {
	if c.store.Ledger().Losses == 0 && c.shell.SkippedEnd() == 0 || c.store.Err() != nil {
		return nil
	}
	var last storage.Seq
	for _, topic := range c.topics.Topics() {
		for i, log := range topic.Partitions {
			partition := state.Partition{Topic: topic.Name, Index: int32(i)}
			for _, p := range log.Producers() {
				r := c.machine.Get(c.machine.Owner(p.ID))
				if p.TransactionStart < 0 || r != nil && r.Includes(partition) {
					continue
				}
				c.log.Warn("aborting a transaction whose state has been lost", "topic", topic.Name, "partition", i,
					"producer_id", p.ID)
				markers := state.Markers{
					Partitions: []state.Partition{partition}, Producer: state.Producer{ID: p.ID, Epoch: p.Epoch},
				}
				var err error
				if last, err = c.applyWithMarkers(time.Now(), new(storage.Change), markers); err != nil {
					return err
				}
			}
		}
	}
	return c.store.Wait(ctx, last)
}
