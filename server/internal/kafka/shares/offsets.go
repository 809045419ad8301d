package shares

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/coordinator/share"
	"skerry/protocol"
	"skerry/server/internal/kafka/api"
)

type (
	describedShareTopic     = kmsg.DescribeShareGroupOffsetsResponseGroupTopic
	describedSharePartition = kmsg.DescribeShareGroupOffsetsResponseGroupTopicPartition
)

func (h *handler) describeShareGroupOffsets(
	ctx context.Context, c *api.Client, req *kmsg.DescribeShareGroupOffsetsRequest,
) *kmsg.DescribeShareGroupOffsetsResponse {
	resp := kmsg.NewPtrDescribeShareGroupOffsetsResponse()
	budget := c.NewBudget()
	for _, g := range req.Groups {
		var queues []share.QueueStatus
		err := c.Need(api.DescribeGroup, g.GroupID)
		if err == nil && !budget.Exceeded() {
			queues, err = h.shares.Offsets(ctx, g.GroupID)
		}
		if !budget.Spend(len(queues) * api.AnswerEntryBytes) {
			err = protocol.Errorf(kerr.InvalidRequest, "The answer is too large. Describe fewer groups at once.")
		}
		described := kmsg.DescribeShareGroupOffsetsResponseGroup{
			GroupID: g.GroupID, ErrorCode: protocol.ErrorCode(err), ErrorMessage: protocol.ErrorMessage(err),
		}
		switch {
		case err != nil:
		case g.Topics == nil:
			described.Topics = allShareOffsets(c, queues)
		default:
			described.Topics = h.namedShareOffsets(c, g.Topics, queues)
		}
		resp.Groups = append(resp.Groups, described)
	}
	return resp
}

func describeQueue(q share.QueueStatus) describedSharePartition {
	return describedSharePartition{Partition: q.Index, StartOffset: q.Start, LeaderEpoch: q.LeaderEpoch, Lag: q.Lag()}
}

func allShareOffsets(c *api.Client, queues []share.QueueStatus) (topics []describedShareTopic) {
	for _, q := range queues {
		if !c.May(api.DescribeTopic, q.Topic) {
			continue
		}
		if len(topics) == 0 || topics[len(topics)-1].TopicID != q.TopicID {
			topics = append(topics, describedShareTopic{Topic: q.Topic, TopicID: q.TopicID})
		}
		last := &topics[len(topics)-1]
		last.Partitions = append(last.Partitions, describeQueue(q))
	}
	return topics
}

func (h *handler) namedShareOffsets(
	c *api.Client, named []kmsg.DescribeShareGroupOffsetsRequestGroupTopic, queues []share.QueueStatus,
) (topics []describedShareTopic) {
	begun := map[share.Partition]describedSharePartition{}
	for _, q := range queues {
		begun[q.Partition] = describeQueue(q)
	}
	for _, t := range named {
		described := describedShareTopic{Topic: t.Topic}
		err := c.Need(api.DescribeTopic, t.Topic)
		if topic := h.catalog.Topic(t.Topic); err == nil && topic != nil {
			described.TopicID = topic.ID
		}
		for _, index := range t.Partitions {
			p, has := begun[share.Partition{TopicID: described.TopicID, Index: index}]
			if !has {
				p = describedSharePartition{
					Partition: index, StartOffset: -1, Lag: -1, ErrorCode: protocol.ErrorCode(err),
					ErrorMessage: protocol.ErrorMessage(err),
				}
			}
			described.Partitions = append(described.Partitions, p)
		}
		topics = append(topics, described)
	}
	return topics
}

func (h *handler) alterShareGroupOffsets(
	ctx context.Context, c *api.Client, req *kmsg.AlterShareGroupOffsetsRequest,
) *kmsg.AlterShareGroupOffsetsResponse {
	if err := c.Need(api.ReadGroup, req.GroupID); err != nil {
		return &kmsg.AlterShareGroupOffsetsResponse{
			ErrorCode: protocol.ErrorCode(err), ErrorMessage: protocol.ErrorMessage(err),
		}
	}
	resp := kmsg.NewPtrAlterShareGroupOffsetsResponse()
	starts := map[share.Partition]int64{}
	for _, t := range req.Topics {
		topic, missing := c.TopicFor(api.ReadTopic, t.Topic)
		altered := kmsg.AlterShareGroupOffsetsResponseTopic{Topic: t.Topic}
		if topic != nil {
			altered.TopicID = topic.ID
		}
		for _, p := range t.Partitions {
			result := kmsg.AlterShareGroupOffsetsResponseTopicPartition{Partition: p.Partition}
			if topic.Partition(p.Partition) == nil {
				result.ErrorCode, result.ErrorMessage = protocol.ErrorCode(missing), protocol.ErrorMessage(missing)
			} else {
				starts[share.Partition{TopicID: topic.ID, Index: p.Partition}] = p.StartOffset
			}
			altered.Partitions = append(altered.Partitions, result)
		}
		resp.Topics = append(resp.Topics, altered)
	}
	if len(starts) == 0 && !h.shares.Has(req.GroupID) {
		return resp // a request that is wholly refused makes no group
	}
	if err := h.shares.AlterOffsets(ctx, req.GroupID, starts); err != nil {
		return &kmsg.AlterShareGroupOffsetsResponse{
			ErrorCode: protocol.ErrorCode(err), ErrorMessage: protocol.ErrorMessage(err),
		}
	}
	return resp
}

func (h *handler) deleteShareGroupOffsets(
	ctx context.Context, c *api.Client, req *kmsg.DeleteShareGroupOffsetsRequest,
) *kmsg.DeleteShareGroupOffsetsResponse {
	if err := c.Need(api.DeleteGroup, req.GroupID); err != nil {
		return &kmsg.DeleteShareGroupOffsetsResponse{
			ErrorCode: protocol.ErrorCode(err), ErrorMessage: protocol.ErrorMessage(err),
		}
	}
	resp := kmsg.NewPtrDeleteShareGroupOffsetsResponse()
	ids := map[[16]byte]bool{}
	for _, t := range req.Topics {
		result := kmsg.DeleteShareGroupOffsetsResponseTopic{Topic: t.Topic}
		if topic, missing := c.TopicFor(api.ReadTopic, t.Topic); topic == nil {
			result.ErrorCode, result.ErrorMessage = protocol.ErrorCode(missing), protocol.ErrorMessage(missing)
		} else {
			result.TopicID, ids[topic.ID] = topic.ID, true
		}
		resp.Topics = append(resp.Topics, result)
	}
	known, err := h.shares.DeleteOffsets(ctx, req.GroupID, ids)
	if err != nil {
		return &kmsg.DeleteShareGroupOffsetsResponse{
			ErrorCode: protocol.ErrorCode(err), ErrorMessage: protocol.ErrorMessage(err),
		}
	}
	for i, t := range resp.Topics {
		if t.ErrorCode == 0 && !known[t.TopicID] {
			resp.Topics[i] = kmsg.DeleteShareGroupOffsetsResponseTopic{
				Topic: t.Topic, ErrorCode: kerr.UnknownTopicOrPartition.Code,
				ErrorMessage: new("There is no offset information to delete."),
			}
		}
	}
	return resp
}
