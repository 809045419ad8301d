package api

import (
	"path/filepath"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/auth/acl"
	"skerry/internal/catalog"
	"skerry/internal/catalog/settings"
	"skerry/internal/catalog/topicname"
	"skerry/protocol"
	"skerry/storage"
)

// FirstVersionWithTopicID is the version from which both Produce and Fetch name topics by id.
const FirstVersionWithTopicID = 13

// FindTopic is [broker.State.FindTopic] for this client. It does not allocate.
func (c *Client) FindTopic(right acl.Right, name []byte, id [16]byte, byID bool) (topic *catalog.Topic, missing error) {
	if !c.declares(right) {
		return nil, errUndeclaredRight
	}
	return c.state.FindTopic(&c.Caller, right, name, id, byID)
}

// TopicFor looks up a topic to which the client needs a right. It also returns the error for any partition that the
// result lacks. A client without the right gets the same error whether or not the topic exists.
func (c *Client) TopicFor(right acl.Right, name string) (topic *catalog.Topic, missing error) {
	if err := c.Need(right, name); err != nil {
		return nil, err
	}
	return c.state.Catalog.Topic(name), kerr.UnknownTopicOrPartition
}

// TopicByIDFor is like TopicFor, by id. As in Kafka, any client may learn that an id exists.
func (c *Client) TopicByIDFor(right acl.Right, id [16]byte) (topic *catalog.Topic, missing error) {
	if topic = c.state.Catalog.TopicByID(id); topic == nil {
		return nil, kerr.UnknownTopicID
	}
	if err := c.Need(right, topic.Name); err != nil {
		return nil, err
	}
	return topic, kerr.UnknownTopicOrPartition
}

// NamedTopicFor is TopicFor or TopicByIDFor, for the APIs that name a topic by its id from some version on.
func (c *Client) NamedTopicFor(
	right acl.Right, name string, id [16]byte, byID bool,
) (topic *catalog.Topic, missing error) {
	if byID {
		return c.TopicByIDFor(right, id)
	}
	return c.TopicFor(right, name)
}

// VisibleTopics returns the topics that the client may describe, in order. The slice is shared.
func (c *Client) VisibleTopics() []*catalog.Topic {
	if c.Unrestricted() {
		return c.state.Catalog.Topics()
	}
	return slices.DeleteFunc(slices.Clone(c.state.Catalog.Topics()), func(t *catalog.Topic) bool {
		return !c.May(DescribeTopic, t.Name)
	})
}

// WhyNoTopic returns the error for a name that the catalog does not have.
func WhyNoTopic(name string) error {
	if err := topicname.Check(name); err != nil {
		return err
	}
	return kerr.UnknownTopicOrPartition
}

// CheckBatchSize refuses a change of settings that allows larger batches than the memory limit has room for.
func CheckBatchSize(store *storage.Store, before, after settings.Values) error {
	if err := settings.CheckBatchSize(before, after, store.Scale().LargestBatch()); err != nil {
		return protocol.Errorf(kerr.InvalidConfig, "%v", err)
	}
	return nil
}

// LogDir returns the data directory as an absolute path, which is what Kafka's tools expect.
func LogDir(dataDir string) string {
	if dir, err := filepath.Abs(dataDir); err == nil {
		return dir
	}
	return dataDir
}
