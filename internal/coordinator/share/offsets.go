package share

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/catalog"
	"skerry/internal/coordinator/share/window"
	"skerry/storage"
)

func (c *Coordinator) queueLimit() int { return c.store.Scale().Of(maxQueues) }

func (c *Coordinator) groupLimit() int { return c.store.Scale().Of(maxGroups) }

// Offsets returns the partitions that a group has begun on, once that is durable. A missing group has none.
func (c *Coordinator) Offsets(ctx context.Context, id string) (queues []QueueStatus, err error) {
	err = c.durably(ctx, func(time.Time) error {
		queues = c.statusOf(id)
		return nil
	})
	return queues, err
}

// AlterOffsets makes an empty or new group start again from the given offsets, in partitions
// that exist. It forgets their delayed records. A negative offset leaves the start to the group's settings.
func (c *Coordinator) AlterOffsets(ctx context.Context, id string, starts map[Partition]int64) error {
	if err := c.Prepare(ctx); err != nil {
		return err
	}
	return c.durably(ctx, func(time.Time) error {
		if err := c.create(id); err != nil {
			return err
		}
		if err := c.findEmpty(id); err != nil {
			return err
		}
		var all []replacement
		added := 0
		for p, start := range starts {
			r := replacement{old: c.groups[id][p]}
			if topic := c.topics.TopicByID(p.TopicID); topic != nil && start >= 0 {
				r.new = c.newQueue(id, topic, p, state{partitions: int32(len(topic.Partitions)), window: window.New(start)})
			}
			if r.old == nil && r.new != nil {
				added++
			}
			if r != (replacement{}) {
				all = append(all, r)
			}
		}
		if err := c.makeRoom(id, 0, added); err != nil {
			return err
		}
		_, err := c.replace(all)
		return err
	})
}

// DeleteOffsets makes an empty group forget topics, and returns those of them that it knew.
func (c *Coordinator) DeleteOffsets(ctx context.Context, id string, topics map[[16]byte]bool) (known map[[16]byte]bool, err error) {
	known = map[[16]byte]bool{}
	return known, c.durably(ctx, func(time.Time) error {
		if err := c.findEmpty(id); err != nil {
			return err
		}
		if err := c.use(id); err != nil {
			return err
		}
		return c.drop(id, func(q *queue) bool {
			known[q.TopicID] = topics[q.TopicID]
			return topics[q.TopicID]
		})
	})
}

// open returns a group's queue on a partition that exists, and begins it if
// need be. Then the commit that it returns must be durable before a client is answered.
func (c *Coordinator) open(id string, topic *catalog.Topic, index int32) (q *queue, seq storage.Seq, err error) {
	p := Partition{topic.ID, index}
	if q := c.lookUp(id, p); q != nil {
		return q, 0, nil
	}
	log := topic.Partition(index)
	start, err := c.startOffset(log, c.topics.Group(id).StartAge)
	if err != nil {
		return nil, 0, err
	}
	err = c.locked(func(time.Time) error {
		if err := c.find(id); err != nil {
			return err
		}
		if err := c.use(id); err != nil {
			return err
		}
		if c.topics.TopicByID(topic.ID) == nil { // and its sweep may be over
			return kerr.UnknownTopicID
		}
		if err := c.beginIfRemade(id, topic); err != nil {
			return err
		}
		if q = c.groups[id][p]; q != nil {
			seq = c.shell.Latest()
			return nil
		}
		if err := c.makeRoom(id, 0, 1); err != nil {
			return err
		}
		partitions := int32(len(topic.Partitions))
		if first := c.groups[id][Partition{topic.ID, 0}]; first != nil && index >= first.begunWith() {
			// The partition was added while the group consumed the topic, so all its records are news.
			start = log.Bounds().Start
		}
		q = c.newQueue(id, topic, p, state{partitions: partitions, window: window.New(start)})
		seq, err = c.replace([]replacement{{new: q}})
		return err
	})
	return q, seq, err
}

func (q *queue) begunWith() (partitions int32) {
	q.mu.LockAtOnce()
	defer q.mu.Unlock()
	return q.partitions
}

func (c *Coordinator) lookUp(id string, p Partition) *queue {
	c.mu.LockAtOnce()
	defer c.mu.Unlock()
	return c.groups[id][p]
}

// startOffset applies share.auto.offset.reset. It may read the log.
func (c *Coordinator) startOffset(log *storage.Log, age time.Duration) (int64, error) {
	bounds := log.Bounds()
	if age < 0 {
		return bounds.Start, nil
	}
	if age > 0 {
		if match, found, err := log.FindByTime(c.now().Add(-age).UnixMilli()); found || err != nil {
			return match.Offset, err
		}
	}
	return bounds.End, nil
}

// sweep drops the queues of deleted topics. Ids are never reused, so it need not be part of the deletion.
func (c *Coordinator) sweep() {
	c.mu.Lock()
	defer c.mu.Unlock()
	deleted := func(q *queue) bool {
		gone := c.topics.TopicByID(q.TopicID) == nil
		if gone {
			c.rememberTopic(q)
		}
		return gone
	}
	for id := range c.groups {
		_ = c.drop(id, deleted) // or the next sweep will
	}
}
