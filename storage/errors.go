package storage

import (
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/base/disk/vfs"
	"skerry/protocol"
)

// ErrMirrored refuses a change on a broker that only shows another's logs.
var ErrMirrored = protocol.Errorf(kerr.PolicyViolation, "this broker is read-only: it serves what another has put in a bucket")

// What clients are told. Each has a Kafka error code.
var (
	// errUnavailable is retriable, as the outcome of a write that met it is uncertain.
	errUnavailable = protocol.Errorf(kerr.KafkaStorageError, "the broker's storage is not taking writes; its log says why")
	errDiskFull    = protocol.Errorf(kerr.KafkaStorageError, "the broker's disk is full")
	errFiles       = protocol.Errorf(kerr.KafkaStorageError, "the broker cannot use the partition's files; its log says why")
	errBucket      = protocol.Errorf(kerr.KafkaStorageError, "the broker cannot read these records from its bucket; its log says why")
	errDeleted     = protocol.Errorf(kerr.UnknownTopicOrPartition, "the partition has been deleted")
	errOutOfRange  = protocol.Errorf(kerr.OffsetOutOfRange, "the offset is outside the partition's log")
)

var (
	errClosed = errors.New("the store is closed")
	// errFound ends a visit early.
	errFound = errors.New("found")
)

// refusal logs why a request cannot be served, and returns what its client may see.
func (s *Store) refusal(err error) error {
	if err == nil {
		return nil
	}
	if errors.As(err, new(remoteError)) {
		if s.refusals.bucket.Allow() {
			s.log.Warn("refusing reads that need the bucket", "error", err)
		}
		return errBucket
	}
	if s.refusals.disk.Allow() {
		s.log.Warn("refusing requests that need the disk", "error", err)
	}
	if vfs.DiskFull(err) {
		return errDiskFull
	}
	return errFiles
}

// refusalLogInterval keeps a fault that every request meets from filling the log.
const refusalLogInterval = 10 * time.Second
