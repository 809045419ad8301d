package group

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/protocol"
)

// Has reports whether there is a classic or a consumer group of that id.
func (c *Coordinator) Has(groupID string) bool {
	c.mu.LockDuringWrite()
	defer c.mu.Unlock()
	return c.state.has(groupID)
}

// Reserve keeps an id for a share group, unless a group here has it. It is not stored.
func (c *Coordinator) Reserve(groupID string) bool {
	c.mu.LockDuringWrite()
	defer c.mu.Unlock()
	return c.state.reserve(groupID)
}

// reserve also refuses an id whose first record is being written.
func (s *state) reserve(groupID string) bool {
	committing := len(s.storing.commits) > 0 && s.storing.commits[0].Group == groupID
	if s.has(groupID) || committing || s.storing.changes(groupID) {
		return false
	}
	s.reserved[groupID] = true
	return true
}

// Unreserve frees the id of a share group.
func (c *Coordinator) Unreserve(groupID string) {
	c.mu.LockDuringWrite()
	defer c.mu.Unlock()
	delete(c.state.reserved, groupID)
}

// checkUnreserved refuses the id of a share group.
func (s *state) checkUnreserved(groupID string) error {
	if s.reserved[groupID] {
		return protocol.Errorf(kerr.GroupIDNotFound, "Group %s is not a consumer group.", groupID)
	}
	return nil
}
