package group

import (
	"context"
	"fmt"
	"iter"
	"math"
	"slices"
	"time"
	"unicode/utf16"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/catalog"
	"skerry/internal/group/classic"
	"skerry/internal/group/consumer"
	"skerry/internal/group/offsets"
	"skerry/storage"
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
func (c *Coordinator) Commit(ctx context.Context, from classic.Sender, retentionMillis int64, records []offsets.Record) error {
	if err := c.Prepare(ctx); err != nil {
		return err
	}
	return c.durably(ctx, func(now time.Time) error {
		if err := c.admitCommit(now, from, false, records); err != nil {
			return err
		}
		records = c.complete(now, from.Group, retentionMillis, records)
		if err := c.roomFor(from.Group, records); err != nil {
			c.warn("refused an offset commit", "group", clip(from.Group), "err", err)
			return kerr.InvalidCommitOffsetSize
		}
		return c.write(now, update{commits: records})
	})
}

func (c *Coordinator) admitCommit(now time.Time, from classic.Sender, transactional bool, records []offsets.Record) error {
	switch {
	case c.reserved[from.Group]:
		return kerr.GroupIDNotFound
	case c.consumer.Has(from.Group):
		return c.consumer.AdmitCommit(from, transactional, records)
	case transactional:
		return c.classic.AdmitTransactionalCommit(from)
	default:
		return c.classic.AdmitCommit(now, from)
	}
}

// complete fills in the group and the times of a commit's records.
func (c *Coordinator) complete(now time.Time, groupID string, retentionMillis int64, records []offsets.Record) []offsets.Record {
	// An offset in a topic that has just been deleted goes the way of those committed a moment earlier.
	records = slices.DeleteFunc(records, func(r offsets.Record) bool {
		return c.deleting[r.TopicID] || c.topics.TopicByID(r.TopicID) == nil
	})
	for i := range records {
		r := &records[i]
		r.Group, r.CommittedAt, r.ExpiresAt = groupID, c.store.Clock().Stamp(now), offsets.NoExpiry
		if retentionMillis != BrokerRetention {
			r.ExpiresAt = r.CommittedAt + min(max(retentionMillis, 0), math.MaxInt64-r.CommittedAt)
		}
	}
	return records
}

func (c *Coordinator) roomFor(groupID string, records []offsets.Record) error {
	size := 0
	for _, r := range records {
		if size += r.EncodedSize(); size > maxCommitBytes {
			return fmt.Errorf("one commit may store at most %d bytes", maxCommitBytes)
		}
	}
	if err := c.classic.RoomFor(groupID); err != nil && !c.consumer.Has(groupID) {
		return err
	}
	return c.offsets.RoomFor(records)
}

// Offsets is a view of what all groups have committed.
type Offsets interface {
	Get(offsets.Key) (offsets.Position, bool)
	IsStaged(offsets.Key) bool
	All(groupID string) iter.Seq2[offsets.Key, offsets.Position]
	// Admit decides whether a request may read a group's offsets. A tool names no member.
	Admit(groupID string, memberID *string, epoch int32) error
}

type offsetsView struct {
	*offsets.Store
	consumer *consumer.Machine
}

func (v offsetsView) Admit(groupID string, memberID *string, epoch int32) error {
	if !v.consumer.Has(groupID) {
		return nil
	}
	return v.consumer.AdmitFetch(groupID, memberID, epoch)
}

// ReadOffsets calls read with a view that is valid during the call, and returns
// once all that it showed is durable. After an error, discard what was read.
func (c *Coordinator) ReadOffsets(ctx context.Context, read func(Offsets)) error {
	return c.durably(ctx, func(time.Time) error {
		read(offsetsView{c.offsets, c.consumer})
		return nil
	})
}

// DeleteOffsets deletes a group's offsets in the given partitions, except in
// the topics that it is subscribed to. It returns a test for those.
func (c *Coordinator) DeleteOffsets(ctx context.Context, groupID string, partitions map[string][]int32) (subscribed func(topic string) bool, err error) {
	err = c.durably(ctx, func(now time.Time) (err error) {
		if c.consumer.Has(groupID) {
			subscribed = c.consumer.Usage(groupID).InUse
		} else if subscribed, err = c.classic.AdmitOffsetDelete(groupID); err != nil {
			return err
		}
		var u update
		for topic, indexes := range partitions {
			for _, index := range slices.Compact(slices.Sorted(slices.Values(indexes))) {
				key := offsets.Key{Group: groupID, Topic: topic, Partition: index}
				if _, committed := c.offsets.Get(key); (committed || c.offsets.IsStaged(key)) && !subscribed(topic) {
					u.tombstones = append(u.tombstones, key)
				}
			}
		}
		return c.write(now, u)
	})
	return subscribed, err
}

// dropTopics adds the tombstones of topics' offsets to the change that deletes
// them, so that a new topic of the same name never inherits them. It holds the
// lock until the catalog says whether storage took the change.
func (c *Coordinator) dropTopics(topics []*catalog.Topic, change *storage.Change) (applied func(storage.Seq, bool)) {
	names := make(map[string]bool, len(topics))
	for _, topic := range topics {
		names[topic.Name] = true
	}
	c.mu.Lock()
	u := update{tombstones: c.offsets.KeysOfTopics(names)}
	u.appendTo(change, c.offsetsLog(), c.store.Clock().Now())
	return func(seq storage.Seq, ok bool) {
		defer c.mu.Unlock()
		if !ok {
			return
		}
		c.apply(u, seq)
		for id := range c.deleting {
			if c.topics.TopicByID(id) == nil {
				delete(c.deleting, id)
			}
		}
		for _, topic := range topics {
			c.deleting[topic.ID] = true
		}
	}
}
