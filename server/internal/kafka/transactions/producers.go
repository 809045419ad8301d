package transactions

import (
	"context"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/base/memory"
	"skerry/protocol"
	"skerry/server/internal/kafka/api"
)

func (h *handler) initProducerID(
	ctx context.Context, c *api.Client, req *kmsg.InitProducerIDRequest,
) *kmsg.InitProducerIDResponse {
	resp := kmsg.NewPtrInitProducerIDResponse()
	resp.ProducerID, resp.ProducerEpoch = -1, -1
	switch denial := needProducerID(c, req.TransactionalID); {
	case denial != nil:
		resp.ErrorCode = protocol.ErrorCode(denial)
	case req.Version >= 3 && (req.ProducerID == -1) != (req.ProducerEpoch == -1):
		resp.ErrorCode = kerr.InvalidRequest.Code
	case req.TransactionalID != nil:
		resp = h.initTransactionalID(ctx, req)
		if resp.ErrorCode == 0 && resp.ProducerEpoch == 0 {
			c.NoteCreated(memory.TransactionalIDs, *req.TransactionalID)
		}
	case !h.store.Writable():
		resp.ErrorCode = kerr.CoordinatorNotAvailable.Code // only a writable store's ids are sure to be new
	default:
		resp.ProducerID, resp.ProducerEpoch = h.store.NewProducerID(), 0
		c.NoteCreated(memory.Producers, strconv.FormatInt(resp.ProducerID, 10))
	}
	return resp
}

// needProducerID lets a client that may write to any topic do so idempotently (KIP-679).
func needProducerID(c *api.Client, transactionalID *string) error {
	switch {
	case transactionalID != nil:
		return c.Need(api.WriteTransaction, *transactionalID)
	case c.MayAny(api.WriteTopic):
		return nil
	}
	return c.Need(api.WriteIdempotently, api.TheCluster)
}
