package groups

import (
	"cmp"
	"context"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/protocol"
	"skerry/server/internal/kafka/api"
)

// These are the kinds of key that FindCoordinator takes.
const (
	groupKey = iota
	transactionKey
	shareKey
)

const firstFindCoordinatorWithKeys = 4

func (h *handler) findCoordinator(
	ctx context.Context, c *api.Client, req *kmsg.FindCoordinatorRequest,
) *kmsg.FindCoordinatorResponse {
	// A client that is denied every key must not cause an internal topic to be made.
	prepare := sync.OnceValue(func() error { return h.prepareCoordinator(ctx, req.CoordinatorType) })
	find := func(key string) kmsg.FindCoordinatorResponseCoordinator {
		if err := needCoordinator(c, req.CoordinatorType, key); err != nil && req.CoordinatorType == shareKey {
			return noCoordinator(key, err) // Kafka words only this denial
		} else if err != nil {
			return kmsg.FindCoordinatorResponseCoordinator{
				Key: key, NodeID: -1, Port: -1, ErrorCode: protocol.ErrorCode(err), ErrorMessage: new(""),
			}
		}
		if err := prepare(); err != nil {
			return noCoordinator(key, err)
		}
		return kmsg.FindCoordinatorResponseCoordinator{
			Key: key, NodeID: h.settings().NodeID, Host: c.BrokerHost, Port: c.BrokerPort, ErrorMessage: new(""),
		}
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
	case len(keys) > c.Scaled(api.MaxNamedGroups):
		resp.Coordinators = append(resp.Coordinators, noCoordinator(keys[0],
			protocol.Errorf(kerr.InvalidRequest, "A request may name at most %d keys.", c.Scaled(api.MaxNamedGroups))))
	default:
		for _, key := range keys {
			resp.Coordinators = append(resp.Coordinators, find(key))
		}
	}
	return resp
}

func noCoordinator(key string, err error) kmsg.FindCoordinatorResponseCoordinator {
	return kmsg.FindCoordinatorResponseCoordinator{
		Key: key, NodeID: -1, Port: -1, ErrorCode: protocol.ErrorCode(err), ErrorMessage: protocol.ErrorMessage(err),
	}
}

func needCoordinator(c *api.Client, kind int8, key string) error {
	switch kind {
	case groupKey:
		return c.Need(api.DescribeGroup, key)
	case transactionKey:
		return c.Need(api.DescribeTransaction, key)
	case shareKey:
		return c.Need(api.ActAsBroker, api.TheCluster)
	}
	return nil
}

func (h *handler) prepareCoordinator(ctx context.Context, kind int8) error {
	switch kind {
	case groupKey:
		return h.groups.Prepare(ctx)
	case transactionKey:
		return h.transactions.Prepare(ctx)
	case shareKey:
		return h.shares.Prepare(ctx)
	}
	return protocol.Errorf(kerr.InvalidRequest, "Unknown coordinator type %d.", kind)
}
