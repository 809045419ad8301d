package txn

import "skerry/internal/base/memory"

// Usage returns what counts against the limit on transactional ids.
func (c *Coordinator) Usage() []memory.Usage {
	c.mu.Lock()
	defer c.mu.Unlock()
	recent, _ := c.machine.Held()
	return []memory.Usage{{Kind: memory.TransactionalIDs, Held: recent + c.idle.Weight(), Limit: c.store.Scale().Of(maxIDs)}}
}
