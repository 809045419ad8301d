package group

import (
	"context"
	"slices"
	"time"

	"skerry/internal/coordinator/offsets"
)

// handleDeadlines acts on the deadlines that have passed, and sets the timer for the next. It needs the lock.
func (c *Coordinator) handleDeadlines(now time.Time) {
	if next := c.state.nextDeadline(); !next.IsZero() && !now.Before(next) {
		c.waiting.each(func(key memberKey) { c.state.renewSession(now, key) })
	}
	for step := c.state.classic.Tick(now); step != nil; step = c.state.classic.Tick(now) {
		c.finish(now, step)
	}
	for step := c.state.consumer.Tick(now); step != nil; step = c.state.consumer.Tick(now) {
		_ = c.finishConsumer(now, step) // the machine tries again
	}
	c.setDeadlineTimer()
}

func (c *Coordinator) setDeadlineTimer() {
	next := c.state.nextDeadline()
	switch {
	case next.IsZero():
		c.deadlineTimer.Stop()
	case !next.Equal(c.deadline):
		c.deadlineTimer.Reset(time.Until(next))
	}
	c.deadline = next
}

func (c *Coordinator) deadlinePassed() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.closed {
		c.deadline = time.Time{}
		c.handleDeadlines(time.Now())
	}
}

// expire deletes the offsets that have outlived their retention, and the empty
// groups that are left with none. What storage refuses waits for the next round.
func (c *Coordinator) expire(ctx context.Context) {
	c.sweepDrops()
	expiredOffsets, expiredGroups := c.expireIdle(ctx)
	for ids := range slices.Chunk(c.Names(), groupsPerLock) {
		_, _ = c.locked(func(now time.Time) error {
			retention := c.state.retention()
			for _, id := range ids {
				n, gone := c.state.expireGroup(now, retention, id)
				expiredOffsets += n
				if gone {
					expiredGroups++
				}
			}
			return nil
		})
	}
	if expiredOffsets+expiredGroups > 0 {
		c.log.Info("expired unused offsets and groups", "offsets", expiredOffsets, "groups", expiredGroups)
	}
}

func (s *state) retention() *offsets.Retention {
	return &offsets.Retention{Period: s.settings.OffsetsRetention, Now: s.store.Clock().Read()}
}

// expireGroup returns how many offsets it has deleted, and whether it has deleted the group.
func (s *state) expireGroup(now time.Time, retention *offsets.Retention, groupID string) (expired int, gone bool) {
	if s.idle.has(groupID) {
		return 0, false // Memory has only a part of the group.
	}
	usage := s.usage(groupID)
	keys, othersRemain := s.offsets.Expired(retention, groupID, usage.EmptySince, usage.InUse)
	var err error
	if gone = usage.Abandoned && !othersRemain; gone {
		err = s.deleteGroup(now, groupID, keys)
	} else {
		err = s.write(now, update{tombstones: keys})
	}
	if err != nil {
		return 0, false
	}
	return len(keys), gone
}
