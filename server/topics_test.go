package server_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestCreateTopicsRefusals(t *testing.T) {
	o := newOperator(t, "")
	o.create(topicSpec("a.b", 1))
	replicated := func(partitions int32, factor int16) kmsg.CreateTopicsRequestTopic {
		return kmsg.CreateTopicsRequestTopic{Topic: "x", NumPartitions: partitions, ReplicationFactor: factor}
	}
	placed := func(partitions, partition int32, replicas ...int32) kmsg.CreateTopicsRequestTopic {
		spec := topicSpec("x", partitions)
		spec.ReplicaAssignment = []kmsg.CreateTopicsRequestTopicReplicaAssignment{
			{Partition: partition, Replicas: replicas},
		}
		return spec
	}
	null := topicSpec("x", 1)
	null.Configs = []kmsg.CreateTopicsRequestTopicConfig{{Name: "retention.ms"}}
	for _, c := range []struct {
		spec    kmsg.CreateTopicsRequestTopic
		want    *kerr.Error
		mention string
	}{
		{topicSpec("a.b", 0, "x", "1"), kerr.TopicAlreadyExists, "already exists"},
		{topicSpec("a_b", 1), kerr.InvalidTopicException, "collides"},
		{topicSpec("../x", 1), kerr.InvalidTopicException, "characters"},
		{topicSpec("x", 0, "x", "1"), kerr.InvalidConfig, "Unknown topic config"},
		{topicSpec("x", 1, "retention.ms", "7d"), kerr.InvalidConfig, "Not a number"},
		{topicSpec("x", 1, "remote.storage.enable", "true"), kerr.InvalidConfig, "Tiered Storage"},
		{null, kerr.InvalidConfig, "Null value"},
		{topicSpec("x", 10_001), kerr.PolicyViolation, "Excessively large"},
		{replicated(0, 3), kerr.InvalidPartitions, "non-positive"},
		{replicated(0, 0), kerr.InvalidReplicationFactor, "larger than 0"},
		{replicated(1, 3), kerr.InvalidReplicationFactor, "skerry.accept.any.replication.factor"},
		{placed(1, 0, 1), kerr.InvalidRequest, "numPartitions"},
		{placed(-1, 1, 1), kerr.InvalidReplicaAssignment, "consecutive"},
		{placed(-1, 0), kerr.InvalidReplicaAssignment, "empty"},
		{placed(-1, 0, 2), kerr.InvalidReplicaAssignment, "no such broker"},
		{placed(-1, 0, 1, 1), kerr.InvalidReplicaAssignment, "more than once"},
	} {
		result := o.tryCreate(c.spec)[0]
		o.expect(c.spec, result.ErrorCode, c.want)
		if result.ErrorMessage == nil || !strings.Contains(*result.ErrorMessage, c.mention) {
			t.Errorf("%+v: the message does not mention %q", c.spec, c.mention)
		}
	}

	results := o.tryCreate(topicSpec("twice", 1), placed(-1, 0, 1), topicSpec("twice", 1))
	o.expect(results[1].Topic, results[1].ErrorCode, kerr.InvalidRequest)
	dry := &kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{topicSpec("dry", 1)}, ValidateOnly: true}
	o.expect("validation", request[*kmsg.CreateTopicsResponse](o, 7, dry).Topics[0].ErrorCode, nil)
	o.expectEqual("topics", o.partitionCounts(), map[string]int{"a.b": 1, "x": 1})
}

func TestAnyReplicationFactorCanBeAccepted(t *testing.T) {
	o := newOperator(t, "skerry.accept.any.replication.factor = true")
	spec := topicSpec("a", 1, "min.insync.replicas", "2")
	spec.ReplicationFactor = 3
	o.expectEqual("the factor that the topic has", o.create(spec)[0].ReplicationFactor, int16(1))
	o.expect("producing with acks=all", o.produce("a", 1), nil)
}

