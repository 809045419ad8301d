package topics

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/auth/acl"
	"skerry/internal/catalog"
	"skerry/internal/catalog/topicname"
	"skerry/protocol"
	"skerry/server/internal/kafka/api"
)

// describeTopicPartitions answers one page, in the order of topic names, and says where the next begins.
func (h *handler) describeTopicPartitions(
	_ context.Context, c *api.Client, req *kmsg.DescribeTopicPartitionsRequest,
) *kmsg.DescribeTopicPartitionsResponse {
	resp := kmsg.NewPtrDescribeTopicPartitionsResponse()
	names := h.namesToDescribe(c, req)
	var cursor kmsg.DescribeTopicPartitionsRequestCursor
	if req.Cursor != nil {
		cursor = *req.Cursor
	}
	start, cursorListed := slices.BinarySearch(names, cursor.Topic)
	if cursor.Partition < 0 || req.Cursor != nil && len(req.Topics) > 0 && !cursorListed {
		for _, t := range req.Topics {
			resp.Topics = append(resp.Topics, undescribedTopic(t.Topic, kerr.InvalidRequest))
		}
		return resp
	}

	room := max(1, min(int(req.ResponsePartitionLimit), h.settings().MaxPartitionsPerPage))
	names, denied := api.SplitNames(c, api.DescribeTopic, names[start:])
	for _, name := range names {
		if room == 0 {
			resp.NextCursor = &kmsg.DescribeTopicPartitionsResponseNextCursor{Topic: name}
			break
		}
		result := kmsg.DescribeTopicPartitionsResponseTopic{
			Topic: &name, IsInternal: topicname.IsInternal(name), AuthorizedOperations: c.Operations(acl.Topic, name),
		}
		topic := h.catalog.Topic(name)
		if topic == nil {
			if len(req.Topics) > 0 { // otherwise it was deleted a moment ago, and nobody asked for it
				result.ErrorCode = protocol.ErrorCode(api.WhyNoTopic(name))
				resp.Topics = append(resp.Topics, result)
			}
			continue
		}
		first := 0
		if name == cursor.Topic {
			first = min(int(cursor.Partition), len(topic.Partitions))
		}
		end := min(first+room, len(topic.Partitions))
		room -= end - first
		result.TopicID, result.Partitions = topic.ID, h.describePartitions(topic, first, end)
		resp.Topics = append(resp.Topics, result)
		if end < len(topic.Partitions) {
			resp.NextCursor = &kmsg.DescribeTopicPartitionsResponseNextCursor{Topic: name, Partition: int32(end)}
			break
		}
	}
	for _, name := range denied {
		resp.Topics = append(resp.Topics, undescribedTopic(name, kerr.TopicAuthorizationFailed))
	}
	return resp
}

func undescribedTopic(name string, why *kerr.Error) kmsg.DescribeTopicPartitionsResponseTopic {
	return kmsg.DescribeTopicPartitionsResponseTopic{
		Topic: &name, ErrorCode: why.Code, AuthorizedOperations: api.OperationsNotAsked,
	}
}

func (h *handler) namesToDescribe(c *api.Client, req *kmsg.DescribeTopicPartitionsRequest) (names []string) {
	if len(req.Topics) == 0 {
		for _, topic := range c.VisibleTopics() {
			names = append(names, topic.Name)
		}
		return names
	}
	for _, t := range req.Topics {
		names = append(names, t.Topic)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (h *handler) describePartitions(
	topic *catalog.Topic, first, end int,
) []kmsg.DescribeTopicPartitionsResponseTopicPartition {
	replicas, none := []int32{h.settings().NodeID}, []int32{}
	partitions := make([]kmsg.DescribeTopicPartitionsResponseTopicPartition, 0, end-first)
	for i := first; i < end; i++ {
		partitions = append(partitions, kmsg.DescribeTopicPartitionsResponseTopicPartition{
			Partition: int32(i), LeaderID: h.settings().NodeID, LeaderEpoch: topic.Partitions[i].Bounds().Epoch,
			Replicas: replicas, ISR: replicas, EligibleLeaderReplicas: none, LastKnownELR: none,
		})
	}
	return partitions
}
