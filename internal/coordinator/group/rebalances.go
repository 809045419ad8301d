package group

import (
	"time"

	"skerry/internal/base/clip"
	"skerry/internal/base/rebalance"
)

// Rebalances returns why a group has rebalanced since the broker started, if there is such a group.
func (c *Coordinator) Rebalances(groupID string) (report rebalance.Report, found bool) {
	c.mu.LockAtOnce()
	defer c.mu.Unlock()
	return c.history.Report(groupID), c.has(groupID)
}

// remember adds a step's events to the group's history, and sees whether its
// rebalance is over. The first event of one is also logged. It needs the lock.
func (c *Coordinator) remember(now time.Time, groupID string, events []rebalance.Event) {
	for _, e := range events {
		if !c.history.UnderWay(groupID) {
			c.log.Info("group is rebalancing", "group", clip.Text(groupID), "cause", e.Cause, "member", clip.Text(e.ID), "client_reason", clip.Text(e.Reason))
		}
		c.history.Add(groupID, e)
	}
	if !c.history.UnderWay(groupID) {
		return
	}
	settled := c.classic.Settled
	if c.consumer.Has(groupID) {
		settled = c.consumer.Settled
	}
	if generation, done := settled(groupID); done {
		c.history.End(groupID, now, generation)
	}
}
