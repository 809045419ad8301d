package groups

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/coordinator/caller"
	"skerry/internal/coordinator/offsets"
	"skerry/server/internal/kafka/api"
)

// This version of TxnOffsetCommit also has the errors that OffsetCommit gained in its version 9.
const firstTxnOffsetCommitWithTopicID = 6

var offsetCommitVersions = api.TxnVersions{Abortable: 4, Implicit: 5}

// txnOffsetCommit puts its request in the form of an OffsetCommit, whose partitions are judged alike.
func (h *handler) txnOffsetCommit(
	ctx context.Context, c *api.Client, req *kmsg.TxnOffsetCommitRequest,
) *kmsg.TxnOffsetCommitResponse {
	topics := make([]kmsg.OffsetCommitRequestTopic, len(req.Topics))
	for i, t := range req.Topics {
		topics[i] = kmsg.OffsetCommitRequestTopic{Topic: t.Topic, TopicID: t.TopicID}
		for _, p := range t.Partitions {
			topics[i].Partitions = append(topics[i].Partitions, kmsg.OffsetCommitRequestTopicPartition{
				Partition: p.Partition, Offset: p.Offset, LeaderEpoch: p.LeaderEpoch, Metadata: p.Metadata,
			})
		}
	}
	commit := func(records []offsets.Record) error { return h.commitInTransaction(ctx, req, records) }
	var answers []kmsg.OffsetCommitResponseTopic
	if err := c.NeedToCommit(req.TransactionalID, req.Group); err != nil {
		answers = refuseCommits(topics, err)
	} else {
		answers = h.commitTopics(c, topics, req.Version >= firstTxnOffsetCommitWithTopicID, commit)
	}
	resp := kmsg.NewPtrTxnOffsetCommitResponse()
	for _, t := range answers {
		topic := kmsg.TxnOffsetCommitResponseTopic{Topic: t.Topic, TopicID: t.TopicID}
		for _, p := range t.Partitions {
			topic.Partitions = append(topic.Partitions, kmsg.TxnOffsetCommitResponseTopicPartition(p))
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}

func (h *handler) commitInTransaction(
	ctx context.Context, req *kmsg.TxnOffsetCommitRequest, records []offsets.Record,
) error {
	if req.Group == "" {
		return kerr.InvalidGroupID
	}
	from := offsetCommitVersions.Claim(req.Version, req.TransactionalID, req.ProducerID, req.ProducerEpoch)
	member := caller.Member{
		Group: req.Group, Generation: req.Generation, MemberID: req.MemberID, InstanceID: req.InstanceID,
	}
	err := h.transactions.CommitOffsets(ctx, from, member, records)
	if req.Version < firstTxnOffsetCommitWithTopicID &&
		(errors.Is(err, kerr.GroupIDNotFound) || errors.Is(err, kerr.StaleMemberEpoch)) {
		return kerr.IllegalGeneration
	}
	return offsetCommitVersions.Translate(req.Version, err)
}
