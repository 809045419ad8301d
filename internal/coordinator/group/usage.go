package group

import (
	"math"

	"skerry/internal/base/memory"
)

// Usage returns what counts against the limits on all groups together.
func (c *Coordinator) Usage() []memory.Usage {
	c.mu.LockAtOnce()
	defer c.mu.Unlock()
	classicGroups, classicBytes := c.classic.Held()
	consumerGroups, consumerBytes := c.consumer.Held()
	offsetBytes, offsetLimit := c.offsets.Held()
	all := []memory.Usage{
		{Kind: memory.Groups, Held: classicGroups + consumerGroups, Limit: c.store.Scale().Of(maxGroups)},
		{Kind: memory.Members, Held: classicBytes + consumerBytes, Limit: c.store.Scale().Of(maxMembershipBytes)},
		{Kind: memory.Offsets, Held: offsetBytes, Limit: offsetLimit},
		{Kind: memory.IdleGroups, Held: c.idle.Weight(), Limit: c.store.Scale().Of(maxIdleGroups)},
	}
	if c.idle.Weight() > 0 {
		held, limit := c.logSize()>>20, min(c.maxLogBytes>>20, math.MaxInt32)
		all = append(all, memory.Usage{Kind: memory.OffsetsLog, Held: int(held), Limit: int(max(limit, 1))})
	}
	return all
}
