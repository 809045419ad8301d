package topics

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/catalog"
	"skerry/internal/catalog/settings"
	"skerry/protocol"
	"skerry/server/internal/kafka/api"
	"skerry/storage"
)

func (h *handler) createPartitions(
	ctx context.Context, c *api.Client, req *kmsg.CreatePartitionsRequest,
) *kmsg.CreatePartitionsResponse {
	resp := kmsg.NewPtrCreatePartitionsResponse()
	answer := func(name string, err error) {
		resp.Topics = append(resp.Topics, kmsg.CreatePartitionsResponseTopic{
			Topic: name, ErrorCode: protocol.ErrorCode(err), ErrorMessage: api.Explanation(err),
		})
	}
	nameOf := func(t kmsg.CreatePartitionsRequestTopic) string { return t.Topic }
	topics, repeated := withoutRepeats(req.Topics, nameOf)
	topics, denied := api.SplitByRight(c, api.AlterTopic, topics, nameOf)
	var total int64
	for _, t := range topics {
		if topic := h.catalog.Topic(t.Topic); topic != nil {
			total += max(0, int64(t.Count)-int64(len(topic.Partitions)))
		}
	}
	if total > settings.MaxNewPartitions {
		for _, t := range req.Topics {
			answer(t.Topic, protocol.Errorf(kerr.PolicyViolation,
				"Excessively large number of additional partitions per request."))
		}
		return resp
	}

	for _, name := range repeated {
		answer(name, errDuplicateTopic)
	}
	for _, t := range denied {
		answer(t.Topic, kerr.TopicAuthorizationFailed)
	}
	errs := h.catalog.Edit(ctx, catalog.Mode(req.ValidateOnly), len(topics), func(d *catalog.Draft, i int) error {
		return h.growTopic(d, topics[i])
	})
	for i, err := range errs {
		answer(topics[i].Topic, err)
	}
	return resp
}

func (h *handler) growTopic(d *catalog.Draft, t kmsg.CreatePartitionsRequestTopic) error {
	topic := h.catalog.Topic(t.Topic)
	if topic == nil {
		return kerr.UnknownTopicOrPartition
	}
	has, wants := len(topic.Partitions), int(t.Count)
	switch {
	case wants == has:
		return protocol.Errorf(kerr.InvalidPartitions, "Topic already has %d partition(s).", has)
	case wants < has:
		return protocol.Errorf(kerr.InvalidPartitions,
			"The topic %s currently has %d partition(s); %d would not be an increase.", t.Topic, has, wants)
	case t.Assignment != nil && len(t.Assignment) != wants-has:
		return protocol.Errorf(kerr.InvalidReplicaAssignment,
			"Attempted to add %d additional partition(s), but only %d assignment(s) were specified.",
			wants-has, len(t.Assignment))
	}
	for _, a := range t.Assignment {
		if err := h.checkReplicas(a.Replicas); err != nil {
			return err
		}
	}
	return d.AddPartitions(topic, wants-has)
}

// A trim is one partition of a DeleteRecords request.
type trim struct {
	partition int32
	offset    int64

	log *storage.Log
	seq storage.Seq
	err error
}

func (h *handler) deleteRecords(
	ctx context.Context, c *api.Client, req *kmsg.DeleteRecordsRequest,
) *kmsg.DeleteRecordsResponse {
	var trims api.PartitionAnswers[trim]
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			*trims.At(t.Topic, p.Partition) = trim{partition: p.Partition, offset: p.Offset}
		}
	}
	for _, t := range trims.Topics { // all before the first wait, so that they share commits
		topic, missing := c.TopicFor(api.DeleteTopic, t.Name)
		for i := range t.Partitions {
			t.Partitions[i].err = h.startTrim(topic, missing, &t.Partitions[i])
		}
	}
	resp := kmsg.NewPtrDeleteRecordsResponse()
	for _, t := range trims.Topics {
		topic := kmsg.DeleteRecordsResponseTopic{Topic: t.Name}
		for _, p := range t.Partitions {
			if p.err == nil {
				p.err = h.store.Wait(ctx, p.seq)
			}
			result := kmsg.DeleteRecordsResponseTopicPartition{
				Partition: p.partition, LowWatermark: -1, ErrorCode: protocol.ErrorCode(p.err),
			}
			if p.err == nil {
				result.LowWatermark = p.log.Bounds().Start
			}
			topic.Partitions = append(topic.Partitions, result)
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}

func (h *handler) startTrim(topic *catalog.Topic, missing error, t *trim) (err error) {
	t.log = topic.Partition(t.partition)
	switch {
	case t.log == nil:
		return missing
	case topic.Internal:
		return kerr.InvalidTopicException
	case topic.Rules.RequireKeys && !topic.Log.Delete: // only compacted
		return kerr.PolicyViolation
	}
	bounds, start := t.log.Bounds(), t.offset
	if start == -1 {
		start = bounds.End
	}
	if start < 0 || start > bounds.End {
		return kerr.OffsetOutOfRange
	}
	var change storage.Change
	change.Trim(t.log, max(start, bounds.Start))
	t.seq, err = h.store.Apply(&change)
	return err
}
