package produce

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/coordinator/txn/state"
	"skerry/protocol"
	"skerry/server/internal/kafka/api"
)

var produceVersions = api.TxnVersions{Abortable: 11, Implicit: 12}

// claimTransactionalID notes the request's id, if it has one, and returns the error for a client that may not use it.
func (h *Handler) claimTransactionalID() error {
	p := &h.current
	if !p.request.HasTransactionalID {
		return nil
	}
	t := &p.transaction
	if string(p.request.TransactionalID) != t.ID {
		t.ID = string(p.request.TransactionalID)
	}
	if t.Partitions == nil {
		t.Partitions = h.transactionalPartitions
	}
	t.Flow = produceVersions.Claim(p.version, t.ID, 0, 0).Flow
	return h.client.NeedCached(api.WriteTransaction, t.ID)
}

// transactionRefusal puts the coordinator's refusal as Kafka does.
func transactionRefusal(version int16, err error) error {
	//nolint:errorlint // the others have their own words
	kind, bare := produceVersions.Translate(version, err).(*kerr.Error)
	if !bare {
		return err
	}
	switch kind {
	case kerr.CoordinatorNotAvailable:
		// the code that producers retry
		return protocol.Errorf(kerr.NotEnoughReplicas, "the transaction's state cannot be stored")
	case kerr.InvalidTxnState:
		return protocol.Errorf(kind, "Partition was not added to the transaction")
	}
	return &protocol.Error{Code: kind.Code}
}

// transactionalPartitions returns the partitions for which the request has transactional batches, so that one record
// can add them all to the transaction. It answers once per request, and cannot look ahead in a stream.
func (h *Handler) transactionalPartitions() (partitions []state.Partition) {
	p := &h.current
	var request protocol.ProduceParser
	if p.whole == nil || request.Start(p.version, p.whole) != nil {
		return nil
	}
	p.whole = nil
	for request.NextTopic() {
		topic := h.state.Catalog.TopicByBytes(request.TopicName)
		if p.version >= api.FirstVersionWithTopicID {
			topic = h.state.Catalog.TopicByID(request.TopicID)
		}
		allowed := topic != nil && h.client.May(api.WriteTopic, topic.Name)
		for request.NextPartition() {
			records, _ := request.Records(nil) // Start has checked the whole body
			if allowed && topic.Partition(request.Partition) != nil && !topic.Internal &&
				len(records) >= protocol.BatchHeaderSize && protocol.Batch(records).IsTransactional() {
				partitions = append(partitions, state.Partition{Topic: topic.Name, Index: request.Partition})
			}
		}
	}
	return partitions
}
