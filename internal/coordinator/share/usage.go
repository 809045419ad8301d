package share

import "skerry/internal/base/memory"

// Usage returns what counts against the limits on share groups and their partitions, and cannot make room.
func (c *Coordinator) Usage() []memory.Usage {
	c.mu.LockAtOnce()
	defer c.mu.Unlock()
	groups, queues, inUse := 0, 0, c.groupsInUse()
	for id, l := range c.lives.byID {
		if !l.rests() && (inUse[id] || !c.canRest(id)) {
			groups, queues = groups+1, queues+len(c.groups[id])
		}
	}
	return []memory.Usage{
		{Kind: memory.ShareGroups, Held: groups, Limit: c.groupLimit()},
		{Kind: memory.SharePartitions, Held: queues, Limit: c.queueLimit()},
		{Kind: memory.RestingShareGroups, Held: c.lives.restingBytes, Limit: c.restingLimit()},
	}
}
