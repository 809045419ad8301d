package share

import (
	"time"

	"skerry/internal/catalog"
	"skerry/internal/coordinator/share/window"
)

// A topic that is deleted and made again is to its groups like added partitions: all its records are news.

// A formerTopic is a deleted one that a group consumed. It is kept in memory until its name is used again.
type formerTopic struct{ group, name string }

// rememberTopic notes the name of a queue's deleted topic.
func (reg *registry) rememberTopic(q *queue) {
	if q.topic != "" && len(reg.former) < reg.queueLimit() {
		reg.former[formerTopic{q.group, q.topic}] = true
	}
}

// consumedFormer reports whether a group consumed an earlier topic of this name.
func (reg *registry) consumedFormer(id string, topic *catalog.Topic) bool {
	for _, q := range reg.groups[id] { // the sweep may be yet to come
		if q.topic == topic.Name && q.TopicID != topic.ID {
			return true
		}
	}
	return reg.former[formerTopic{id, topic.Name}]
}

// beginIfRemade begins the first partition as if the topic had had none, so that the others count as added.
// It needs the lock, and a group that is awake.
func (reg *registry) beginIfRemade(id string, topic *catalog.Topic) error {
	first := Partition{topic.ID, 0}
	if reg.groups[id][first] == nil && reg.consumedFormer(id, topic) {
		if err := reg.makeRoom(id, 0, 1); err != nil {
			return err
		}
		q := reg.env.newQueue(id, topic, first, state{window: window.New(topic.Partition(0).Bounds().Start)})
		seq, err := reg.replace([]replacement{{new: q}})
		if err != nil {
			return err
		}
		reg.env.store.Commit(seq, nil)
	}
	delete(reg.former, formerTopic{id, topic.Name})
	return nil
}

// beginRemade does not wait for the groups' members, since the broker may restart before they come back.
func (reg *registry) beginRemade() {
	for f := range reg.former {
		if topic := reg.env.topics.Topic(f.name); topic != nil && !reg.lives.byID[f.group].rests() {
			_ = reg.beginIfRemade(f.group, topic) // or the group's next fetch will
		}
	}
}

// followTopics brings the queues up to date with the topics that have been deleted or created.
func (c *Coordinator) followTopics(anyDeleted bool) {
	_ = c.locked(func(time.Time) error {
		if anyDeleted {
			c.groups.dropDeletedTopics()
		}
		c.groups.beginRemade()
		return nil
	})
}
