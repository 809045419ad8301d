package share

import (
	"time"

	"skerry/internal/catalog"
	"skerry/internal/coordinator/share/window"
)

// A topic that is deleted and made again is to its groups like added partitions: all its records are news.

// A formerTopic is a deleted one that a group consumed. It is kept in memory until its name is used again.
type formerTopic struct{ group, name string }

// rememberTopic notes the name of a queue's deleted topic. It needs the lock.
func (c *Coordinator) rememberTopic(q *queue) {
	if q.topic != "" && len(c.former) < c.queueLimit() {
		c.former[formerTopic{q.group, q.topic}] = true
	}
}

// consumedFormer reports whether a group consumed an earlier topic of this name. It needs the lock.
func (c *Coordinator) consumedFormer(id string, topic *catalog.Topic) bool {
	for _, q := range c.groups[id] { // the sweep may be yet to come
		if q.topic == topic.Name && q.TopicID != topic.ID {
			return true
		}
	}
	return c.former[formerTopic{id, topic.Name}]
}

// beginIfRemade begins the first partition as if the topic had had none, so that the others count as added.
// It needs the lock, and a group that is awake.
func (c *Coordinator) beginIfRemade(id string, topic *catalog.Topic) error {
	first := Partition{topic.ID, 0}
	if c.groups[id][first] == nil && c.consumedFormer(id, topic) {
		if err := c.makeRoom(id, 0, 1); err != nil {
			return err
		}
		q := c.newQueue(id, topic, first, state{window: window.New(topic.Partition(0).Bounds().Start)})
		seq, err := c.replace([]replacement{{new: q}})
		if err != nil {
			return err
		}
		c.store.Commit(seq, nil)
	}
	delete(c.former, formerTopic{id, topic.Name})
	return nil
}

// beginRemade does not wait for the groups' members, since the broker may restart before they come back.
func (c *Coordinator) beginRemade() {
	_ = c.locked(func(time.Time) error {
		for f := range c.former {
			if topic := c.topics.Topic(f.name); topic != nil && !c.lives.byID[f.group].rests() {
				_ = c.beginIfRemade(f.group, topic) // or the group's next fetch will
			}
		}
		return nil
	})
}
