package share

import "skerry/internal/memory"

// Usage returns what counts against the limits on share groups and their partitions.
func (c *Coordinator) Usage() []memory.Usage {
	c.mu.LockAtOnce()
	defer c.mu.Unlock()
	return []memory.Usage{
		{Kind: memory.ShareGroups, Held: len(c.groups), Limit: c.store.Scale().Of(maxGroups)},
		{Kind: memory.SharePartitions, Held: c.queues, Limit: c.queueLimit()},
	}
}
