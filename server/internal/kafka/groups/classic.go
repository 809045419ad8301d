package kafka

import (
	"cmp"
	"context"
	"sync"

	"skerry/internal/coordinator/caller"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/base/memory"
	"skerry/internal/coordinator/group/classic"
	"skerry/protocol"
)

var groupRoutes = []route{
	serve(0, 6, (*Broker).findCoordinator, describeGroup, describeTransaction, actAsBroker),
	serve(0, 9, (*Broker).joinGroup, readGroup),
	serve(0, 5, (*Broker).syncGroup, readGroup),
	serve(0, 4, (*Broker).heartbeat, readGroup),
	serve(0, 5, (*Broker).leaveGroup, readGroup),
	serve(0, 10, (*Broker).offsetCommit, readGroup, readTopic),
	serve(0, 10, (*Broker).offsetFetch, describeGroup, describeTopic),
	serve(0, 0, (*Broker).offsetDelete, deleteGroup, readTopic),
	serve(0, 5, (*Broker).listGroups, describeCluster, describeGroup),
	serve(0, 6, (*Broker).describeGroups, describeGroup),
	serve(0, 3, (*Broker).deleteGroups, deleteGroup),
	serve(0, 1, (*Broker).consumerGroupHeartbeat, readGroup, describeTopic),
	serve(0, 1, (*Broker).consumerGroupDescribe, describeGroup, describeTopic),
}

// The kinds of key that FindCoordinator takes.
const (
	groupKey = iota
	transactionKey
	shareKey
)

const firstFindCoordinatorWithKeys = 4

func (b *Broker) findCoordinator(ctx context.Context, c *Client, req *kmsg.FindCoordinatorRequest) *kmsg.FindCoordinatorResponse {
	// A client that is denied every key must not cause an internal topic to be made.
	prepare := sync.OnceValue(func() error { return b.prepareCoordinator(ctx, req.CoordinatorType) })
	find := func(key string) kmsg.FindCoordinatorResponseCoordinator {
		if err := c.needCoordinator(req.CoordinatorType, key); err != nil && req.CoordinatorType == shareKey {
			return noCoordinator(key, err) // Kafka words only this denial
		} else if err != nil {
			return kmsg.FindCoordinatorResponseCoordinator{Key: key, NodeID: -1, Port: -1, ErrorCode: protocol.ErrorCode(err), ErrorMessage: new("")}
		}
		if err := prepare(); err != nil {
			return noCoordinator(key, err)
		}
		return kmsg.FindCoordinatorResponseCoordinator{Key: key, NodeID: b.settings().NodeID, Host: c.BrokerHost, Port: c.BrokerPort, ErrorMessage: new("")}
	}
	resp := kmsg.NewPtrFindCoordinatorResponse()
	switch keys := req.CoordinatorKeys; {
	case req.Version < firstFindCoordinatorWithKeys:
		found := find(req.CoordinatorKey)
		resp.ErrorCode, resp.NodeID, resp.Host, resp.Port = found.ErrorCode, found.NodeID, found.Host, found.Port
		resp.ErrorMessage = new("NONE") // Kafka's text for no error
		if found.ErrorCode != 0 {
			resp.ErrorMessage = new(cmp.Or(*found.ErrorMessage, kerr.TypedErrorForCode(found.ErrorCode).Description))
		}
	case len(keys) > b.scaled(maxNamedGroups):
		resp.Coordinators = append(resp.Coordinators, noCoordinator(keys[0], protocol.Errorf(kerr.InvalidRequest, "A request may name at most %d keys.", b.scaled(maxNamedGroups))))
	default:
		for _, key := range keys {
			resp.Coordinators = append(resp.Coordinators, find(key))
		}
	}
	return resp
}

func noCoordinator(key string, err error) kmsg.FindCoordinatorResponseCoordinator {
	return kmsg.FindCoordinatorResponseCoordinator{Key: key, NodeID: -1, Port: -1, ErrorCode: protocol.ErrorCode(err), ErrorMessage: protocol.ErrorMessage(err)}
}

func (c *Client) needCoordinator(kind int8, key string) error {
	switch kind {
	case groupKey:
		return c.need(describeGroup, key)
	case transactionKey:
		return c.need(describeTransaction, key)
	case shareKey:
		return c.need(actAsBroker, theCluster)
	}
	return nil
}

func (b *Broker) prepareCoordinator(ctx context.Context, kind int8) error {
	switch kind {
	case groupKey:
		return b.Groups.Prepare(ctx)
	case transactionKey:
		return b.Transactions.Prepare(ctx)
	case shareKey:
		return b.Shares.Prepare(ctx)
	}
	return protocol.Errorf(kerr.InvalidRequest, "Unknown coordinator type %d.", kind)
}

func (b *Broker) joinGroup(ctx context.Context, c *Client, req *kmsg.JoinGroupRequest) *kmsg.JoinGroupResponse {
	if err := c.need(readGroup, req.Group); err != nil {
		return classic.JoinError("", err)
	}
	defer b.watchGroup(c, memory.Groups, b.Groups.Has, req.Group)()
	return b.Groups.Join(ctx, c.asMember(), req, c.release)
}

func (c *Client) asMember() caller.Client {
	// Tools expect the slash that Java puts before an address.
	return caller.Client{ID: c.ID, Host: "/" + c.Host, Connection: c.connection}
}

func (b *Broker) syncGroup(ctx context.Context, c *Client, req *kmsg.SyncGroupRequest) *kmsg.SyncGroupResponse {
	if err := c.need(readGroup, req.Group); err != nil {
		return &kmsg.SyncGroupResponse{ErrorCode: protocol.ErrorCode(err)}
	}
	return b.Groups.Sync(ctx, req, c.release)
}

func (b *Broker) heartbeat(ctx context.Context, c *Client, req *kmsg.HeartbeatRequest) *kmsg.HeartbeatResponse {
	if err := c.need(readGroup, req.Group); err != nil {
		return &kmsg.HeartbeatResponse{ErrorCode: protocol.ErrorCode(err)}
	}
	from := caller.Member{Group: req.Group, Generation: req.Generation, MemberID: req.MemberID, InstanceID: req.InstanceID}
	return &kmsg.HeartbeatResponse{ErrorCode: protocol.ErrorCode(b.Groups.Heartbeat(ctx, from))}
}

func (b *Broker) leaveGroup(ctx context.Context, c *Client, req *kmsg.LeaveGroupRequest) *kmsg.LeaveGroupResponse {
	if err := c.need(readGroup, req.Group); err != nil {
		return &kmsg.LeaveGroupResponse{ErrorCode: protocol.ErrorCode(err)}
	}
	return b.Groups.Leave(ctx, req)
}
