package group

import (
	"time"

	"skerry/internal/base/clip"
	"skerry/internal/base/rebalance"
)

// Rebalances returns why a group has rebalanced since the broker started, if there is such a group.
func (c *Coordinator) Rebalances(groupID string) (report rebalance.Report, found bool) {
	c.mu.LockDuringWrite()
	defer c.mu.Unlock()
	return c.state.history.Report(groupID), c.state.has(groupID)
}

// recordRebalance adds a step's events to the group's history, and notes whether the rebalance is over. It logs the
// first event of each rebalance.
func (s *state) recordRebalance(now time.Time, groupID string, events []rebalance.Event) {
	for _, e := range events {
		if !s.history.UnderWay(groupID) {
			s.log.Info("group is rebalancing", "group", clip.Text(groupID), "cause", e.Cause, "member", clip.Text(e.ID),
				"client_reason", clip.Text(e.Reason))
		}
		s.history.Add(groupID, e)
	}
	if !s.history.UnderWay(groupID) {
		return
	}
	settled := s.classic.Settled
	if s.consumer.Has(groupID) {
		settled = s.consumer.Settled
	}
	if generation, done := settled(groupID); done {
		s.history.End(groupID, now, generation)
	}
}
