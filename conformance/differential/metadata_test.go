//go:build conformance

package differential

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestMetadataTellsNullFromEmpty(t *testing.T) {
	compare(t, apis(kmsg.Metadata), func(c *client) {
		t := c.topic("t", 3)
		c.ask("null", new(kmsg.MetadataRequest))
		c.ask("empty", metadata())
		c.ask("named twice", metadata(t.name, t.name))
		c.ask("internal", metadata("__consumer_offsets"))
		c.ask("operations", with(metadata(t.name), func(r *kmsg.MetadataRequest) {
			r.IncludeClusterAuthorizedOperations, r.IncludeTopicAuthorizedOperations = true, true
		}))
	})
}

func TestMetadataCreatesTopicsUnlessForbidden(t *testing.T) {
	compare(t, apis(kmsg.Metadata), func(c *client) {
		allow := func(r *kmsg.MetadataRequest) {
			r.AllowAutoTopicCreation, r.IncludeTopicAuthorizedOperations = true, true
		}
		invalid := []string{"", ".", "..", "../up", "a b", "é", strings.Repeat("x", 250)}
		c.ask("invalid names", metadata(invalid...))
		c.ask("invalid names, allowed", with(metadata(invalid...), allow))

		created := []string{"allowed"}
		c.ask("first mention, allowed", with(metadata(c.name("allowed")), allow))
		if c.version(kmsg.Metadata) < 4 {
			c.ask("first mention, allowed by the version", metadata(c.name("implied")))
			created = append(created, "implied")
		} else {
			c.ask("forbidden", metadata(c.name("implied")))
		}
		for _, short := range created {
			c.until("the topic exists", func() bool {
				return c.quietly(metadata(c.name(short))).(*kmsg.MetadataResponse).Topics[0].ErrorCode == 0
			})
		}
		c.ask("afterwards", new(kmsg.MetadataRequest))
	})
}

func TestMetadataByTopicID(t *testing.T) {
	compare(t, apis(kmsg.Metadata), func(c *client) {
		if c.version(kmsg.Metadata) < 10 {
			return
		}
		t, other, missing := c.topic("t", 1), c.topic("other", 1), c.missingTopic()
		ask := func(name string, topics ...kmsg.MetadataRequestTopic) {
			c.ask(name, &kmsg.MetadataRequest{Topics: topics})
		}
		ask("known", kmsg.MetadataRequestTopic{TopicID: t.id})
		ask("unknown", kmsg.MetadataRequestTopic{TopicID: missing.id})
		ask("id with another's name", kmsg.MetadataRequestTopic{TopicID: t.id, Topic: &other.name})
		ask("one by id and one by name", kmsg.MetadataRequestTopic{TopicID: t.id},
			kmsg.MetadataRequestTopic{Topic: &other.name})
	})
}

func TestRecreatedTopicIsANewTopic(t *testing.T) {
	compare(t, nil, func(c *client) {
		old := c.topic("t", 2)
		c.fill(old.p(0), values("old"))
		c.ask("commit", commit(c.name("g"), old.at(0, 1)))
		c.change("delete", deleteTopics(old.name))
		c.until("the offsets have gone", func() bool {
			return len(c.quietly(fetchOffsets(c.name("g"))).(*kmsg.OffsetFetchResponse).Groups[0].Topics) == 0
		})
		fresh := c.topic("t", 1)
		c.observe("same id", fresh.id == old.id)
		c.ask("metadata", metadata(old.name))
		for name, t := range []topic{old, fresh} {
			name := []string{"old id", "new id"}[name]
			c.ask(name, fetch(t.p(0)))
			c.ask(name, produce(values("new").bytes(), t.p(0)))
			c.ask(name, fetchOffsets(c.name("g"), t.p(0)))
			c.ask(name, commit(c.name("g"), t.at(0, 1)))
		}
	})
}

func TestDescribeCluster(t *testing.T) {
	compare(t, apis(kmsg.DescribeCluster), func(c *client) {
		c.ask("brokers", &kmsg.DescribeClusterRequest{EndpointType: 1})
		c.ask("with everything", &kmsg.DescribeClusterRequest{
			EndpointType: 1, IncludeClusterAuthorizedOperations: true, IncludeFencedBrokers: true,
		})
		c.ask("controllers", &kmsg.DescribeClusterRequest{EndpointType: 2})
		c.ask("unknown endpoint", &kmsg.DescribeClusterRequest{EndpointType: 9})
	})
}

func TestDescribeTopicPartitionsPages(t *testing.T) {
	compare(t, apis(kmsg.DescribeTopicPartitions), func(c *client) {
		a, b := c.topic("a", 3), c.topic("b", 2)
		type cursor = kmsg.DescribeTopicPartitionsRequestCursor
		describe := func(name string, limit int32, from *cursor, topics ...string) {
			c.ask(name, &kmsg.DescribeTopicPartitionsRequest{
				ResponsePartitionLimit: limit, Cursor: from,
				Topics: each(topics, func(name string) kmsg.DescribeTopicPartitionsRequestTopic {
					return kmsg.DescribeTopicPartitionsRequestTopic{Topic: name}
				}),
			})
		}
		describe("whole", 100, nil, b.name, a.name, a.name, c.name("missing"), "bad name", "__consumer_offsets")
		describe("limit within a topic", 2, nil, a.name, b.name)
		describe("limit between topics", 3, nil, a.name, b.name)
		describe("limit at the end", 5, nil, a.name, b.name)
		describe("limit of zero", 0, nil, a.name, b.name)
		describe("second page", 2, &cursor{Topic: a.name, Partition: 2}, a.name, b.name)
		describe("last page", 2, &cursor{Topic: b.name, Partition: 1}, a.name, b.name)
		describe("cursor past the topic", 2, &cursor{Topic: a.name, Partition: 7}, a.name, b.name)
		describe("negative cursor", 2, &cursor{Topic: a.name, Partition: -1}, a.name)
		describe("cursor in another topic", 2, &cursor{Topic: b.name}, a.name)
		describe("all topics from a cursor", 4, &cursor{Topic: a.name})
	})
}

func TestFindCoordinator(t *testing.T) {
	compare(t, apis(kmsg.FindCoordinator), func(c *client) {
		find := func(name string, kind int8, keys ...string) {
			c.ask(name, &kmsg.FindCoordinatorRequest{
				CoordinatorType: kind, CoordinatorKey: keys[0], CoordinatorKeys: keys,
			})
		}
		find("groups", 0, "a", "b", "a")
		find("transactions", 1, "a", "b")
		find("empty name", 0, "")
		find("unknown kind", 9, "a")
		c.ask("no keys", new(kmsg.FindCoordinatorRequest))
	})
}
