package kafka

import (
	"cmp"
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/catalog"
	"skerry/internal/coordinator/txn"
	"skerry/internal/coordinator/txn/state"
	"skerry/protocol"
)

var transactionRoutes = []route{
	serve(0, 5, (*Broker).addPartitionsToTxn, writeTransaction, writeTopic, actAsBroker),
	serve(0, 4, (*Broker).addOffsetsToTxn, writeTransaction, readGroup),
	serve(0, 6, (*Broker).txnOffsetCommit, writeTransaction, readGroup, readTopic),
	serve(0, 5, (*Broker).endTxn, writeTransaction),
	serve(0, 2, (*Broker).writeTxnMarkers, alterCluster, actAsBroker),
	serve(0, 0, (*Broker).describeTransactions, describeTransaction, describeTopic),
	serve(0, 2, (*Broker).listTransactions, describeTransaction),
}

// A dialect holds the first versions of an API that have each change to transactions.
type dialect struct {
	fenced    int16 // knows PRODUCER_FENCED
	abortable int16 // knows TRANSACTION_ABORTABLE
	implicit  int16 // follows KIP-890
}

const never = 1<<15 - 1

var (
	produceDialect      = dialect{abortable: 11, implicit: 12}
	initDialect         = dialect{fenced: 4, implicit: never}
	enrolDialect        = dialect{fenced: 2, implicit: never}
	offsetCommitDialect = dialect{abortable: 4, implicit: 5}
	endDialect          = dialect{fenced: 2, implicit: 5}
)

func (d dialect) claim(version int16, id string, producerID int64, epoch int16) state.Claim {
	claim := state.Claim{ID: id, Producer: state.Producer{ID: producerID, Epoch: epoch}}
	if version >= d.implicit {
		claim.Flow = state.Implicit
	}
	return claim
}

// translate replaces an error that a version does not know.
func (d dialect) translate(version int16, err error) error {
	switch {
	case version < d.fenced && errors.Is(err, kerr.ProducerFenced):
		return kerr.InvalidProducerEpoch
	case version < d.abortable && errors.Is(err, kerr.TransactionAbortable):
		return kerr.InvalidTxnState
	}
	return err
}

func (b *Broker) initTransactionalID(ctx context.Context, req *kmsg.InitProducerIDRequest) *kmsg.InitProducerIDResponse {
	from := initDialect.claim(req.Version, *req.TransactionalID, req.ProducerID, req.ProducerEpoch)
	if req.Version < 3 {
		from.Producer = state.NoProducer
	}
	producer, err := b.Transactions.Init(ctx, from, req.TransactionTimeoutMillis)
	return &kmsg.InitProducerIDResponse{
		ErrorCode: protocol.ErrorCode(initDialect.translate(req.Version, err)), ProducerID: producer.ID, ProducerEpoch: producer.Epoch,
	}
}

func (b *Broker) endTxn(ctx context.Context, c *Client, req *kmsg.EndTxnRequest) *kmsg.EndTxnResponse {
	if err := c.need(writeTransaction, req.TransactionalID); err != nil {
		return &kmsg.EndTxnResponse{ErrorCode: protocol.ErrorCode(err), ProducerID: -1, ProducerEpoch: -1}
	}
	from := endDialect.claim(req.Version, req.TransactionalID, req.ProducerID, req.ProducerEpoch)
	producer, err := b.Transactions.End(ctx, from, req.Commit)
	return &kmsg.EndTxnResponse{
		ErrorCode: protocol.ErrorCode(endDialect.translate(req.Version, err)), ProducerID: producer.ID, ProducerEpoch: producer.Epoch,
	}
}

func (c *Client) needToCommit(transactionalID, group string) error {
	if err := c.need(writeTransaction, transactionalID); err != nil {
		return err
	}
	return c.need(readGroup, group)
}

func (b *Broker) addOffsetsToTxn(ctx context.Context, c *Client, req *kmsg.AddOffsetsToTxnRequest) *kmsg.AddOffsetsToTxnResponse {
	if err := c.needToCommit(req.TransactionalID, req.Group); err != nil {
		return &kmsg.AddOffsetsToTxnResponse{ErrorCode: protocol.ErrorCode(err)}
	}
	from := enrolDialect.claim(req.Version, req.TransactionalID, req.ProducerID, req.ProducerEpoch)
	err := b.Transactions.AddPartitions(ctx, from, []state.Partition{txn.OffsetsPartition})
	return &kmsg.AddOffsetsToTxnResponse{ErrorCode: protocol.ErrorCode(enrolDialect.translate(req.Version, err))}
}