func TestTopicsAreCreatedAndDeletedInEveryVersion(t *testing.T) {
	o := newOperator(t, "")
	for version := range int16(8) {
		name := fmt.Sprint("v", version)
		create := &kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{topicSpec(name, 2)}}
		created := request[*kmsg.CreateTopicsResponse](o, version, create).Topics[0]
		o.expectEqual("after creation", o.partitionCounts(), map[string]int{name: 2})
		for _, config := range created.Configs {
			o.expectEqual("the source of "+config.Name, config.Source, int8(kmsg.ConfigSourceDefaultConfig))
		}
		deletion := &kmsg.DeleteTopicsRequest{
			TopicNames: []string{name}, Topics: []kmsg.DeleteTopicsRequestTopic{{Topic: &name}},
		}
		o.expect(name, request[*kmsg.DeleteTopicsResponse](o, min(version, 6), deletion).Topics[0].ErrorCode, nil)
	}
	o.restart()
	o.expectEqual("after deletion", o.partitionCounts(), map[string]int{})
}

func TestDeleteTopics(t *testing.T) {
	o := newOperator(t, "")
	id := o.create(topicSpec("a", 1), topicSpec("__consumer_offsets", 1, "cleanup.policy", "compact"))[0].TopicID
	o.produce("a", 3)
	type targets = []kmsg.DeleteTopicsRequestTopic
	remove := func(topics targets) []kmsg.DeleteTopicsResponseTopic {
		return request[*kmsg.DeleteTopicsResponse](o, 6, &kmsg.DeleteTopicsRequest{Topics: topics}).Topics
	}
	for _, c := range []struct {
		topics targets
		want   *kerr.Error
	}{
		{targets{{Topic: new("missing")}}, kerr.UnknownTopicOrPartition},
		{targets{{TopicID: [16]byte{1}}}, kerr.UnknownTopicID},
		{targets{{}}, kerr.InvalidRequest},
		{targets{{Topic: new("a"), TopicID: id}}, kerr.InvalidRequest},
		{targets{{Topic: new("a")}, {Topic: new("a")}}, kerr.InvalidRequest},
		{targets{{TopicID: id}, {TopicID: id}}, kerr.InvalidRequest},
		{targets{{TopicID: id}, {Topic: new("a")}}, kerr.InvalidRequest},
		{targets{{Topic: new("__consumer_offsets")}}, kerr.PolicyViolation},
	} {
		results := remove(c.topics)
		o.expectEqual("answers", len(results), 1)
		o.expect(c.topics, results[0].ErrorCode, c.want)
	}

	o.expectEqual("deleted by id", remove(targets{{TopicID: id}}),
		[]kmsg.DeleteTopicsResponseTopic{{Topic: new("a"), TopicID: id}})
	o.expect("producing to it", o.produce("a", 1), kerr.UnknownTopicOrPartition)
	if o.create(topicSpec("a", 1))[0].TopicID == id || o.trim("a", 0, -1).LowWatermark != 0 {
		t.Error("the new topic has the old one's id or records")
	}

	o.options.Config = "[kafka]\ndelete.topic.enable = false"
	o.restart()
	o.expect("with deletion off", remove(targets{{Topic: new("a")}})[0].ErrorCode, kerr.TopicDeletionDisabled)
}

func (o *operator) commits() int {
	resp, err := http.Get("http://" + o.broker.AdminAddr() + "/api/storage")
	o.must(err)
	defer resp.Body.Close()
	var stats struct{ Commits int }
	o.must(json.NewDecoder(resp.Body).Decode(&stats))
	return stats.Commits
}

func TestTopicsOfOneRequestShareACommit(t *testing.T) {
	o := newOperator(t, "")
	before := o.commits()
	o.create(numberedSpecs(1000)...)
	if commits := o.commits() - before; commits > 3 { // an idle journal adds an empty one
		t.Errorf("1000 topics took %d commits", commits)
	}
	o.restart()
	o.expectEqual("topics after a restart", len(o.partitionCounts()), 1000)

	before = o.commits()
	request[*kmsg.DeleteTopicsResponse](o, 5,
		&kmsg.DeleteTopicsRequest{TopicNames: slices.Collect(maps.Keys(o.partitionCounts()))})
	if commits, left := o.commits()-before, len(o.partitionCounts()); commits > 3 || left > 0 {
		t.Errorf("deleting them took %d commits and left %d", commits, left)
	}
}

