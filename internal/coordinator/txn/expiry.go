package txn

import (
	"context"
	"time"

	"skerry/internal/base/clip"
	"skerry/internal/coordinator"
	"skerry/internal/coordinator/txn/state"
)

// checkTimeouts aborts overdue transactions, and expires ids early if their limit is near.
// Whatever storage refuses is tried again at the next check.
func (c *Coordinator) checkTimeouts(ctx context.Context) {
	c.abortOverdue()
	c.early.skipTo(c.expiredTo.Load())
	if err := c.expireSeries(ctx, &c.early); err != nil && ctx.Err() == nil {
		c.shell.Warn("cannot expire transactional ids; it will be tried again", "err", err)
	}
}

// expireUnused expires the ids that have not changed for transactional.id.expiration.ms.
func (c *Coordinator) expireUnused(ctx context.Context) {
	now, expiration := c.store.Clock().Read(), c.settings.Load().TransactionalIDExpiration
	stale := func(updatedAt int64) bool { return now.Age(updatedAt) >= expiration.Milliseconds() }
	c.expiredTo.Store(c.forget(ctx, c.expiredTo.Load(), stale))
}

func (c *Coordinator) abortOverdue() {
	c.mu.Lock()
	overdue := c.machine.Overdue(time.Now())
	c.mu.Unlock()
	for _, id := range overdue {
		step, seq, _ := c.lockAndExecute(id, func(now time.Time) (state.Step, error) {
			return c.machine.TimeOut(now, id), nil
		})
		if step.Record != nil {
			c.store.Commit(seq, nil)
			c.log.Info("aborted a transaction that timed out", "transactional_id", clip.Text(id), "timeout_ms",
				step.Record.TimeoutMillis)
		}
	}
}

// expire forgets an id, if it is still stale and has no open transaction.
func (c *Coordinator) expire(id string, stale func(updatedAt int64) bool) (gone bool, err error) {
	step, _, err := c.lockAndExecute(id, func(time.Time) (state.Step, error) {
		return c.machine.Expire(id, stale), nil
	})
	return err == nil && step.Record != nil, err
}

// forget expires ids in the order of the log, which is that of their last changes.
// It begins at an offset, and returns that of the first record that is not stale.
func (c *Coordinator) forget(ctx context.Context, from int64, stale func(updatedAt int64) bool) (next int64) {
	next, forgotten := from, 0
	err := c.scan(ctx, from, func(r *state.Record, offset int64) error {
		if r.Phase != state.Forgotten && !stale(r.UpdatedAt) {
			return coordinator.ErrStopScan
		}
		if c.offsetOf(r.ID) == offset {
			gone, err := c.expire(r.ID, stale)
			if err != nil {
				return err
			}
			if gone {
				forgotten++
			}
		}
		next = offset + 1
		return nil
	})
	if err != nil && ctx.Err() == nil {
		c.shell.Warn("cannot expire transactional ids; it will be tried again", "err", err)
	}
	if next > from {
		c.mu.Lock()
		c.idle.RemoveBefore(next) // Any entry that is left below next has lost its record to damage.
		c.mu.Unlock()
	}
	if forgotten > 0 {
		c.store.CommitLater()
		c.log.Info("expired unused transactional ids", "ids", forgotten)
	}
	return next
}
