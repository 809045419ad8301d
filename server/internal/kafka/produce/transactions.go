package kafka

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/coordinator/txn/state"
	"skerry/protocol"
)

// claimTransactionalID notes the request's id, if it has one, and returns the error for a client that may not use it.
func (s *session) claimTransactionalID() error {
	p := &s.producing
	if !p.request.HasTransactionalID {
		return nil
	}
	t := &p.transaction
	if string(p.request.TransactionalID) != t.ID {
		t.ID = string(p.request.TransactionalID)
	}
	if t.Partitions == nil {
		t.Partitions = s.transactionalPartitions
	}
	t.Flow = produceDialect.claim(p.version, t.ID, 0, 0).Flow
	return s.client.NeedCached(writeTransaction, t.ID)
}

// transactionRefusal puts the coordinator's refusal as Kafka does.
func transactionRefusal(version int16, err error) error {
	kind, bare := produceDialect.translate(version, err).(*kerr.Error) //nolint:errorlint // the others have their own words
	if !bare {
		return err
	}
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
		topic := s.Catalog.TopicByBytes(request.TopicName)
		if p.version >= firstVersionWithTopicID {
			topic = s.Catalog.TopicByID(request.TopicID)
		}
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
