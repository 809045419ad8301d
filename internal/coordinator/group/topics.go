package group

import (
	"maps"

	"skerry/internal/catalog"
)

// liveTopics is the catalog, less the topics whose offsets have been deleted. The catalog still shows such a topic
// until its deletion is durable, and an offset that was committed meanwhile would outlive the topic.
type liveTopics struct {
	*catalog.Catalog
	deleting map[[16]byte]bool // needs the coordinator's lock
}

func (t *liveTopics) isLive(id [16]byte) bool { return !t.deleting[id] && t.TopicByID(id) != nil }

// markDeleted notes new deletions, and drops the earlier ones that the catalog has published since.
func (t *liveTopics) markDeleted(topics []*catalog.Topic) {
	maps.DeleteFunc(t.deleting, func(id [16]byte, _ bool) bool { return t.TopicByID(id) == nil })
	for _, topic := range topics {
		t.deleting[topic.ID] = true
	}
}

// catalogTopics shows the catalog to the consumer machine.
type catalogTopics struct{ *catalog.Catalog }

func (c catalogTopics) Find(name string) (id [16]byte, partitions int32, found bool) {
	if topic := c.Topic(name); topic != nil {
		return topic.ID, int32(len(topic.Partitions)), true
	}
	return id, 0, false
}

func (c catalogTopics) Name(id [16]byte) (name string, found bool) {
	if topic := c.TopicByID(id); topic != nil {
		return topic.Name, true
	}
	return "", false
}
