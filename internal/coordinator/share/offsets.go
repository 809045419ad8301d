package share

import (
	"context"
	"time"

	"skerry/internal/catalog"
	"skerry/storage"
)

// Offsets returns the partitions that a group has begun on, once that is durable. A missing group has none.
func (c *Coordinator) Offsets(ctx context.Context, id string) (queues []QueueStatus, err error) {
	err = c.durably(ctx, func(time.Time) error {
		queues = c.groups.statusOf(id)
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
		if err := c.groups.create(id); err != nil {
			return err
		}
		if err := c.findEmpty(id); err != nil {
			return err
		}
		return c.groups.reset(id, starts)
	})
}

// DeleteOffsets makes an empty group forget topics, and returns those of them that it knew.
func (c *Coordinator) DeleteOffsets(
	ctx context.Context, id string, topics map[[16]byte]bool,
) (known map[[16]byte]bool, err error) {
	known = map[[16]byte]bool{}
	return known, c.durably(ctx, func(time.Time) error {
		if err := c.findEmpty(id); err != nil {
			return err
		}
		if err := c.groups.use(id); err != nil {
			return err
		}
		return c.groups.drop(id, func(q *queue) bool {
			known[q.TopicID] = topics[q.TopicID]
			return topics[q.TopicID]
		})
	})
}

// open returns a group's queue on a partition that exists, and creates the queue if need be.
// In that case it also returns the commit that must be durable before a client is answered.
func (c *Coordinator) open(id string, topic *catalog.Topic, index int32) (q *queue, seq storage.Seq, err error) {
	if q := c.lookUp(id, Partition{topic.ID, index}); q != nil {
		return q, 0, nil
	}
	start, err := c.startOffset(topic.Partition(index), c.topics.Group(id).StartAge)
	if err != nil {
		return nil, 0, err
	}
	err = c.locked(func(time.Time) error {
		q, err = c.groups.begin(id, topic, index, start)
		seq = c.shell.Latest()
		return err
	})
	return q, seq, err
}

func (q *queue) partitionsAtStart() (partitions int32) {
	q.mu.LockDuringWrite()
	defer q.mu.Unlock()
	return q.partitions
}

func (c *Coordinator) lookUp(id string, p Partition) *queue {
	c.mu.LockDuringWrite()
	defer c.mu.Unlock()
	return c.groups.queue(id, p)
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
