package server_test

import (
	"errors"
	"io"
	"net"
	"strconv"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func metadataOf(names ...string) *kmsg.MetadataRequest {
	req := &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{}}
	for _, name := range names {
		req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	return req
}

func TestMetadataInEveryVersion(t *testing.T) {
	o := newOperator(t, `node.id = 7`+"\n"+`broker.rack = "north"`)
	id := o.create(topicSpec("a", 2))[0].TopicID
	for version := range int16(14) {
		resp := request[*kmsg.MetadataResponse](o, version, metadataOf("a", "a"))
		broker := resp.Brokers[0]
		if broker.NodeID != 7 || net.JoinHostPort(broker.Host, strconv.Itoa(int(broker.Port))) != o.broker.Addr() ||
			version >= 1 && (resp.ControllerID != 7 || *broker.Rack != "north") ||
			version >= 2 && *resp.ClusterID == "" {
			t.Errorf("v%d: %+v", version, resp)
		}
		topics := resp.Topics
		if len(topics) != 1 || len(topics[0].Partitions) != 2 || topics[0].Partitions[1].Leader != 7 ||
			version >= 10 && topics[0].TopicID != id {
			t.Errorf("v%d: %+v", version, topics)
		}
		// Only v0 takes an empty list for all topics.
		listed := request[*kmsg.MetadataResponse](o, version, metadataOf()).Topics
		if (len(listed) == 1) != (version == 0) {
			t.Errorf("v%d: an empty list gave %d topics", version, len(listed))
		}
	}
	o.expectEqual("a null list", o.partitionCounts(), map[string]int{"a": 2})
}

func TestMetadataByID(t *testing.T) {
	o := newOperator(t, "")
	id := o.create(topicSpec("a", 1))[0].TopicID
	req := &kmsg.MetadataRequest{
		Topics:                           []kmsg.MetadataRequestTopic{{TopicID: id}, {TopicID: [16]byte{1}}},
		IncludeTopicAuthorizedOperations: true,
	}
	topics := request[*kmsg.MetadataResponse](o, 12, req).Topics
	if *topics[0].Topic != "a" || topics[0].AuthorizedOperations != 3576 || topics[1].Topic != nil {
		t.Errorf("got %+v", topics)
	}
	o.expect("an unknown id", topics[1].ErrorCode, kerr.UnknownTopicID)
	o.expect("an id before v12", request[*kmsg.MetadataResponse](o, 11, req).Topics[0].ErrorCode, kerr.InvalidRequest)
	neither := &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{}}}
	o.expect("neither name nor id", request[*kmsg.MetadataResponse](o, 12, neither).Topics[0].ErrorCode,
		kerr.InvalidRequest)
}

func TestAutoCreation(t *testing.T) {
	o := newOperator(t, "num.partitions = 3")
	allowed := metadataOf("asked", "../escape", "__consumer_offsets", "__transaction_state")
	allowed.AllowAutoTopicCreation = true
	topics := request[*kmsg.MetadataResponse](o, 13, allowed).Topics
	o.expect("the first answer", topics[0].ErrorCode, kerr.UnknownTopicOrPartition)
	o.expect("a bad name", topics[1].ErrorCode, kerr.InvalidTopicException)
	request[*kmsg.MetadataResponse](o, 3, metadataOf("implied"))
	request[*kmsg.MetadataResponse](o, 4, metadataOf("declined"))
	o.expectEqual("topics", o.partitionCounts(),
		map[string]int{"asked": 3, "implied": 3, "__consumer_offsets": 1, "__transaction_state": 1})

	o.options.Config = "[kafka]\nauto.create.topics.enable = false"
	o.restart()
	request[*kmsg.MetadataResponse](o, 1, metadataOf("disabled"))
	o.expectEqual("topics with creation off", len(o.partitionCounts()), 4)
}

func TestDescribeTopicPartitionsInPages(t *testing.T) {
	o := newOperator(t, "max.request.partition.size.limit = 2")
	o.create(topicSpec("c", 1), topicSpec("a", 3), topicSpec("b", 1))
	var pages []string
	for req := (&kmsg.DescribeTopicPartitionsRequest{ResponsePartitionLimit: 100}); ; {
		resp := request[*kmsg.DescribeTopicPartitionsResponse](o, 0, req)
		page := ""
		for _, topic := range resp.Topics {
			for _, p := range topic.Partitions {
				page += *topic.Topic + strconv.Itoa(int(p.Partition))
			}
		}
		if pages = append(pages, page); resp.NextCursor == nil || len(pages) > 5 {
			break
		}
		req.Cursor = &kmsg.DescribeTopicPartitionsRequestCursor{
			Topic: resp.NextCursor.Topic, Partition: resp.NextCursor.Partition,
		}
	}
	o.expectEqual("pages", pages, []string{"a0a1", "a2b0", "c0"})

	req := &kmsg.DescribeTopicPartitionsRequest{Topics: []kmsg.DescribeTopicPartitionsRequestTopic{{Topic: "missing"}}}
	o.expect("a missing topic", request[*kmsg.DescribeTopicPartitionsResponse](o, 0, req).Topics[0].ErrorCode,
		kerr.UnknownTopicOrPartition)
	req.Cursor = &kmsg.DescribeTopicPartitionsRequestCursor{Topic: "a"}
	o.expect("a stray cursor", request[*kmsg.DescribeTopicPartitionsResponse](o, 0, req).Topics[0].ErrorCode,
		kerr.InvalidRequest)
}

func TestARequestThatNamesTooMuchClosesItsConnection(t *testing.T) {
	o := newOperator(t, "")
	req := &kmsg.ElectLeadersRequest{
		Topics: []kmsg.ElectLeadersRequestTopic{{Topic: "a", Partitions: make([]int32, 60_000)}},
	}
	o.expectEqual("answers at the limit",
		len(request[*kmsg.ElectLeadersResponse](o, 2, req).Topics[0].Partitions), 60_000)
	req.Topics[0].Partitions = make([]int32, 60_001)
	if _, err := o.try(2, req); !errors.Is(err, io.EOF) && !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("got %v", err)
	}
}
