package shares

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/auth/acl"
	"skerry/internal/base/memory"
	"skerry/protocol"
	"skerry/server/internal/kafka/api"
)

func (h *handler) shareGroupHeartbeat(
	ctx context.Context, c *api.Client, req *kmsg.ShareGroupHeartbeatRequest,
) *kmsg.ShareGroupHeartbeatResponse {
	if err := c.NeedSubscription(req.GroupID, req.SubscribedTopicNames); err != nil {
		return &kmsg.ShareGroupHeartbeatResponse{ErrorCode: protocol.ErrorCode(err)}
	}
	defer c.WatchGroup(memory.ShareGroups, h.shares.Has, req.GroupID)()
	resp, err := h.shares.Heartbeat(ctx, c.AsMember(), req)
	if err != nil {
		return &kmsg.ShareGroupHeartbeatResponse{
			ErrorCode: protocol.ErrorCode(err), ErrorMessage: protocol.ErrorMessage(err),
		}
	}
	return resp
}

func (h *handler) shareGroupDescribe(ctx context.Context, c *api.Client, req *kmsg.ShareGroupDescribeRequest) api.List {
	type described = kmsg.ShareGroupDescribeResponseGroup
	list := c.NewList(req.ResponseKind())
	add := func(g described) { list.Add(&kmsg.ShareGroupDescribeResponse{Groups: []described{g}}, 1) }
	refuse := func(ids []string, err error, message *string) {
		for _, id := range ids {
			add(described{
				GroupID: id, ErrorCode: protocol.ErrorCode(err), ErrorMessage: message,
				AuthorizedOperations: api.OperationsNotAsked,
			})
		}
	}
	if len(req.GroupIDs) > c.Scaled(api.MaxNamedGroups) {
		refuse(req.GroupIDs[:1], kerr.InvalidRequest, nil)
		return list
	}
	allowed, denied := api.SplitNames(c, api.DescribeGroup, req.GroupIDs)
	refuse(denied, kerr.GroupAuthorizationFailed, nil)
	ids := slices.DeleteFunc(slices.Clone(allowed), func(id string) bool { return id == "" })
	refuse(make([]string, len(allowed)-len(ids)), kerr.InvalidGroupID, nil)
	describe := func(ids []string) ([]described, error) {
		groups, err := h.shares.Describe(ctx, ids, c.Scaled(api.MaxAnswerBytes))
		if err != nil {
			return nil, kerr.CoordinatorNotAvailable
		}
		return groups, nil
	}
	left, err := api.DescribeInChunks(list, ids, describe, func(g described) int16 { return g.ErrorCode },
		func(g described) {
			if deniedSharedTopic(c, g.Members) {
				refuse([]string{g.GroupID}, kerr.TopicAuthorizationFailed, new(api.HiddenAssignment))
				return
			}
			if req.IncludeAuthorizedOperations && g.ErrorCode == 0 {
				g.AuthorizedOperations = c.Operations(acl.Group, g.GroupID)
			}
			add(g)
		})
	refuse(left, err, nil)
	return list
}

func deniedSharedTopic(c *api.Client, members []kmsg.ShareGroupDescribeResponseGroupMember) bool {
	for _, m := range members {
		for _, t := range m.Assignment.TopicPartitions {
			if c.Need(api.DescribeTopic, t.Topic) != nil {
				return true
			}
		}
	}
	return false
}
