package storage

import (
	"context"
	"skerry/storage/internal/identity"
	"skerry/storage/internal/remote"
	"skerry/storage/internal/segment"
	"skerry/storage/internal/slots"
	"skerry/storage/internal/writer"
)

// This file is for package tiering, which uploads the logs and serves what has left the disk.

// These types belong to the parts that make them, and are explained there.
type (
	// Tier is the store's side of tiering.
	Tier = remote.Tier
	// Tiers says where a log's records are.
	Tiers = segment.Tiers

	// Remote is the remote tier, as readers need it.
	Remote = segment.Remote
	// Waker is told that a Remote's bytes have come.
	Waker = segment.Waker
	// MissingError is a Remote's answer to a read of bytes that it has lost.
	MissingError = segment.MissingError
	// SegmentID names a segment in the remote tier.
	SegmentID = segment.ID
	// Stream is one of a segment's files.
	Stream = segment.Stream
	// RemoteFile is a stream of a segment.
	RemoteFile = segment.RemoteFile
	// StreamRange is a range of a stream's bytes.
	StreamRange = remote.StreamRange
	// RemoteCopy checks what the remote tier has of a segment.
	RemoteCopy = remote.Copy

	// Snapshot is logs as of one durable commit.
	Snapshot = remote.Snapshot
	// LogImage is one log of a snapshot.
	LogImage = remote.LogImage
	// SegmentImage is one segment of a LogImage.
	SegmentImage = remote.SegmentImage
	// ProducerPage is a few of a LogImage's producers.
	ProducerPage = remote.ProducerPage

	// Origin sets a new data directory apart from another, whose logs it is going to adopt.
	Origin = identity.Origin
	// DownloadPlan says which of the records that a restore left in the remote tier belong on the disk.
	DownloadPlan = remote.DownloadPlan
	// Pacer sets the speed and the patience of a download.
	Pacer = remote.Pacer
)

// The streams are in the order in which they must be uploaded.
const (
	IndexStream  = segment.IndexStream
	AbortsStream = segment.AbortsStream
	DataStream   = segment.DataStream
	StreamCount  = segment.StreamCount
)

var (
	// ErrPending is a Remote's answer while bytes are on their way.
	ErrPending = segment.ErrPending
	// ErrNotLocal means that a snapshot was asked for bytes that are no longer on the disk.
	ErrNotLocal = remote.ErrNotLocal
	// ErrNotDue means that a segment of a DownloadPlan no longer belongs on the disk.
	ErrNotDue = remote.ErrNotDue
	// ErrSideFile means that the remote tier's copy of a side file fails its checksums.
	ErrSideFile = slots.ErrDamaged
)

// MirrorBoot is the Origin's Boot of a store that mirrors another.
const MirrorBoot = identity.MirrorBoot

// SuccessorBoot returns the Origin's Boot for a store that takes over from one that was last seen in the given boot.
func SuccessorBoot(boot int32) (int32, error) { return identity.SuccessorBoot(boot) }

// Tier returns the store's side of tiering.
func (s *Store) Tier() *Tier { return s.tier }

// IsMirror reports whether the data directory was made with MirrorBoot.
func (s *Store) IsMirror() bool { return s.writer.Identity.IsMirror() }

// MirroredLogs lists the logs that Tier.Mirror has made.
func (s *Store) MirroredLogs() (logs []*Log) {
	s.writer.Logs.Each(func(l *writer.Log) {
		if l.Mirrored {
			logs = append(logs, s.handle(l))
		}
	})
	return logs
}

// Tiers returns where the records of each log are.
func (s *Store) Tiers() map[LogID]Tiers {
	all := make(map[LogID]Tiers, s.writer.Logs.Len())
	s.writer.Logs.Each(func(l *writer.Log) { all[l.ID] = l.Tiers() })
	return all
}

// Tiers returns where the log's records are.
func (l *Log) Tiers() Tiers {
	l.log.Lock()
	defer l.log.Unlock()
	return l.log.Tiers()
}

// Download brings the log's remote segments back to the disk, and returns once that
// is durable. Progress is told of each further lot of bytes.
func (l *Log) Download(ctx context.Context, progress func(bytes int64)) error {
	return l.store.tier.DownloadAll(ctx, l.log, progress)
}
