package kafka

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
)

// What Produce and Fetch have in common. Neither may allocate for it.

const (
	firstVersionWithTopicID      = 13
	firstProduceWithStorageError = 4
	firstFetchWithStorageError   = 6
)

// withoutStorageError is for a client too old to know that code, and gives it one that it retries.
func withoutStorageError(err error) error {
	if errors.Is(err, kerr.KafkaStorageError) {
		return kerr.NotLeaderForPartition
	}
	return err
}
