//go:build conformance

package differential

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestCreateTopics(t *testing.T) {
	compare(t, apis(kmsg.CreateTopics), func(c *client) {
		shaped := func(
			short string, partitions int32, replicas int16, assignment ...[]int32,
		) kmsg.CreateTopicsRequestTopic {
			t := newTopic(c.name(short), partitions)
			t.ReplicationFactor = replicas
			for i, replicas := range assignment {
				t.ReplicaAssignment = append(t.ReplicaAssignment,
					kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: int32(i), Replicas: replicas})
			}
			return t
		}
		gap := shaped("assignment-gap", -1, -1, []int32{1})
		gap.ReplicaAssignment[0].Partition = 1
		request := createTopics(
			newTopic(c.name("set_up"), 2, "cleanup.policy=compact", "retention.ms= 1000",
				"min.cleanable.dirty.ratio=.25", "preallocate=TRUE"),
			shaped("defaults", -1, -1), shaped("assigned", -1, -1, []int32{1}, []int32{1}),
			shaped("no-partitions", 0, 1), shaped("negative-partitions", -2, 1), shaped("no-replicas", 1, 0),
			shaped("three-replicas", 1, 3),
			shaped("assigned-and-counted", 1, 1, []int32{1}), shaped("assigned-elsewhere", -1, -1, []int32{2}),
			shaped("assigned-twice", -1, -1, []int32{1, 1}), shaped("assigned-nowhere", -1, -1, []int32{}), gap,
			shaped("twice", 1, 1), shaped("twice", 2, 1), shaped(strings.Repeat("x", 250-len(c.prefix)), 1, 1),
			newTopic("", 1), newTopic(".", 1), newTopic("..", 1), newTopic("../up", 1), newTopic("é", 1),
			newTopic("__consumer_offsets", 1), newTopic("__cluster_metadata", 1),
			newTopic(c.name("unknown-setting"), 1, "no.such=1"),
			newTopic(c.name("bad-setting"), 1, "retention.ms=soon"),
			newTopic(c.name("null-setting"), 1, "retention.ms"),
		)
		request.ValidateOnly = true
		c.change("validate", request)
		c.ask("after validating", new(kmsg.MetadataRequest))
		request.ValidateOnly = false
		c.change("create", request)
		c.change("again, and a colliding name", createTopics(shaped("defaults", 1, 1), shaped("set.up", 1, 1)))
		c.ask("after creating", new(kmsg.MetadataRequest))
		c.ask("nothing", createTopics())
	})
}

func TestDeleteTopics(t *testing.T) {
	compare(t, apis(kmsg.DeleteTopics), func(c *client) {
		a, b, missing := c.topic("a", 2), c.topic("b", 1), c.missingTopic()
		c.change("by name", deleteTopics(a.name, missing.name, "bad name", b.name, b.name))
		c.ask("afterwards", new(kmsg.MetadataRequest))
		if c.version(kmsg.DeleteTopics) < 6 {
			return
		}
		type target = kmsg.DeleteTopicsRequestTopic
		remove := func(name string, topics ...target) {
			c.change(name, &kmsg.DeleteTopicsRequest{Topics: topics, TimeoutMillis: timeoutMillis})
		}
		remove("neither name nor id", target{})
		remove("both name and id", target{Topic: &b.name, TopicID: b.id})
		remove("an id twice", target{TopicID: b.id}, target{TopicID: b.id})
		remove("once by name and once by id", target{Topic: &b.name}, target{TopicID: b.id})
		remove("by id", target{TopicID: b.id}, target{TopicID: a.id})
		c.ask("at last", new(kmsg.MetadataRequest))
	})
}

func growTo(name string, count int32, assignment ...[]int32) kmsg.CreatePartitionsRequestTopic {
	t := kmsg.CreatePartitionsRequestTopic{Topic: name, Count: count}
	for _, replicas := range assignment {
		t.Assignment = append(t.Assignment, kmsg.CreatePartitionsRequestTopicAssignment{Replicas: replicas})
	}
	return t
}

func createPartitions(topics ...kmsg.CreatePartitionsRequestTopic) *kmsg.CreatePartitionsRequest {
	return &kmsg.CreatePartitionsRequest{Topics: topics, TimeoutMillis: timeoutMillis}
}

func TestCreatePartitions(t *testing.T) {
	compare(t, apis(kmsg.CreatePartitions), func(c *client) {
		t := c.topic("t", 2)
		for _, count := range []int32{-1, 1, 2} {
			c.ask(fmt.Sprint("to ", count), createPartitions(growTo(t.name, count)))
		}
		c.ask("unknown and twice", createPartitions(growTo(c.name("missing"), 3), growTo(t.name, 3), growTo(t.name, 4)))
		for _, assignment := range [][][]int32{{{2}}, {{1, 1}}, {{}}, {{1}, {1}}} {
			c.ask(fmt.Sprint("assigned to ", assignment), createPartitions(growTo(t.name, 3, assignment...)))
		}
		c.change("validate",
			with(createPartitions(growTo(t.name, 9)), func(r *kmsg.CreatePartitionsRequest) { r.ValidateOnly = true }))
		c.change("grow", createPartitions(growTo(t.name, 3)))
		c.change("grow with an assignment", createPartitions(growTo(t.name, 4, []int32{1})))
		c.ask("afterwards", metadata(t.name))
		c.ask("afterwards", produce(values("a").bytes(), t.p(3)))
	})
}
