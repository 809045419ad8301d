package group

import (
	"context"
	"iter"
	"maps"
	"slices"
	"time"

	"skerry/internal/catalog"
	"skerry/internal/coordinator/group/consumer"
	"skerry/internal/coordinator/offsets"
	"skerry/storage"
)

// Offsets is a view of what groups have committed.
type Offsets interface {
	// Shows reports whether the view may be asked about a group.
	Shows(groupID string) bool
	Get(offsets.Key) (offsets.Position, bool)
	IsStaged(offsets.Key) bool
	All(groupID string) iter.Seq2[offsets.Key, offsets.Position]
	// Admit decides whether a request may read a group's offsets. A tool names no member.
	Admit(groupID string, memberID *string, epoch int32) error
}

type offsetsView struct {
	*offsets.Store
	consumer *consumer.Machine
	shows    func(groupID string) bool
}

func (v offsetsView) Shows(groupID string) bool { return v.shows(groupID) }

func (v offsetsView) Admit(groupID string, memberID *string, epoch int32) error {
	if !v.consumer.Has(groupID) {
		return nil
	}
	return v.consumer.AdmitFetch(groupID, memberID, epoch)
}

// ReadOffsets calls read with a view that shows a group, and perhaps others. The view is valid during the call.
// It returns once all that was shown is durable. After an error, discard what was read.
func (c *Coordinator) ReadOffsets(ctx context.Context, groupID string, read func(Offsets)) error {
	return c.readEach(ctx, []string{groupID}, func(m machines, _ string) {
		shows := func(id string) bool { return id == groupID || m == c.machines && !c.isIdle(id) }
		read(offsetsView{m.offsets, m.consumer, shows})
	})
}

// DeleteOffsets deletes a group's offsets in the given partitions, except in
// the topics that it is subscribed to. It returns a test for those.
func (c *Coordinator) DeleteOffsets(ctx context.Context, groupID string, partitions map[string][]int32) (subscribed func(topic string) bool, err error) {
	seq, err := c.changing(ctx, groupID, func(now time.Time) (err error) {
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
	return subscribed, c.shell.Await(ctx, seq, err)
}

// deleteTopics is the catalog's Deleter. It adds the tombstones of the topics' offsets to the change that deletes the
// topics, so that a new topic of the same name never inherits them. A commit that was decided earlier has its offsets
// among the tombstones. A later commit waits for this write, and then finds the topic in deleting.
func (c *Coordinator) deleteTopics(topics []*catalog.Topic, change *storage.Change) (storage.Seq, error) {
	names := make(map[string]bool, len(topics))
	for _, topic := range topics {
		names[topic.Name] = true
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	var u update
	stamp := c.store.Clock().Now()
	u.commits, u.tombstones = c.offsets.Deletion(names, c.store.Scale().Of(maxCommitBytes), stamp)
	u.appendTo(change, c.shell.Log(), stamp)
	seq, err := c.mu.Write(c.shell, change)
	if err != nil {
		return 0, err
	}
	c.apply(time.Now(), u, seq)
	maps.DeleteFunc(c.deleting, func(id [16]byte, _ bool) bool { return c.topics.TopicByID(id) == nil })
	for _, topic := range topics {
		c.deleting[topic.ID] = true
		c.expiries.DropTopic(topic.ID)
	}
	return seq, nil
}

// sweepDrops writes the tombstones that the deletion of a topic has left for later.
func (c *Coordinator) sweepDrops() {
	c.mu.LockAtOnce()
	topics := c.offsets.Dropped()
	c.mu.Unlock()
	for _, topic := range topics {
		for more := true; more; {
			more = false
			_, _ = c.locked(func(now time.Time) error {
				tombstones, blocks := c.offsets.Sweep(topic, batchBytes)
				if c.write(now, update{tombstones: tombstones}) == nil {
					c.offsets.Swept(topic, blocks)
					more = blocks > 0
				}
				return nil
			})
		}
	}
}
