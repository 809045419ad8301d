package txn

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"skerry/internal/coordinator"
	"skerry/internal/coordinator/txn/state"
	"skerry/protocol"
	"skerry/storage"
)

// A stream processor takes a new transactional id for each checkpoint, and may come back to any of them
// until it expires. So only recent ids stay in the machine. The others are read from the log when they are named.

// maxRecentIDs is the weight of the ids without an open transaction that stay in memory. It follows the memory limit.
const maxRecentIDs = 4096

// apply applies the record at an offset of the log, live and in recovery. It needs mu.
func (c *Coordinator) apply(now time.Time, r *state.Record, offset int64) {
	c.evict(now)
	c.idle.Remove(r.ID)
	c.machine.Apply(now, r)
	c.recent[r.ID] = offset
	if r.Phase == state.Forgotten {
		delete(c.recent, r.ID)
	}
	c.end = max(c.end, offset+1)
}

// evict moves the older half of the recent ids to the index, if there are too many. It needs the lock.
func (c *Coordinator) evict(now time.Time) {
	if all, open := c.machine.Held(); all-open <= c.store.Scale().Of(maxRecentIDs) {
		return
	}
	inUse := func(r *state.Record) bool { return r.Phase == state.Ongoing || c.ids.isLocked(r.ID) }
	records := slices.DeleteFunc(slices.Collect(c.machine.All()), inUse)
	slices.SortFunc(records, func(a, b *state.Record) int { return cmp.Compare(a.UpdatedAt, b.UpdatedAt) })
	for _, r := range records[:len(records)/2] {
		c.idle.Add(r.ID, c.recent[r.ID], state.Weight(r.ID))
		c.machine.Apply(now, &state.Record{ID: r.ID, Phase: state.Forgotten})
		delete(c.recent, r.ID)
	}
}

// loadAndLock reads an idle id's record into the machine, and returns with mu held unless it fails. It needs the id's
// lock, which keeps the record from changing meanwhile.
func (c *Coordinator) loadAndLock(id string) error {
	c.mu.Lock()
	if _, recent := c.recent[id]; recent {
		return nil
	}
	offset, idle := c.idle.Find(id)
	if !idle {
		return nil
	}
	seq := c.shell.Latest()
	c.mu.Unlock()
	r, err := c.read(id, offset, seq)
	if err != nil {
		return c.shell.Unavailable(fmt.Errorf("read the record at offset %d: %w", offset, err))
	}
	c.mu.Lock()
	if r != nil {
		c.apply(time.Now(), r, offset)
	}
	return nil
}

// read returns an id's record, which is durable by seq at the latest. It returns nil if damage has destroyed it.
func (c *Coordinator) read(id string, offset int64, seq storage.Seq) (found *state.Record, err error) {
	batch, err := c.shell.ReadBatch(context.Background(), offset, seq)
	if batch == nil {
		return nil, err
	}
	err = c.decode(batch, func(r *state.Record) {
		if r.ID == id {
			found = r
		}
	})
	return found, err
}

// lookUp returns an id's record, or nil.
func (c *Coordinator) lookUp(id string) (*state.Record, error) {
	c.mu.Lock()
	r := c.machine.Get(id)
	c.mu.Unlock()
	if r != nil {
		return r, nil
	}
	defer c.ids.lock(id).unlock()
	if err := c.loadAndLock(id); err != nil {
		return nil, err
	}
	defer c.mu.Unlock()
	return c.machine.Get(id), nil
}

// offsetOf returns where an id's latest record is, or -1.
func (c *Coordinator) offsetOf(id string) int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	if offset, recent := c.recent[id]; recent {
		return offset
	}
	if offset, idle := c.idle.Find(id); idle {
		return offset
	}
	return -1
}

// scan visits the durable records from an offset on, until visit returns an error such as coordinator.ErrStopScan.
func (c *Coordinator) scan(ctx context.Context, from int64, visit func(r *state.Record, offset int64) error) error {
	return c.shell.Scan(from, func(batch protocol.Batch) (err error) {
		unread := c.decode(batch, func(r *state.Record) {
			if err == nil {
				err = visit(r, batch.BaseOffset())
			}
		})
		return cmp.Or(err, unread, ctx.Err())
	})
}

// each visits every id that there was when it began, once and in no order, until visit fails.
// Without withIdle it leaves out those that are only on the disk, of which none has an open transaction.
func (c *Coordinator) each(ctx context.Context, withIdle bool, visit func(*state.Record) error) error {
	c.mu.Lock()
	records, seq, end := slices.Collect(c.machine.All()), c.shell.Latest(), c.end
	withIdle = withIdle && c.idle.Weight() > 0
	c.mu.Unlock()
	seen := make(map[string]bool, len(records))
	for _, r := range records {
		seen[r.ID] = true
		if err := visit(r); err != nil {
			return err
		}
	}
	if !withIdle {
		return nil
	}
	if err := c.store.Wait(ctx, seq); err != nil {
		return err
	}
	return c.scan(ctx, 0, func(r *state.Record, offset int64) error {
		switch latest := c.offsetOf(r.ID); {
		case offset >= end:
			return coordinator.ErrStopScan
		case seen[r.ID]:
			return nil
		case latest == offset:
			return visit(r)
		case latest < end:
			return nil
		}
		seen[r.ID] = true // it has changed since the scan began
		r, err := c.lookUp(r.ID)
		if r == nil {
			return err
		}
		return visit(r)
	})
}
