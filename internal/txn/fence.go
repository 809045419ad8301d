package txn

import (
	"context"
	"slices"
	"time"

	"skerry/internal/txn/state"
	"skerry/storage"
)

// FenceAll is for state that has been restored, and has lost its latest part. It aborts
// every open transaction and fences every producer, and returns how many were open.
func (c *Coordinator) FenceAll(ctx context.Context) (aborted int, err error) {
	c.mu.Lock()
	records := slices.Collect(c.machine.All())
	c.mu.Unlock()
	var last storage.Seq
	for _, r := range records {
		if _, last, err = c.inTurn(r.ID, func(now time.Time) (state.Step, error) { return c.machine.Disown(now, r.ID), nil }); err != nil {
			return 0, err
		}
		if r.Phase == state.Ongoing {
			aborted++
		}
	}
	return aborted, c.store.Wait(ctx, last)
}
