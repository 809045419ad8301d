package api

import (
	"cmp"
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/txn"
	"skerry/internal/txn/state"
	"skerry/protocol"
)

var transactionRoutes = []route{
	serve(0, 5, (*Broker).addPartitionsToTxn),
	serve(0, 4, (*Broker).addOffsetsToTxn),
	serve(0, 6, (*Broker).txnOffsetCommit),
	serve(0, 5, (*Broker).endTxn),
	serve(0, 2, (*Broker).writeTxnMarkers),
	serve(0, 0, (*Broker).describeTransactions),
	serve(0, 2, (*Broker).listTransactions),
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
		from.Producer = state.Nobody
	}
	producer, err := b.Transactions.Init(ctx, from, req.TransactionTimeoutMillis)
	return &kmsg.InitProducerIDResponse{
		ErrorCode: protocol.ErrorCode(initDialect.translate(req.Version, err)), ProducerID: producer.ID, ProducerEpoch: producer.Epoch,
	}
}

func (b *Broker) endTxn(ctx context.Context, _ *Client, req *kmsg.EndTxnRequest) *kmsg.EndTxnResponse {
	from := endDialect.claim(req.Version, req.TransactionalID, req.ProducerID, req.ProducerEpoch)
	producer, err := b.Transactions.End(ctx, from, req.Commit)
	return &kmsg.EndTxnResponse{
		ErrorCode: protocol.ErrorCode(endDialect.translate(req.Version, err)), ProducerID: producer.ID, ProducerEpoch: producer.Epoch,
	}
}

func (b *Broker) addOffsetsToTxn(ctx context.Context, _ *Client, req *kmsg.AddOffsetsToTxnRequest) *kmsg.AddOffsetsToTxnResponse {
	from := enrolDialect.claim(req.Version, req.TransactionalID, req.ProducerID, req.ProducerEpoch)
	err := b.Transactions.Enrol(ctx, from, []state.Partition{txn.OffsetsPartition})
	return &kmsg.AddOffsetsToTxnResponse{ErrorCode: protocol.ErrorCode(enrolDialect.translate(req.Version, err))}
}

// From this version AddPartitionsToTxn is what Kafka's brokers send one another: many transactions, perhaps only to be verified.
const firstBatchedAddPartitions = 4

func (b *Broker) addPartitionsToTxn(ctx context.Context, _ *Client, req *kmsg.AddPartitionsToTxnRequest) *kmsg.AddPartitionsToTxnResponse {
	resp := kmsg.NewPtrAddPartitionsToTxnResponse()
	if req.Version >= firstBatchedAddPartitions {
		for _, t := range req.Transactions {
			resp.Transactions = append(resp.Transactions, b.addPartitions(ctx, req.Version, t))
		}
		return resp
	}
	only := kmsg.AddPartitionsToTxnRequestTransaction{TransactionalID: req.TransactionalID, ProducerID: req.ProducerID, ProducerEpoch: req.ProducerEpoch}
	for _, t := range req.Topics {
		only.Topics = append(only.Topics, kmsg.AddPartitionsToTxnRequestTransactionTopic(t))
	}
	for _, t := range b.addPartitions(ctx, req.Version, only).Topics {
		topic := kmsg.AddPartitionsToTxnResponseTopic{Topic: t.Topic}
		for _, p := range t.Partitions {
			topic.Partitions = append(topic.Partitions, kmsg.AddPartitionsToTxnResponseTopicPartition(p))
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}

// addPartitions adds all of the partitions or none.
func (b *Broker) addPartitions(ctx context.Context, version int16, req kmsg.AddPartitionsToTxnRequestTransaction) kmsg.AddPartitionsToTxnResponseTransaction {
	resp := kmsg.AddPartitionsToTxnResponseTransaction{TransactionalID: req.TransactionalID}
	var (
		partitions []state.Partition
		results    []*kmsg.AddPartitionsToTxnResponseTransactionTopicPartition // one for each of partitions
		err        error
	)
	for _, t := range req.Topics {
		topic, answers := b.Catalog.Topic(t.Topic), make([]kmsg.AddPartitionsToTxnResponseTransactionTopicPartition, len(t.Partitions))
		resp.Topics = append(resp.Topics, kmsg.AddPartitionsToTxnResponseTransactionTopic{Topic: t.Topic, Partitions: answers})
		for i, index := range t.Partitions {
			answers[i].Partition = index
			if topic.Partition(index) == nil {
				answers[i].ErrorCode, err = kerr.UnknownTopicOrPartition.Code, kerr.OperationNotAttempted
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
		err = b.Transactions.Enrol(ctx, from, partitions)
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
