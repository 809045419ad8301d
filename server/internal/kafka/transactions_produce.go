package kafka

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/catalog"
	"skerry/internal/coordinator/txn/state"
	"skerry/protocol"
	"skerry/storage"
)

// claimTransactionalID notes the request's id, if it has one, and returns the error for a client that may not use it.
func (s *session) claimTransactionalID() error {
	p := &s.producing
	if !p.request.HasTransactionalID {
		return nil
	}
	if string(p.request.TransactionalID) != p.transactionalID {
		p.transactionalID = string(p.request.TransactionalID)
	}
	return s.client.needAgain(writeTransaction, p.transactionalID)
}

// appendInTransaction stores a batch if its producer's open transaction covers the partition.
func (s *session) appendInTransaction(topic *catalog.Topic, log *storage.Log, batch protocol.Batch) (stored storage.Appended, err error) {
	p := &s.producing
	if !p.request.HasTransactionalID {
		return stored, &protocol.Error{Code: kerr.TransactionalIDAuthorizationFailed.Code}
	}
	from := produceDialect.claim(p.version, p.transactionalID, batch.ProducerID(), batch.ProducerEpoch())
	to := state.Partition{Topic: topic.Name, Index: p.request.Partition}
	seq, err := s.Transactions.Write(from, to, s.transactionalPartitions, func() (_ storage.Seq, err error) {
		// Each of these transactions starts its sequences afresh, so a later batch cannot overtake a first one that failed.
		if from.Flow == state.Implicit && batch.BaseSequence() != 0 && !log.KnowsProducer(batch.ProducerID()) {
			return 0, protocol.Errorf(kerr.OutOfOrderSequenceNumber, "producer %d sent sequence %d, but the next is 0", batch.ProducerID(), batch.BaseSequence())
		}
		stored, err = log.Append(batch, p.now)
		return stored.Seq, err
	})
	// An async topic waits too, or a power cut could take a part of a transaction that goes on to commit.
	p.seq = max(p.seq, seq)
	if kind, bare := produceDialect.translate(p.version, err).(*kerr.Error); bare { //nolint:errorlint // the others have their own words
		err = produceRefusal(kind)
	}
	return stored, err
}

// produceRefusal puts the coordinator's refusal as Kafka does.
func produceRefusal(kind *kerr.Error) error {
	switch kind {
	case kerr.CoordinatorNotAvailable:
		return protocol.Errorf(kerr.NotEnoughReplicas, "the transaction's state cannot be stored") // the code that producers retry
	case kerr.InvalidTxnState:
		return protocol.Errorf(kind, "Partition was not added to the transaction")
	}
	return &protocol.Error{Code: kind.Code}
}

// transactionalPartitions returns those that the request has transactional batches
// for, so that one record enrols them all. It looks once, and cannot look ahead in a stream.
func (s *session) transactionalPartitions() (partitions []state.Partition) {
	p := &s.producing
	var request protocol.ProduceParser
	if p.whole == nil || request.Start(p.version, p.whole) != nil {
		return nil
	}
	p.whole = nil
	for request.NextTopic() {
		topic, _ := s.findTopic(request.TopicName, request.TopicID, p.version >= firstVersionWithTopicID)
		allowed := topic != nil && s.client.may(writeTopic, topic.Name)
		for request.NextPartition() {
			records, _ := request.Records(nil) // Start has checked the whole body
			if allowed && topic.Partition(request.Partition) != nil && !topic.Internal && len(records) >= protocol.BatchHeaderSize && protocol.Batch(records).IsTransactional() {
				partitions = append(partitions, state.Partition{Topic: topic.Name, Index: request.Partition})
			}
		}
	}
	return partitions
}
