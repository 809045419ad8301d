package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func (b *Broker) initProducerID(ctx context.Context, _ *Client, req *kmsg.InitProducerIDRequest) *kmsg.InitProducerIDResponse {
	resp := kmsg.NewPtrInitProducerIDResponse()
	resp.ProducerID, resp.ProducerEpoch = -1, -1
	switch {
	case req.Version >= 3 && (req.ProducerID == -1) != (req.ProducerEpoch == -1):
		resp.ErrorCode = kerr.InvalidRequest.Code
	case req.TransactionalID != nil:
		return b.initTransactionalID(ctx, req)
	case b.Store.Err() != nil:
		resp.ErrorCode = kerr.CoordinatorNotAvailable.Code // only a writable store's ids are sure to be new
	default:
		resp.ProducerID, resp.ProducerEpoch = b.Store.NewID(), 0
	}
	return resp
}
