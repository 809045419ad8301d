package api

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/base/memory"
	"skerry/internal/coordinator/caller"
)

// WatchGroup returns a function to defer. It records the client as the group's creator if the request has created the
// group.
func (c *Client) WatchGroup(kind memory.Kind, exists func(id string) bool, id string) (done func()) {
	if exists(id) {
		return func() {}
	}
	return func() {
		if exists(id) {
			c.state.NoteCreated(&c.Caller, kind, id)
		}
	}
}

// AsMember returns the client as a group coordinator sees it.
func (c *Client) AsMember() caller.Client {
	// Tools expect the slash that Java puts before an address.
	return caller.Client{ID: c.ID, Host: "/" + c.Host, Connection: c.ConnectionID}
}

// NeedSubscription checks the rights of a member of a group in which the broker assigns the partitions.
func (c *Client) NeedSubscription(group string, topics []string) error {
	err := c.Need(ReadGroup, group)
	for i := 0; err == nil && i < len(topics); i++ {
		err = c.Need(DescribeTopic, topics[i])
	}
	return err
}

// HiddenAssignment is Kafka's message for a group that is assigned a topic which the client may not describe.
const HiddenAssignment = "The group has described topic(s) that the client is not authorized to describe."

// GroupsPerChunk is how many groups are described each time that their coordinator's lock is taken.
const GroupsPerChunk = 1000

// DescribeInChunks describes groups a chunk at a time, and passes each to add while the list has room. It returns the
// ids that are left. If describe runs out of its budget it refuses the remaining groups, which then begin the next
// chunk.
func DescribeInChunks[Group any](
	list List, ids []string, describe func([]string) ([]Group, error), code func(Group) int16, add func(Group),
) (left []string, err error) {
	for len(ids) > 0 {
		groups, err := describe(ids[:min(len(ids), GroupsPerChunk)])
		if err != nil {
			return ids, err
		}
		for i, g := range groups {
			if list.Full() {
				return ids, kerr.InvalidRequest
			}
			if i > 0 && code(g) == kerr.InvalidRequest.Code {
				break
			}
			add(g)
			ids = ids[1:]
		}
	}
	return nil, nil
}

// NoteCreated records that the client has created a topic, a producer id or the like, for doctor's report on limits.
func (c *Client) NoteCreated(kind memory.Kind, name string) {
	c.state.NoteCreated(&c.Caller, kind, name)
}
