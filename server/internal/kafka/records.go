package kafka

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/auth/acl"
	"skerry/internal/catalog"
	"skerry/protocol"
)

// What Produce and Fetch have in common. Neither may allocate for it.

const (
	firstVersionWithTopicID      = 13
	firstProduceWithStorageError = 4
	firstFetchWithStorageError   = 6
)

// These have no message, so that a client shows its own.
var (
	errUnknownPartition = &protocol.Error{Code: kerr.UnknownTopicOrPartition.Code}
	errUnknownTopicID   = &protocol.Error{Code: kerr.UnknownTopicID.Code}
)

// findTopic also returns the error for a partition that the result lacks.
func (b *Broker) findTopic(name []byte, id [16]byte, byID bool) (topic *catalog.Topic, missing error) {
	if !byID {
		return b.Catalog.TopicByBytes(name), errUnknownPartition
	}
	if topic = b.Catalog.TopicByID(id); topic == nil {
		return nil, errUnknownTopicID
	}
	return topic, errUnknownPartition
}

// findTopicFor is findTopic for a client that needs a right.
func (s *session) findTopicFor(right acl.Right, name []byte, id [16]byte, byID bool) (topic *catalog.Topic, missing error) {
	topic, missing = s.findTopic(name, id, byID)
	var denial error
	switch {
	case s.Authorizer == nil:
	case topic != nil:
		denial = s.client.needAgain(right, topic.Name)
	case !byID:
		denial = s.client.need(right, string(name))
	}
	if denial != nil {
		return nil, denial
	}
	return topic, missing
}

// withoutStorageError is for a client too old to know that code, and gives it one that it retries.
func withoutStorageError(err error) error {
	if errors.Is(err, kerr.KafkaStorageError) {
		return kerr.NotLeaderForPartition
	}
	return err
}
