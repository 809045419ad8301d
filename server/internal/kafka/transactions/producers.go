package kafka

import (
	"context"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/base/memory"
	"skerry/protocol"
)

func (b *Broker) initProducerID(ctx context.Context, c *Client, req *kmsg.InitProducerIDRequest) *kmsg.InitProducerIDResponse {
	resp := kmsg.NewPtrInitProducerIDResponse()
	resp.ProducerID, resp.ProducerEpoch = -1, -1
	switch denial := c.needProducerID(req.TransactionalID); {
	case denial != nil:
		resp.ErrorCode = protocol.ErrorCode(denial)
	case req.Version >= 3 && (req.ProducerID == -1) != (req.ProducerEpoch == -1):
		resp.ErrorCode = kerr.InvalidRequest.Code
	case req.TransactionalID != nil:
		resp = b.initTransactionalID(ctx, req)
		if resp.ErrorCode == 0 && resp.ProducerEpoch == 0 {
			b.noteMade(c, memory.TransactionalIDs, *req.TransactionalID)
		}
	case !b.Store.Writable():
		resp.ErrorCode = kerr.CoordinatorNotAvailable.Code // only a writable store's ids are sure to be new
	default:
		resp.ProducerID, resp.ProducerEpoch = b.Store.NewProducerID(), 0
		b.noteMade(c, memory.Producers, strconv.FormatInt(resp.ProducerID, 10))
	}
	return resp
}

// needProducerID lets a client that may write to any topic do so idempotently (KIP-679).
func (c *Client) needProducerID(transactionalID *string) error {
	switch {
	case transactionalID != nil:
		return c.need(writeTransaction, *transactionalID)
	case c.MayAny(writeTopic):
		return nil
	}
	return c.need(writeIdempotently, theCluster)
}
