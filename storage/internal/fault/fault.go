// Package fault has the errors that the parts of storage share, and tells their kinds apart.
package fault

import (
	"errors"
	"skerry/internal/base/disk/vfs"
	"skerry/protocol"
	"skerry/storage/internal/reserve"

	"github.com/twmb/franz-go/pkg/kerr"
)

// These errors are for clients, so each has a Kafka error code and names no file.
var (
	// ErrUnavailable is retriable, because the outcome of a write that met it is uncertain.
	ErrUnavailable = storageError("the broker's storage is not taking writes; its log says why")
	ErrDiskFull    = storageError("the broker's disk is full")
	ErrFiles       = storageError("the broker cannot use the partition's files; its log says why")
	ErrBucket      = storageError("the broker cannot read these records from its bucket; its log says why")
	ErrDeleted     = protocol.Errorf(kerr.UnknownTopicOrPartition, "the partition has been deleted")
	ErrOutOfRange  = protocol.Errorf(kerr.OffsetOutOfRange, "the offset is outside the partition's log")
	ErrMirrored    = protocol.Errorf(kerr.PolicyViolation,
		"this broker is read-only: it serves what another has put in a bucket")
)

func storageError(message string) error {
	return protocol.Errorf(kerr.KafkaStorageError, "%s", message)
}

// ErrStop is what a visitor returns to end a scan early.
var ErrStop = errors.New("the scan was stopped")

type damageError struct{ error }

func (e damageError) Unwrap() error { return e.error }

// Damage marks an error as meaning that stored bytes are wrong or gone.
func Damage(err error) error { return damageError{err} }

// IsDamage reports whether Damage has marked the error.
func IsDamage(err error) bool { return errors.As(err, new(damageError)) }

type remoteError struct{ error }

func (e remoteError) Unwrap() error { return e.error }

// Remote marks an error as coming from the remote tier, and not from the disk.
func Remote(err error) error { return remoteError{err} }

// IsRemote reports whether Remote has marked the error.
func IsRemote(err error) bool { return errors.As(err, new(remoteError)) }

// IsNoRoom reports whether a full disk is the cause of an error.
func IsNoRoom(err error) bool {
	return vfs.DiskFull(err) || errors.Is(err, reserve.ErrSpent) || errors.Is(err, ErrDiskFull)
}