func TestCreatePartitions(t *testing.T) {
	o := newOperator(t, "")
	o.create(topicSpec("a", 2))
	o.produce("a", 3)
	type assignment = []kmsg.CreatePartitionsRequestTopicAssignment
	for _, c := range []struct {
		topic kmsg.CreatePartitionsRequestTopic
		dry   bool
		want  *kerr.Error
	}{
		{topic: kmsg.CreatePartitionsRequestTopic{Topic: "missing", Count: 3}, want: kerr.UnknownTopicOrPartition},
		{topic: kmsg.CreatePartitionsRequestTopic{Topic: "a", Count: 2}, want: kerr.InvalidPartitions},
		{topic: kmsg.CreatePartitionsRequestTopic{Topic: "a", Count: -1}, want: kerr.InvalidPartitions},
		{topic: kmsg.CreatePartitionsRequestTopic{Topic: "a", Count: 1<<31 - 1}, want: kerr.PolicyViolation},
		{
			topic: kmsg.CreatePartitionsRequestTopic{Topic: "a", Count: 3, Assignment: assignment{}},
			want:  kerr.InvalidReplicaAssignment,
		},
		{
			topic: kmsg.CreatePartitionsRequestTopic{
				Topic: "a", Count: 3, Assignment: assignment{{Replicas: []int32{2}}},
			}, want: kerr.InvalidReplicaAssignment,
		},
		{topic: kmsg.CreatePartitionsRequestTopic{Topic: "a", Count: 9}, dry: true},
		{topic: kmsg.CreatePartitionsRequestTopic{Topic: "a", Count: 5}},
	} {
		req := &kmsg.CreatePartitionsRequest{Topics: []kmsg.CreatePartitionsRequestTopic{c.topic}, ValidateOnly: c.dry}
		o.expect(c.topic, request[*kmsg.CreatePartitionsResponse](o, 3, req).Topics[0].ErrorCode, c.want)
	}
	o.restart()
	o.expectEqual("partitions", o.partitionCounts(), map[string]int{"a": 5})
	o.expectEqual("the end of partition 0", o.trim("a", 0, -1).LowWatermark, int64(3))
}

func (o *operator) trim(topic string, partition int32, offset int64) kmsg.DeleteRecordsResponseTopicPartition {
	o.t.Helper()
	return request[*kmsg.DeleteRecordsResponse](o, 2,
		&kmsg.DeleteRecordsRequest{Topics: []kmsg.DeleteRecordsRequestTopic{
			{
				Topic: topic, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{
					{Partition: partition, Offset: offset},
				},
			},
		}}).Topics[0].Partitions[0]
}

func TestDeleteRecords(t *testing.T) {
	o := newOperator(t, "")
	o.create(topicSpec("a", 1), topicSpec("compact", 1, "cleanup.policy", "compact"),
		topicSpec("__consumer_offsets", 1, "cleanup.policy", "compact"))
	o.produce("a", 10)
	o.expect("past the end", o.trim("a", 0, 11).ErrorCode, kerr.OffsetOutOfRange)
	o.expect("a negative offset", o.trim("a", 0, -2).ErrorCode, kerr.OffsetOutOfRange)
	o.expect("a missing partition", o.trim("a", 1, 0).ErrorCode, kerr.UnknownTopicOrPartition)
	o.expect("a compacted topic", o.trim("compact", 0, 0).ErrorCode, kerr.PolicyViolation)
	o.expect("an internal topic", o.trim("__consumer_offsets", 0, 0).ErrorCode, kerr.InvalidTopicException)

	o.expectEqual("within a batch", o.trim("a", 0, 4).LowWatermark, int64(4))
	o.restart()
	o.expectEqual("below the start", o.trim("a", 0, 2).LowWatermark, int64(4))
	o.expectEqual("to the end", o.trim("a", 0, -1).LowWatermark, int64(10))
}
