package group

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"
	"unicode/utf16"

	"skerry/internal/coordinator/caller"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/base/clip"
	"skerry/internal/coordinator/offsets"
)

// BrokerRetention is the retention of a commit that leaves it to the broker.
const BrokerRetention = -1

// MetadataFits reports whether an offset's metadata is within
// offset.metadata.max.bytes, which Kafka counts in UTF-16 units.
func (c *Coordinator) MetadataFits(metadata string) bool {
	units := 0
	for _, r := range metadata {
		units += utf16.RuneLen(r)
	}
	return units <= c.topics.Layers().Broker.OffsetMetadataMaxBytes && len(metadata) <= math.MaxInt16
}

// Commit stores a group's offsets, all or none. It takes over the records, and
// fills in their group and their times.
func (c *Coordinator) Commit(
	ctx context.Context, from caller.Member, retentionMillis int64, records []offsets.Record,
) error {
	defer c.keepSession(from.Group, from.MemberID)()
	if err := c.Prepare(ctx); err != nil {
		return err
	}
	seq, err := c.changing(ctx, from.Group, func(now time.Time) error {
		return c.state.commit(now, from, nil, retentionMillis, records)
	})
	return c.shell.Await(ctx, seq, err)
}

// commit stores offsets, which wait for a transaction if there is one.
func (s *state) commit(
	now time.Time, from caller.Member, in *transaction, retentionMillis int64, records []offsets.Record,
) error {
	if err := s.admitCommit(now, from, in != nil, records); err != nil {
		return err
	}
	records = s.complete(now, from.Group, retentionMillis, records)
	err := s.roomFor(from.Group, records)
	if err == nil && in != nil {
		err = s.offsets.RoomToStage(records)
	}
	if err != nil {
		s.shell.Warn("refused an offset commit", "group", clip.Text(from.Group), "err", err)
		return kerr.InvalidCommitOffsetSize
	}
	return s.write(now, update{commits: records, transaction: in})
}

func (s *state) admitCommit(now time.Time, from caller.Member, transactional bool, records []offsets.Record) error {
	switch {
	case s.reserved[from.Group]:
		return kerr.GroupIDNotFound
	case s.consumer.Has(from.Group):
		return s.consumer.AdmitCommit(from, transactional, records)
	case transactional:
		return s.classic.AdmitTransactionalCommit(from)
	default:
		return s.classic.AdmitCommit(now, from)
	}
}

// complete fills in the group and the times of a commit's records.
func (s *state) complete(
	now time.Time, groupID string, retentionMillis int64, records []offsets.Record,
) []offsets.Record {
	// An offset in a topic that has just been deleted is dropped, like those committed a moment earlier.
	records = slices.DeleteFunc(records, func(r offsets.Record) bool {
		return !s.topics.isLive(r.TopicID)
	})
	stamp := s.store.Clock().Stamp(now)
	for i := range records {
		r := &records[i]
		r.Group, r.CommittedAt, r.ExpiresAt = groupID, stamp, offsets.NoExpiry
		if retentionMillis != BrokerRetention {
			r.ExpiresAt = r.CommittedAt + min(max(retentionMillis, 0), math.MaxInt64-r.CommittedAt)
		}
	}
	return records
}

func (s *state) roomFor(groupID string, records []offsets.Record) error {
	size := 0
	for _, r := range records {
		if size += r.EncodedSize(); size > maxCommitBytes {
			return fmt.Errorf("one commit may store at most %d bytes", maxCommitBytes)
		}
	}
	if err := s.classic.RoomFor(groupID); err != nil && !s.consumer.Has(groupID) {
		return err
	}
	return s.offsets.RoomFor(records)
}
