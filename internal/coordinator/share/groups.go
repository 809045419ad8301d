package share

import (
	"context"
	"time"

	"skerry/internal/coordinator/caller"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/coordinator/share/membership"
	"skerry/protocol"
)

// Heartbeat answers a ShareGroupHeartbeat request. Only joining waits for the disk.
func (c *Coordinator) Heartbeat(
	ctx context.Context, client caller.Client, req *kmsg.ShareGroupHeartbeatRequest,
) (resp *kmsg.ShareGroupHeartbeatResponse, err error) {
	if err := membership.Check(req); err != nil {
		return nil, err
	}
	beat := func(now time.Time) (err error) {
		if err := c.groups.find(req.GroupID); err != nil {
			return err
		}
		timing := c.topics.Group(req.GroupID).Share
		config := membership.Config{SessionTimeout: timing.SessionTimeout, HeartbeatInterval: timing.HeartbeatInterval}
		config.MaxMembers, _ = c.topics.Layers().Broker.ShareLimits()
		resp, err = c.members.Heartbeat(now, config, client, req)
		return err
	}
	if req.MemberEpoch != 0 {
		err = c.duringWrite(beat)
		return resp, err
	}
	if err := c.Prepare(ctx); err != nil {
		return nil, err
	}
	err = c.durably(ctx, func(now time.Time) error {
		if err := c.groups.create(req.GroupID); err != nil {
			return err
		}
		return beat(now)
	})
	return resp, err
}

// Has reports whether there is a share group of that id.
func (c *Coordinator) Has(id string) bool {
	c.mu.LockDuringWrite()
	defer c.mu.Unlock()
	return c.groups.has(id)
}

// List returns every share group, in order of id.
func (c *Coordinator) List(ctx context.Context) (groups []kmsg.ListGroupsResponseGroup, err error) {
	err = c.durably(ctx, func(time.Time) error {
		for _, id := range c.groups.ids() {
			groups = append(groups, kmsg.ListGroupsResponseGroup{
				Group: id, ProtocolType: "share", GroupState: c.members.State(id), GroupType: "share",
			})
		}
		return nil
	})
	return groups, err
}

// Describe returns an entry for each id, until they add up to maxBytes. The rest are refused.
func (c *Coordinator) Describe(
	ctx context.Context, ids []string, maxBytes int,
) (groups []kmsg.ShareGroupDescribeResponseGroup, err error) {
	err = c.durably(ctx, func(time.Time) error {
		for _, id := range ids {
			described, fits := c.members.Describe(id, &maxBytes)
			err := c.groups.find(id)
			if !fits {
				err = protocol.Errorf(kerr.InvalidRequest, "The answer is too large. Describe fewer groups at once.")
			}
			if err != nil {
				described = kmsg.NewShareGroupDescribeResponseGroup()
				described.GroupID, described.ErrorCode, described.ErrorMessage =
					id, protocol.ErrorCode(err), protocol.ErrorMessage(err)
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
		return c.groups.erase(id)
	})
}

func (c *Coordinator) findEmpty(id string) error {
	switch {
	case id == "":
		return kerr.InvalidGroupID
	case c.members.Size(id) > 0:
		return kerr.NonEmptyGroup
	}
	return c.groups.find(id)
}
