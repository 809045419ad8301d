package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/group/classic"
	"skerry/protocol"
)

var groupRoutes = []route{
	serve(0, 6, (*Broker).findCoordinator),
	serve(0, 9, (*Broker).joinGroup),
	serve(0, 5, (*Broker).syncGroup),
	serve(0, 4, (*Broker).heartbeat),
	serve(0, 5, (*Broker).leaveGroup),
	serve(0, 10, (*Broker).offsetCommit),
	serve(0, 10, (*Broker).offsetFetch),
	serve(0, 0, (*Broker).offsetDelete),
	serve(0, 5, (*Broker).listGroups),
	serve(0, 6, (*Broker).describeGroups),
	serve(0, 3, (*Broker).deleteGroups),
	serve(0, 1, (*Broker).consumerGroupHeartbeat),
	serve(0, 1, (*Broker).consumerGroupDescribe),
}

// The kinds of key that FindCoordinator takes.
const (
	groupKey = iota
	transactionKey
	shareKey
)

func (b *Broker) findCoordinator(ctx context.Context, c *Client, req *kmsg.FindCoordinatorRequest) *kmsg.FindCoordinatorResponse {
	var err error
	switch req.CoordinatorType {
	case groupKey:
		err = b.Groups.Prepare(ctx)
	case transactionKey:
		err = b.Transactions.Prepare(ctx)
	case shareKey:
		err = protocol.Errorf(kerr.InvalidRequest, "This broker does not support share groups.")
	default:
		err = protocol.Errorf(kerr.InvalidRequest, "Unknown coordinator type %d.", req.CoordinatorType)
	}
	keys := req.CoordinatorKeys
	if len(keys) > maxNamedGroups {
		keys, err = keys[:1], protocol.Errorf(kerr.InvalidRequest, "A request may name at most %d keys.", maxNamedGroups)
	}

	found := kmsg.FindCoordinatorResponseCoordinator{NodeID: b.settings().NodeID, Host: c.BrokerHost, Port: c.BrokerPort, ErrorMessage: new("")}
	if err != nil {
		found = kmsg.FindCoordinatorResponseCoordinator{NodeID: -1, Port: -1, ErrorCode: protocol.ErrorCode(err), ErrorMessage: protocol.ErrorMessage(err)}
	}
	resp := &kmsg.FindCoordinatorResponse{
		ErrorCode: found.ErrorCode, ErrorMessage: found.ErrorMessage,
		NodeID: found.NodeID, Host: found.Host, Port: found.Port,
	}
	if err == nil {
		resp.ErrorMessage = new("NONE") // Kafka's text for no error, below version 4
	}
	for _, found.Key = range keys {
		resp.Coordinators = append(resp.Coordinators, found)
	}
	return resp
}

func (b *Broker) joinGroup(ctx context.Context, c *Client, req *kmsg.JoinGroupRequest) *kmsg.JoinGroupResponse {
	return b.Groups.Join(ctx, c.asMember(), req, c.release)
}

func (c *Client) asMember() classic.Client {
	// Tools expect the slash that Java puts before an address.
	return classic.Client{ID: c.ID, Host: "/" + c.Host, Connection: c.connection}
}

func (b *Broker) syncGroup(ctx context.Context, c *Client, req *kmsg.SyncGroupRequest) *kmsg.SyncGroupResponse {
	return b.Groups.Sync(ctx, req, c.release)
}

func (b *Broker) heartbeat(ctx context.Context, _ *Client, req *kmsg.HeartbeatRequest) *kmsg.HeartbeatResponse {
	from := classic.Sender{Group: req.Group, Generation: req.Generation, MemberID: req.MemberID, InstanceID: req.InstanceID}
	return &kmsg.HeartbeatResponse{ErrorCode: protocol.ErrorCode(b.Groups.Heartbeat(ctx, from))}
}

func (b *Broker) leaveGroup(ctx context.Context, _ *Client, req *kmsg.LeaveGroupRequest) *kmsg.LeaveGroupResponse {
	return b.Groups.Leave(ctx, req)
}
