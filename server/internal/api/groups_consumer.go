package api

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/protocol"
)

func (b *Broker) consumerGroupHeartbeat(ctx context.Context, c *Client, req *kmsg.ConsumerGroupHeartbeatRequest) *kmsg.ConsumerGroupHeartbeatResponse {
	resp, err := b.Groups.ConsumerHeartbeat(ctx, c.asMember(), req)
	if err != nil {
		return &kmsg.ConsumerGroupHeartbeatResponse{ErrorCode: protocol.ErrorCode(err), ErrorMessage: protocol.ErrorMessage(err)}
	}
	return resp
}

func (b *Broker) consumerGroupDescribe(ctx context.Context, _ *Client, req *kmsg.ConsumerGroupDescribeRequest) *kmsg.ConsumerGroupDescribeResponse {
	resp := kmsg.NewPtrConsumerGroupDescribeResponse()
	refuse := func(ids []string, err error) *kmsg.ConsumerGroupDescribeResponse {
		for _, id := range ids {
			g := kmsg.NewConsumerGroupDescribeResponseGroup()
			g.Group, g.ErrorCode = id, protocol.ErrorCode(err)
			resp.Groups = append(resp.Groups, g)
		}
		return resp
	}
	if len(req.Groups) > maxNamedGroups {
		return refuse(req.Groups[:1], kerr.InvalidRequest)
	}
	ids := slices.DeleteFunc(slices.Clone(req.Groups), func(id string) bool { return id == "" })
	refuse(make([]string, len(req.Groups)-len(ids)), kerr.InvalidGroupID) // Kafka answers these first
	groups, err := b.Groups.DescribeConsumers(ctx, ids, maxAnswerBytes)
	if err != nil {
		return refuse(ids, err)
	}
	for _, g := range groups {
		if req.IncludeAuthorizedOperations && g.ErrorCode == 0 {
			g.AuthorizedOperations = groupOperations
		}
		resp.Groups = append(resp.Groups, g)
	}
	return resp
}
