package group

import (
	"math"

	"skerry/internal/base/memory"
)

// Usage returns what counts against the limits on all groups together.
func (c *Coordinator) Usage() []memory.Usage {
	c.mu.LockDuringWrite()
	defer c.mu.Unlock()
	return c.state.memoryUsage()
}

func (s *state) memoryUsage() []memory.Usage {
	classicGroups, classicBytes := s.classic.Held()
	consumerGroups, consumerBytes := s.consumer.Held()
	offsetBytes, offsetLimit := s.offsets.Held()
	all := []memory.Usage{
		{Kind: memory.Groups, Held: classicGroups + consumerGroups, Limit: s.store.Scale().Of(maxGroups)},
		{Kind: memory.Members, Held: classicBytes + consumerBytes, Limit: s.store.Scale().Of(maxMembershipBytes)},
		{Kind: memory.Offsets, Held: offsetBytes, Limit: offsetLimit},
		{Kind: memory.IdleGroups, Held: s.idle.index.Weight(), Limit: s.idle.maxWeight},
	}
	if s.idle.index.Weight() > 0 {
		held, limit := s.idle.logSize()>>20, min(s.idle.maxLogBytes>>20, math.MaxInt32)
		all = append(all, memory.Usage{Kind: memory.OffsetsLog, Held: int(held), Limit: int(max(limit, 1))})
	}
	return all
}