// From this version AddPartitionsToTxn is what Kafka's brokers send one another: many transactions, perhaps only to be verified.
const firstBatchedAddPartitions = 4

func (b *Broker) addPartitionsToTxn(ctx context.Context, c *Client, req *kmsg.AddPartitionsToTxnRequest) *kmsg.AddPartitionsToTxnResponse {
	resp := kmsg.NewPtrAddPartitionsToTxnResponse()
	if req.Version >= firstBatchedAddPartitions {
		if err := c.need(actAsBroker, theCluster); err != nil {
			resp.ErrorCode = protocol.ErrorCode(err)
			return resp
		}
		for _, t := range req.Transactions {
			resp.Transactions = append(resp.Transactions, b.addPartitions(ctx, c, req.Version, t))
		}
		return resp
	}
	only := kmsg.AddPartitionsToTxnRequestTransaction{TransactionalID: req.TransactionalID, ProducerID: req.ProducerID, ProducerEpoch: req.ProducerEpoch}
	for _, t := range req.Topics {
		only.Topics = append(only.Topics, kmsg.AddPartitionsToTxnRequestTransactionTopic(t))
	}
	for _, t := range b.addPartitions(ctx, c, req.Version, only).Topics {
		topic := kmsg.AddPartitionsToTxnResponseTopic{Topic: t.Topic}
		for _, p := range t.Partitions {
			topic.Partitions = append(topic.Partitions, kmsg.AddPartitionsToTxnResponseTopicPartition(p))
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}

// enrollableTopics returns how to look up the topics that a client adds to a transaction.
func (b *Broker) enrollableTopics(c *Client, version int16, transactionalID string) func(name string) (topic *catalog.Topic, missing error) {
	if version >= firstBatchedAddPartitions { // the right to act as a broker covers them
		return func(name string) (*catalog.Topic, error) { return b.Catalog.Topic(name), kerr.UnknownTopicOrPartition }
	}
	if err := c.need(writeTransaction, transactionalID); err != nil {
		return func(string) (*catalog.Topic, error) { return nil, err }
	}
	return func(name string) (*catalog.Topic, error) { return b.topicFor(c, writeTopic, name) }
}

// addPartitions adds all of the partitions or none.
func (b *Broker) addPartitions(ctx context.Context, c *Client, version int16, req kmsg.AddPartitionsToTxnRequestTransaction) kmsg.AddPartitionsToTxnResponseTransaction {
	resp := kmsg.AddPartitionsToTxnResponseTransaction{TransactionalID: req.TransactionalID}
	var (
		partitions []state.Partition
		results    []*kmsg.AddPartitionsToTxnResponseTransactionTopicPartition // one for each of partitions
		err        error
	)
	find := b.enrollableTopics(c, version, req.TransactionalID)
	for _, t := range req.Topics {
		topic, missing := find(t.Topic)
		answers := make([]kmsg.AddPartitionsToTxnResponseTransactionTopicPartition, len(t.Partitions))
		resp.Topics = append(resp.Topics, kmsg.AddPartitionsToTxnResponseTransactionTopic{Topic: t.Topic, Partitions: answers})
		for i, index := range t.Partitions {
			answers[i].Partition = index
			if topic.Partition(index) == nil {
				answers[i].ErrorCode, err = protocol.ErrorCode(missing), kerr.OperationNotAttempted
				continue
			}
			partitions, results = append(partitions, state.Partition{Topic: topic.Name, Index: index}), append(results, &answers[i])
		}
	}
	from := enrolDialect.claim(version, req.TransactionalID, req.ProducerID, req.ProducerEpoch)
	var verified *state.Record
	switch {
	case err != nil:
	case req.VerifyOnly:
		verified, err = b.Transactions.Verify(ctx, from)
	default:
		err = b.Transactions.AddPartitions(ctx, from, partitions)
	}
	for i, result := range results {
		var outside error
		if verified != nil && !verified.Includes(partitions[i]) {
			outside = kerr.TransactionAbortable
		}
		result.ErrorCode = protocol.ErrorCode(cmp.Or(enrolDialect.translate(version, err), outside))
	}
	return resp
}
