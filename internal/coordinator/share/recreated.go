package share

import (
	"time"

	"skerry/internal/catalog"
	"skerry/internal/coordinator/share/window"
)

// A group treats a topic that is deleted and created again like added partitions, and reads it from its start.

// A deletedTopic is a deleted one that a group consumed. It is kept in memory until its name is used again.
type deletedTopic struct{ group, name string }

// noteDeletedTopic notes the name of a queue's deleted topic.
func (reg *registry) noteDeletedTopic(q *queue) {
	if q.topic != "" && len(reg.deletedTopics) < reg.queueLimit() {
		reg.deletedTopics[deletedTopic{q.group, q.topic}] = true
	}
}

// consumedDeleted reports whether a group consumed an earlier topic of this name.
func (reg *registry) consumedDeleted(id string, topic *catalog.Topic) bool {
	for _, q := range reg.groups[id] { // dropDeletedTopics may not have been called yet.
		if q.topic == topic.Name && q.TopicID != topic.ID {
			return true
		}
	}
	return reg.deletedTopics[deletedTopic{id, topic.Name}]
}

// beginIfRecreated creates the queue of a recreated topic's first partition as if the topic had had no partitions, so
// that all the others count as added. The group must not be packed.
func (reg *registry) beginIfRecreated(id string, topic *catalog.Topic) error {
	first := Partition{topic.ID, 0}
	if reg.groups[id][first] == nil && reg.consumedDeleted(id, topic) {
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
	delete(reg.deletedTopics, deletedTopic{id, topic.Name})
	return nil
}

// beginRecreated creates the queues of recreated topics without waiting for a fetch, since deletedTopics is not
// stored and the broker may restart before the members come back.
func (reg *registry) beginRecreated() {
	for f := range reg.deletedTopics {
		if topic := reg.env.topics.Topic(f.name); topic != nil && !reg.infos.byID[f.group].isPacked() {
			_ = reg.beginIfRecreated(f.group, topic) // or the group's next fetch will
		}
	}
}

// followTopics brings the queues up to date with the topics that have been deleted or created.
func (c *Coordinator) followTopics(anyDeleted bool) {
	_ = c.locked(func(time.Time) error {
		if anyDeleted {
			c.groups.dropDeletedTopics()
		}
		c.groups.beginRecreated()
		return nil
	})
}
