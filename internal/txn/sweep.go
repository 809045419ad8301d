package txn

import (
	"context"
	"time"

	"skerry/internal/group/history"
	"skerry/internal/settings"
	"skerry/internal/txn/state"
)

// sweep aborts overdue transactions and forgets unused ids until ctx ends. What
// storage refuses waits for the next round.
func (c *Coordinator) sweep(ctx context.Context, broker *settings.Broker) {
	timeouts, expiries := time.NewTicker(broker.TransactionTimeoutCheckInterval), time.NewTicker(broker.TransactionalIDCheckInterval)
	defer timeouts.Stop()
	defer expiries.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case next := <-c.reconfigured:
			// Resetting a ticker at every reload could keep it from ever firing.
			if next.TransactionTimeoutCheckInterval != broker.TransactionTimeoutCheckInterval {
				timeouts.Reset(next.TransactionTimeoutCheckInterval)
			}
			if next.TransactionalIDCheckInterval != broker.TransactionalIDCheckInterval {
				expiries.Reset(next.TransactionalIDCheckInterval)
			}
			broker = next
		case <-timeouts.C:
			c.abortOverdue()
		case <-expiries.C:
			now := c.store.Clock().Read()
			c.forget(func(updatedAt int64) bool {
				return now.Age(updatedAt) >= broker.TransactionalIDExpiration.Milliseconds()
			})
		}
	}
}

func (c *Coordinator) abortOverdue() {
	c.mu.Lock()
	overdue := c.machine.Overdue(time.Now())
	c.mu.Unlock()
	for _, id := range overdue {
		step, seq, _ := c.inTurn(id, func(now time.Time) (state.Step, error) { return c.machine.TimeOut(now, id), nil })
		if step.Record != nil {
			c.store.Commit(seq, nil)
			c.log.Info("aborted a transaction that timed out", "transactional_id", history.Clip(id), "timeout_ms", step.Record.TimeoutMillis)
		}
	}
}

func (c *Coordinator) forget(stale func(updatedAt int64) bool) {
	records, _ := c.all()
	forgotten := 0
	for _, r := range records {
		if step, _, _ := c.inTurn(r.ID, func(time.Time) (state.Step, error) { return c.machine.Expire(r.ID, stale), nil }); step.Record != nil {
			forgotten++
		}
	}
	if forgotten > 0 {
		c.store.CommitLater()
		c.log.Info("expired unused transactional ids", "ids", forgotten)
	}
}
