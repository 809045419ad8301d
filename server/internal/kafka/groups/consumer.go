package kafka

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/auth/acl"
	"skerry/internal/base/memory"
	"skerry/protocol"
)

func (b *Broker) consumerGroupHeartbeat(ctx context.Context, c *Client, req *kmsg.ConsumerGroupHeartbeatRequest) *kmsg.ConsumerGroupHeartbeatResponse {
	if err := c.needSubscription(req.Group, req.SubscribedTopicNames); err != nil {
		return &kmsg.ConsumerGroupHeartbeatResponse{ErrorCode: protocol.ErrorCode(err)}
	}
	defer b.watchGroup(c, memory.Groups, b.Groups.Has, req.Group)()
	member := c.asMember()
	member.Hidden = func(topic string) bool { return !c.may(describeTopic, topic) }
	resp, err := b.Groups.ConsumerHeartbeat(ctx, member, req)
	if err != nil {
		return &kmsg.ConsumerGroupHeartbeatResponse{ErrorCode: protocol.ErrorCode(err), ErrorMessage: protocol.ErrorMessage(err)}
	}
	return resp
}

// needSubscription is need for a member of a group in which the broker assigns partitions.
func (c *Client) needSubscription(group string, topics []string) error {
	err := c.need(readGroup, group)
	for i := 0; err == nil && i < len(topics); i++ {
		err = c.need(describeTopic, topics[i])
	}
	return err
}

func (b *Broker) consumerGroupDescribe(ctx context.Context, c *Client, req *kmsg.ConsumerGroupDescribeRequest) listAnswer {
	type described = kmsg.ConsumerGroupDescribeResponseGroup
	list := b.newList(c, req.ResponseKind())
	add := func(g described) { list.add(&kmsg.ConsumerGroupDescribeResponse{Groups: []described{g}}, 1) }
	refuse := func(ids []string, err error, message *string) {
		for _, id := range ids {
			add(described{
				Group: id, ErrorCode: protocol.ErrorCode(err), ErrorMessage: message, AuthorizedOperations: operationsNotAsked,
			})
		}
	}
	if len(req.Groups) > b.scaled(maxNamedGroups) {
		refuse(req.Groups[:1], kerr.InvalidRequest, nil)
		return list
	}
	allowed, denied := sift(c, describeGroup, req.Groups, itself)
	refuse(denied, kerr.GroupAuthorizationFailed, nil)
	ids := slices.DeleteFunc(slices.Clone(allowed), func(id string) bool { return id == "" })
	refuse(make([]string, len(allowed)-len(ids)), kerr.InvalidGroupID, nil) // Kafka answers these first
	describe := func(ids []string) ([]described, error) {
		return b.Groups.DescribeConsumers(ctx, ids, b.scaled(maxAnswerBytes))
	}
	left, err := describeInTurns(list, ids, describe, func(g described) int16 { return g.ErrorCode }, func(g described) {
		if c.deniedAssignedTopic(g.Members) {
			refuse([]string{g.Group}, kerr.TopicAuthorizationFailed, new(hiddenAssignment))
			return
		}
		if req.IncludeAuthorizedOperations && g.ErrorCode == 0 {
			g.AuthorizedOperations = c.operations(acl.Group, g.Group)
		}
		add(g)
	})
	refuse(left, err, nil)
	return list
}

const hiddenAssignment = "The group has described topic(s) that the client is not authorized to describe."

func (c *Client) deniedAssignedTopic(members []kmsg.ConsumerGroupDescribeResponseGroupMember) bool {
	denied := func(t kmsg.AssignmentTopicPartition) bool { return c.need(describeTopic, t.Topic) != nil }
	return slices.ContainsFunc(members, func(m kmsg.ConsumerGroupDescribeResponseGroupMember) bool {
		return slices.ContainsFunc(m.Assignment.TopicPartitions, denied) || slices.ContainsFunc(m.TargetAssignment.TopicPartitions, denied)
	})
}
