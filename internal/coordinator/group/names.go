package group

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/protocol"
)

// Has reports whether there is a classic or a consumer group of that id.
func (c *Coordinator) Has(groupID string) bool {
	c.mu.LockAtOnce()
	defer c.mu.Unlock()
	return c.has(groupID)
}

func (c *Coordinator) has(groupID string) bool {
	return c.holds(groupID) || c.isIdle(groupID)
}

// Reserve keeps an id for a share group, unless a group here has it. It is not stored.
func (c *Coordinator) Reserve(groupID string) bool {
	c.mu.LockAtOnce()
	defer c.mu.Unlock()
	committing := len(c.storing.commits) > 0 && c.storing.commits[0].Group == groupID
	if c.has(groupID) || committing || c.storing.changes(groupID) {
		return false
	}
	c.reserved[groupID] = true
	return true
}

// Unreserve frees the id of a share group.
func (c *Coordinator) Unreserve(groupID string) {
	c.mu.LockAtOnce()
	defer c.mu.Unlock()
	delete(c.reserved, groupID)
}

// checkUnreserved refuses the id of a share group. It needs the lock.
func (c *Coordinator) checkUnreserved(groupID string) error {
	if c.reserved[groupID] {
		return protocol.Errorf(kerr.GroupIDNotFound, "Group %s is not a consumer group.", groupID)
	}
	return nil
}
