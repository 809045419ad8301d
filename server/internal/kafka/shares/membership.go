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

var shareRoutes = []route{
	serve(1, 1, (*Broker).shareGroupHeartbeat, readGroup, describeTopic),
	serve(1, 1, (*Broker).shareGroupDescribe, describeGroup, describeTopic),
	serve(1, 2, (*Broker).shareFetch, readGroup, readTopic),
	serve(1, 2, (*Broker).shareAcknowledge, readGroup, readTopic),
	serve(0, 1, (*Broker).describeShareGroupOffsets, describeGroup, describeTopic),
	serve(0, 0, (*Broker).alterShareGroupOffsets, readGroup, readTopic),
	serve(0, 0, (*Broker).deleteShareGroupOffsets, deleteGroup, readTopic),
}

func (b *Broker) shareGroupHeartbeat(ctx context.Context, c *Client, req *kmsg.ShareGroupHeartbeatRequest) *kmsg.ShareGroupHeartbeatResponse {
	if err := c.needSubscription(req.GroupID, req.SubscribedTopicNames); err != nil {
		return &kmsg.ShareGroupHeartbeatResponse{ErrorCode: protocol.ErrorCode(err)}
	}
	defer b.watchGroup(c, memory.ShareGroups, b.Shares.Has, req.GroupID)()
	resp, err := b.Shares.Heartbeat(ctx, c.asMember(), req)
	if err != nil {
		return &kmsg.ShareGroupHeartbeatResponse{ErrorCode: protocol.ErrorCode(err), ErrorMessage: protocol.ErrorMessage(err)}
	}
	return resp
}

func (b *Broker) shareGroupDescribe(ctx context.Context, c *Client, req *kmsg.ShareGroupDescribeRequest) listAnswer {
	type described = kmsg.ShareGroupDescribeResponseGroup
	list := b.newList(c, req.ResponseKind())
	add := func(g described) { list.add(&kmsg.ShareGroupDescribeResponse{Groups: []described{g}}, 1) }
	refuse := func(ids []string, err error, message *string) {
		for _, id := range ids {
			add(described{
				GroupID: id, ErrorCode: protocol.ErrorCode(err), ErrorMessage: message, AuthorizedOperations: operationsNotAsked,
			})
		}
	}
	if len(req.GroupIDs) > b.scaled(maxNamedGroups) {
		refuse(req.GroupIDs[:1], kerr.InvalidRequest, nil)
		return list
	}
	allowed, denied := sift(c, describeGroup, req.GroupIDs, itself)
	refuse(denied, kerr.GroupAuthorizationFailed, nil)
	ids := slices.DeleteFunc(slices.Clone(allowed), func(id string) bool { return id == "" })
	refuse(make([]string, len(allowed)-len(ids)), kerr.InvalidGroupID, nil)
	describe := func(ids []string) ([]described, error) {
		groups, err := b.Shares.Describe(ctx, ids, b.scaled(maxAnswerBytes))
		if err != nil {
			return nil, kerr.CoordinatorNotAvailable
		}
		return groups, nil
	}
	left, err := describeInTurns(list, ids, describe, func(g described) int16 { return g.ErrorCode }, func(g described) {
		if slices.ContainsFunc(g.Members, c.deniedSharedTopic) {
			refuse([]string{g.GroupID}, kerr.TopicAuthorizationFailed, new(hiddenAssignment))
			return
		}
		if req.IncludeAuthorizedOperations && g.ErrorCode == 0 {
			g.AuthorizedOperations = c.operations(acl.Group, g.GroupID)
		}
		add(g)
	})
	refuse(left, err, nil)
	return list
}

func (c *Client) deniedSharedTopic(m kmsg.ShareGroupDescribeResponseGroupMember) bool {
	return slices.ContainsFunc(m.Assignment.TopicPartitions, func(t kmsg.ShareGroupDescribeResponseGroupMemberAssignmentTopicPartition) bool {
		return c.need(describeTopic, t.Topic) != nil
	})
}

// allGroups lists the groups of every kind.
func (b *Broker) allGroups(ctx context.Context) ([]kmsg.ListGroupsResponseGroup, error) {
	groups, err := b.Groups.List(ctx)
	if err != nil {
		return nil, err
	}
	shared, err := b.Shares.List(ctx)
	return append(groups, shared...), err
}

// deleteAnyGroups deletes groups of every kind, and returns an error or nil for each.
func (b *Broker) deleteAnyGroups(ctx context.Context, ids []string) []error {
	errs := b.Groups.Delete(ctx, ids)
	for i, id := range ids {
		if errs[i] != nil && b.Shares.Has(id) {
			errs[i] = b.Shares.Delete(ctx, id)
		}
	}
	return errs
}

func entriesInShareRequest(request kmsg.Request) (n int) {
	switch req := request.(type) {
	case *kmsg.ShareGroupHeartbeatRequest:
		return len(req.SubscribedTopicNames)
	case *kmsg.ShareFetchRequest:
		return sumOver(req.Topics, func(t kmsg.ShareFetchRequestTopic) int { return len(t.Partitions) }) +
			sumOver(req.ForgottenTopicsData, func(t kmsg.ShareFetchRequestForgottenTopicsData) int { return len(t.Partitions) })
	case *kmsg.ShareAcknowledgeRequest:
		return sumOver(req.Topics, func(t kmsg.ShareAcknowledgeRequestTopic) int { return len(t.Partitions) })
	case *kmsg.DescribeShareGroupOffsetsRequest:
		return sumOver(req.Groups, func(g kmsg.DescribeShareGroupOffsetsRequestGroup) int {
			return sumOver(g.Topics, func(t kmsg.DescribeShareGroupOffsetsRequestGroupTopic) int { return len(t.Partitions) })
		})
	case *kmsg.AlterShareGroupOffsetsRequest:
		return sumOver(req.Topics, func(t kmsg.AlterShareGroupOffsetsRequestTopic) int { return len(t.Partitions) })
	case *kmsg.DeleteShareGroupOffsetsRequest:
		return len(req.Topics)
	}
	return 0
}
