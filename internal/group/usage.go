package group

import "skerry/internal/memory"

// Usage returns what counts against the limits on all groups together.
func (c *Coordinator) Usage() []memory.Usage {
	c.mu.LockAtOnce()
	defer c.mu.Unlock()
	classicGroups, classicBytes := c.classic.Held()
	consumerGroups, consumerBytes := c.consumer.Held()
	offsetBytes, offsetLimit := c.offsets.Held()
	return []memory.Usage{
		{Kind: memory.Groups, Held: classicGroups + consumerGroups, Limit: c.store.Scale().Of(maxGroups)},
		{Kind: memory.Members, Held: classicBytes + consumerBytes, Limit: c.store.Scale().Of(maxMembershipBytes)},
		{Kind: memory.Offsets, Held: offsetBytes, Limit: offsetLimit},
	}
}
