package share

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/coordinator/group/classic"
	"skerry/internal/coordinator/share/membership"
	"skerry/protocol"
)

// Heartbeat answers a ShareGroupHeartbeat request. Only joining waits for the disk.
func (c *Coordinator) Heartbeat(ctx context.Context, client classic.Client, req *kmsg.ShareGroupHeartbeatRequest) (resp *kmsg.ShareGroupHeartbeatResponse, err error) {
	if err := membership.Check(req); err != nil {
		return nil, err
	}
	beat := func(now time.Time) (err error) {
		if err := c.find(req.GroupID); err != nil {
			return err
		}
		timing := c.topics.Group(req.GroupID).Share
		config := membership.Config{SessionTimeout: timing.SessionTimeout, HeartbeatInterval: timing.HeartbeatInterval}
		config.MaxMembers, _ = c.topics.Layers().Broker.ShareLimits()
		resp, err = c.members.Heartbeat(now, config, client, req)
		return err
	}
	if req.MemberEpoch != 0 {
		err = c.atOnce(beat)
		return resp, err
	}
	if err := c.Prepare(ctx); err != nil {
		return nil, err
	}
	err = c.durably(ctx, func(now time.Time) error {
		if err := c.create(req.GroupID); err != nil {
			return err
		}
		return beat(now)
	})
	return resp, err
}

// find returns nil for a share group, or Kafka's words for why there is none. It needs the lock.
func (c *Coordinator) find(id string) error {
	switch {
	case c.groups[id] != nil:
		return nil
	case c.names.Has(id):
		return protocol.Errorf(kerr.GroupIDNotFound, "Group %s is not a share group.", id)
	default:
		return protocol.Errorf(kerr.GroupIDNotFound, "Group %s not found.", id)
	}
}

// create makes a group, or readies one that exists. It needs Prepare and the lock.
func (c *Coordinator) create(id string) error {
	switch {
	case c.groups[id] != nil:
		return c.use(id)
	case id == "" || len(id) > membership.MaxIDBytes:
		return protocol.Errorf(kerr.InvalidGroupID, "The id of a share group must have 1 to %d bytes.", membership.MaxIDBytes)
	case !c.names.Reserve(id):
		return c.find(id)
	}
	l := life{createdAt: c.store.Clock().Now(), usedAt: c.now()}
	err := c.makeRoom(id, 1, 0)
	if err == nil {
		err = c.writeGroup(id, &l)
	}
	if err != nil {
		c.names.Unreserve(id)
		return err
	}
	c.groups[id] = map[Partition]*queue{}
	c.lives.set(id, l)
	return nil
}

// Has reports whether there is a share group of that id.
func (c *Coordinator) Has(id string) bool {
	c.mu.LockAtOnce()
	defer c.mu.Unlock()
	return c.groups[id] != nil
}

// List returns every share group, in order of id.
func (c *Coordinator) List(ctx context.Context) (groups []kmsg.ListGroupsResponseGroup, err error) {
	err = c.durably(ctx, func(time.Time) error {
		for _, id := range slices.Sorted(maps.Keys(c.groups)) {
			groups = append(groups, kmsg.ListGroupsResponseGroup{Group: id, ProtocolType: "share", GroupState: c.members.State(id), GroupType: "share"})
		}
		return nil
	})
	return groups, err
}

// Describe returns an entry for each id, until they add up to maxBytes. The rest are refused.
func (c *Coordinator) Describe(ctx context.Context, ids []string, maxBytes int) (groups []kmsg.ShareGroupDescribeResponseGroup, err error) {
	err = c.durably(ctx, func(time.Time) error {
		for _, id := range ids {
			described, fits := c.members.Describe(id, &maxBytes)
			err := c.find(id)
			if !fits {
				err = protocol.Errorf(kerr.InvalidRequest, "The answer is too large. Describe fewer groups at once.")
			}
			if err != nil {
				described = kmsg.NewShareGroupDescribeResponseGroup()
				described.GroupID, described.ErrorCode, described.ErrorMessage = id, protocol.ErrorCode(err), protocol.ErrorMessage(err)
			}
			groups = append(groups, described)
		}
		return nil
	})
	return groups, err
}

// Delete deletes an empty group with all that it remembers, its delayed records included.
func (c *Coordinator) Delete(ctx context.Context, id string) error {
	return c.durably(ctx, func(time.Time) error {
		if err := c.findEmpty(id); err != nil {
			return err
		}
		return c.erase(id)
	})
}

// erase deletes a group that has no members. It needs the lock.
func (c *Coordinator) erase(id string) error {
	if err := c.drop(id, func(*queue) bool { return true }); err != nil {
		return err
	}
	if err := c.writeGroup(id, nil); err != nil {
		return err
	}
	delete(c.groups, id)
	maps.DeleteFunc(c.former, func(f formerTopic, _ bool) bool { return f.group == id })
	c.lives.remove(id)
	c.members.Forget(id)
	c.names.Unreserve(id)
	return nil
}

func (c *Coordinator) findEmpty(id string) error {
	switch {
	case id == "":
		return kerr.InvalidGroupID
	case c.members.Size(id) > 0:
		return kerr.NonEmptyGroup
	}
	return c.find(id)
}

// drop deletes some of a group's queues. It needs the lock.
func (c *Coordinator) drop(id string, unwanted func(*queue) bool) error {
	var dropped []replacement
	for _, q := range c.groups[id] {
		if unwanted(q) {
			dropped = append(dropped, replacement{old: q})
		}
	}
	_, err := c.replace(dropped)
	return err
}
