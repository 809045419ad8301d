package groups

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

func (h *handler) consumerGroupHeartbeat(
	ctx context.Context, c *api.Client, req *kmsg.ConsumerGroupHeartbeatRequest,
) *kmsg.ConsumerGroupHeartbeatResponse {
	if err := c.NeedSubscription(req.Group, req.SubscribedTopicNames); err != nil {
		return &kmsg.ConsumerGroupHeartbeatResponse{ErrorCode: protocol.ErrorCode(err)}
	}
	defer c.WatchGroup(memory.Groups, h.groups.Has, req.Group)()
	member := c.AsMember()
	member.Hidden = func(topic string) bool { return !c.May(api.DescribeTopic, topic) }
	resp, err := h.groups.ConsumerHeartbeat(ctx, member, req)
	if err != nil {
		return &kmsg.ConsumerGroupHeartbeatResponse{
			ErrorCode: protocol.ErrorCode(err), ErrorMessage: protocol.ErrorMessage(err),
		}
	}
	return resp
}

func (h *handler) consumerGroupDescribe(
	ctx context.Context, c *api.Client, req *kmsg.ConsumerGroupDescribeRequest,
) api.List {
	type described = kmsg.ConsumerGroupDescribeResponseGroup
	list := c.NewList(req.ResponseKind())
	add := func(g described) { list.Add(&kmsg.ConsumerGroupDescribeResponse{Groups: []described{g}}, 1) }
	refuse := func(ids []string, err error, message *string) {
		for _, id := range ids {
			add(described{
				Group: id, ErrorCode: protocol.ErrorCode(err), ErrorMessage: message,
				AuthorizedOperations: api.OperationsNotAsked,
			})
		}
	}
	if len(req.Groups) > c.Scaled(api.MaxNamedGroups) {
		refuse(req.Groups[:1], kerr.InvalidRequest, nil)
		return list
	}
	allowed, denied := api.SplitNames(c, api.DescribeGroup, req.Groups)
	refuse(denied, kerr.GroupAuthorizationFailed, nil)
	ids := slices.DeleteFunc(slices.Clone(allowed), func(id string) bool { return id == "" })
	refuse(make([]string, len(allowed)-len(ids)), kerr.InvalidGroupID, nil) // Kafka answers these first
	describe := func(ids []string) ([]described, error) {
		return h.groups.DescribeConsumers(ctx, ids, c.Scaled(api.MaxAnswerBytes))
	}
	left, err := api.DescribeInChunks(list, ids, describe, func(g described) int16 { return g.ErrorCode },
		func(g described) {
			if deniedAssignedTopic(c, g.Members) {
				refuse([]string{g.Group}, kerr.TopicAuthorizationFailed, new(api.HiddenAssignment))
				return
			}
			if req.IncludeAuthorizedOperations && g.ErrorCode == 0 {
				g.AuthorizedOperations = c.Operations(acl.Group, g.Group)
			}
			add(g)
		})
	refuse(left, err, nil)
	return list
}

func deniedAssignedTopic(c *api.Client, members []kmsg.ConsumerGroupDescribeResponseGroupMember) bool {
	denied := func(t kmsg.AssignmentTopicPartition) bool { return c.Need(api.DescribeTopic, t.Topic) != nil }
	return slices.ContainsFunc(members, func(m kmsg.ConsumerGroupDescribeResponseGroupMember) bool {
		return slices.ContainsFunc(m.Assignment.TopicPartitions, denied) ||
			slices.ContainsFunc(m.TargetAssignment.TopicPartitions, denied)
	})
}
