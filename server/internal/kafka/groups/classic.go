package groups

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/base/memory"
	"skerry/internal/coordinator/caller"
	"skerry/internal/coordinator/group/classic"
	"skerry/protocol"
	"skerry/server/internal/kafka/api"
)

func (h *handler) joinGroup(ctx context.Context, c *api.Client, req *kmsg.JoinGroupRequest) *kmsg.JoinGroupResponse {
	if err := c.Need(api.ReadGroup, req.Group); err != nil {
		return classic.JoinError("", err)
	}
	defer c.WatchGroup(memory.Groups, h.groups.Has, req.Group)()
	return h.groups.Join(ctx, c.AsMember(), req, c.Release)
}

func (h *handler) syncGroup(ctx context.Context, c *api.Client, req *kmsg.SyncGroupRequest) *kmsg.SyncGroupResponse {
	if err := c.Need(api.ReadGroup, req.Group); err != nil {
		return &kmsg.SyncGroupResponse{ErrorCode: protocol.ErrorCode(err)}
	}
	return h.groups.Sync(ctx, req, c.Release)
}

func (h *handler) heartbeat(ctx context.Context, c *api.Client, req *kmsg.HeartbeatRequest) *kmsg.HeartbeatResponse {
	if err := c.Need(api.ReadGroup, req.Group); err != nil {
		return &kmsg.HeartbeatResponse{ErrorCode: protocol.ErrorCode(err)}
	}
	from := caller.Member{
		Group: req.Group, Generation: req.Generation, MemberID: req.MemberID, InstanceID: req.InstanceID,
	}
	return &kmsg.HeartbeatResponse{ErrorCode: protocol.ErrorCode(h.groups.Heartbeat(ctx, from))}
}

func (h *handler) leaveGroup(ctx context.Context, c *api.Client, req *kmsg.LeaveGroupRequest) *kmsg.LeaveGroupResponse {
	if err := c.Need(api.ReadGroup, req.Group); err != nil {
		return &kmsg.LeaveGroupResponse{ErrorCode: protocol.ErrorCode(err)}
	}
	return h.groups.Leave(ctx, req)
}
