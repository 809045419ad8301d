package transactions

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/catalog"
	"skerry/internal/coordinator/txn"
	"skerry/internal/coordinator/txn/state"
	"skerry/protocol"
	"skerry/server/internal/kafka/api"
)

var (
	initVersions = api.TxnVersions{Fenced: 4, Implicit: api.Never}
	addVersions  = api.TxnVersions{Fenced: 2, Implicit: api.Never}
	endVersions  = api.TxnVersions{Fenced: 2, Implicit: 5}
)

func (h *handler) initTransactionalID(
	ctx context.Context, req *kmsg.InitProducerIDRequest,
) *kmsg.InitProducerIDResponse {
	from := initVersions.Claim(req.Version, *req.TransactionalID, req.ProducerID, req.ProducerEpoch)
	if req.Version < 3 {
		from.Producer = state.NoProducer
	}
	producer, err := h.transactions.Init(ctx, from, req.TransactionTimeoutMillis)
	return &kmsg.InitProducerIDResponse{
		ErrorCode: protocol.ErrorCode(initVersions.Translate(req.Version, err)), ProducerID: producer.ID,
		ProducerEpoch: producer.Epoch,
	}
}

func (h *handler) endTxn(ctx context.Context, c *api.Client, req *kmsg.EndTxnRequest) *kmsg.EndTxnResponse {
	if err := c.Need(api.WriteTransaction, req.TransactionalID); err != nil {
		return &kmsg.EndTxnResponse{ErrorCode: protocol.ErrorCode(err), ProducerID: -1, ProducerEpoch: -1}
	}
	from := endVersions.Claim(req.Version, req.TransactionalID, req.ProducerID, req.ProducerEpoch)
	producer, err := h.transactions.End(ctx, from, req.Commit)
	return &kmsg.EndTxnResponse{
		ErrorCode: protocol.ErrorCode(endVersions.Translate(req.Version, err)), ProducerID: producer.ID,
		ProducerEpoch: producer.Epoch,
	}
}

func (h *handler) addOffsetsToTxn(
	ctx context.Context, c *api.Client, req *kmsg.AddOffsetsToTxnRequest,
) *kmsg.AddOffsetsToTxnResponse {
	if err := c.NeedToCommit(req.TransactionalID, req.Group); err != nil {
		return &kmsg.AddOffsetsToTxnResponse{ErrorCode: protocol.ErrorCode(err)}
	}
	from := addVersions.Claim(req.Version, req.TransactionalID, req.ProducerID, req.ProducerEpoch)
	err := h.transactions.AddPartitions(ctx, from, []state.Partition{txn.OffsetsPartition})
	return &kmsg.AddOffsetsToTxnResponse{ErrorCode: protocol.ErrorCode(addVersions.Translate(req.Version, err))}
}

// From this version on, AddPartitionsToTxn is a request between Kafka's brokers. It has many transactions, and may ask
// only to verify them.
const firstBatchedAddPartitions = 4

func (h *handler) addPartitionsToTxn(
	ctx context.Context, c *api.Client, req *kmsg.AddPartitionsToTxnRequest,
) *kmsg.AddPartitionsToTxnResponse {
	resp := kmsg.NewPtrAddPartitionsToTxnResponse()
	if req.Version >= firstBatchedAddPartitions {
		if err := c.Need(api.ActAsBroker, api.TheCluster); err != nil {
			resp.ErrorCode = protocol.ErrorCode(err)
			return resp
		}
		for _, t := range req.Transactions {
			resp.Transactions = append(resp.Transactions, h.addPartitions(ctx, c, req.Version, t))
		}
		return resp
	}
	only := kmsg.AddPartitionsToTxnRequestTransaction{
		TransactionalID: req.TransactionalID, ProducerID: req.ProducerID, ProducerEpoch: req.ProducerEpoch,
	}
	for _, t := range req.Topics {
		only.Topics = append(only.Topics, kmsg.AddPartitionsToTxnRequestTransactionTopic(t))
	}
	for _, t := range h.addPartitions(ctx, c, req.Version, only).Topics {
		topic := kmsg.AddPartitionsToTxnResponseTopic{Topic: t.Topic}
		for _, p := range t.Partitions {
			topic.Partitions = append(topic.Partitions, kmsg.AddPartitionsToTxnResponseTopicPartition(p))
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}

// topicFinder returns how to look up the topics that a client adds to a transaction.
func (h *handler) topicFinder(
	c *api.Client, version int16, transactionalID string,
) func(name string) (topic *catalog.Topic, missing error) {
	if version >= firstBatchedAddPartitions { // the right to act as a broker covers them
		return func(name string) (*catalog.Topic, error) { return h.catalog.Topic(name), kerr.UnknownTopicOrPartition }
	}
	if err := c.Need(api.WriteTransaction, transactionalID); err != nil {
		return func(string) (*catalog.Topic, error) { return nil, err }
	}
	return func(name string) (*catalog.Topic, error) { return c.TopicFor(api.WriteTopic, name) }
}

// addPartitions adds all of the partitions or none.
func (h *handler) addPartitions(
	ctx context.Context, c *api.Client, version int16, req kmsg.AddPartitionsToTxnRequestTransaction,
) kmsg.AddPartitionsToTxnResponseTransaction {
	resp := kmsg.AddPartitionsToTxnResponseTransaction{TransactionalID: req.TransactionalID}
	var (
		partitions []state.Partition
		results    []*kmsg.AddPartitionsToTxnResponseTransactionTopicPartition // one for each of partitions
		err        error
	)
	find := h.topicFinder(c, version, req.TransactionalID)
	for _, t := range req.Topics {
		topic, missing := find(t.Topic)
		answers := make([]kmsg.AddPartitionsToTxnResponseTransactionTopicPartition, len(t.Partitions))
		resp.Topics = append(resp.Topics,
			kmsg.AddPartitionsToTxnResponseTransactionTopic{Topic: t.Topic, Partitions: answers})
		for i, index := range t.Partitions {
			answers[i].Partition = index
			if topic.Partition(index) == nil {
				answers[i].ErrorCode, err = protocol.ErrorCode(missing), kerr.OperationNotAttempted
				continue
			}
			partitions, results =
				append(partitions, state.Partition{Topic: topic.Name, Index: index}), append(results, &answers[i])
		}
	}
	from := addVersions.Claim(version, req.TransactionalID, req.ProducerID, req.ProducerEpoch)
	var verified *state.Record
	switch {
	case err != nil:
	case req.VerifyOnly:
		verified, err = h.transactions.Verify(ctx, from)
	default:
		err = h.transactions.AddPartitions(ctx, from, partitions)
	}
	for i, result := range results {
		var outside error
		if verified != nil && !verified.Includes(partitions[i]) {
			outside = kerr.TransactionAbortable
		}
		result.ErrorCode = protocol.ErrorCode(cmp.Or(addVersions.Translate(version, err), outside))
	}
	return resp
}
