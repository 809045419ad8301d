package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/catalog"
	"skerry/internal/catalog/settings"
	"skerry/protocol"
	"skerry/storage"
)

// explanation is protocol.ErrorMessage for the answers in which Kafka sends no text with a bare code.
func explanation(err error) *string {
	if _, bare := err.(*kerr.Error); bare { //nolint:errorlint // a wrapped code comes with a text
		return nil
	}
	return protocol.ErrorMessage(err)
}

func (b *Broker) createPartitions(ctx context.Context, c *Client, req *kmsg.CreatePartitionsRequest) *kmsg.CreatePartitionsResponse {
	resp := kmsg.NewPtrCreatePartitionsResponse()
	answer := func(name string, err error) {
		resp.Topics = append(resp.Topics, kmsg.CreatePartitionsResponseTopic{Topic: name, ErrorCode: protocol.ErrorCode(err), ErrorMessage: explanation(err)})
	}
	nameOf := func(t kmsg.CreatePartitionsRequestTopic) string { return t.Topic }
	topics, repeated := withoutRepeats(req.Topics, nameOf)
	topics, denied := sift(c, alterTopic, topics, nameOf)
	var total int64
	for _, t := range topics {
		if topic := b.Catalog.Topic(t.Topic); topic != nil {
			total += max(0, int64(t.Count)-int64(len(topic.Partitions)))
		}
	}
	if total > settings.MaxNewPartitions {
		for _, t := range req.Topics {
			answer(t.Topic, protocol.Errorf(kerr.PolicyViolation, "Excessively large number of additional partitions per request."))
		}
		return resp
	}

	for _, name := range repeated {
		answer(name, errDuplicateTopic)
	}
	for _, t := range denied {
		answer(t.Topic, kerr.TopicAuthorizationFailed)
	}
	errs := b.Catalog.Edit(ctx, catalog.Mode(req.ValidateOnly), len(topics), func(d *catalog.Draft, i int) error {
		return b.growTopic(d, topics[i])
	})
	for i, err := range errs {
		answer(topics[i].Topic, err)
	}
	return resp
}

func (b *Broker) growTopic(d *catalog.Draft, t kmsg.CreatePartitionsRequestTopic) error {
	topic := b.Catalog.Topic(t.Topic)
	if topic == nil {
		return kerr.UnknownTopicOrPartition
	}
	has, wants := len(topic.Partitions), int(t.Count)
	switch {
	case wants == has:
		return protocol.Errorf(kerr.InvalidPartitions, "Topic already has %d partition(s).", has)
	case wants < has:
		return protocol.Errorf(kerr.InvalidPartitions, "The topic %s currently has %d partition(s); %d would not be an increase.", t.Topic, has, wants)
	case t.Assignment != nil && len(t.Assignment) != wants-has:
		return protocol.Errorf(kerr.InvalidReplicaAssignment,
			"Attempted to add %d additional partition(s), but only %d assignment(s) were specified.", wants-has, len(t.Assignment))
	}
	for _, a := range t.Assignment {
		if err := b.checkReplicas(a.Replicas); err != nil {
			return err
		}
	}
	return d.AddPartitions(topic, wants-has)
}

// partitionAnswers gathers one answer for each partition, by topic, however often a request repeats either.
type partitionAnswers[T any] struct {
	topics []*topicAnswers[T]
	byName map[string]*topicAnswers[T]
}

type topicAnswers[T any] struct {
	name       string
	partitions []T
	position   map[int32]int
}

// at returns the partition's answer, which is valid until the next call.
func (a *partitionAnswers[T]) at(topic string, partition int32) *T {
	if a.byName == nil {
		a.byName = map[string]*topicAnswers[T]{}
	}
	t := a.byName[topic]
	if t == nil {
		t = &topicAnswers[T]{name: topic, position: map[int32]int{}}
		a.topics, a.byName[topic] = append(a.topics, t), t
	}
	if _, listed := t.position[partition]; !listed {
		t.position[partition] = len(t.partitions)
		t.partitions = append(t.partitions, *new(T))
	}
	return &t.partitions[t.position[partition]]
}

// A trim is one partition of a DeleteRecords request.
type trim struct {
	partition int32
	offset    int64

	log *storage.Log
	seq storage.Seq
	err error
}

func (b *Broker) deleteRecords(ctx context.Context, c *Client, req *kmsg.DeleteRecordsRequest) *kmsg.DeleteRecordsResponse {
	var trims partitionAnswers[trim]
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			*trims.at(t.Topic, p.Partition) = trim{partition: p.Partition, offset: p.Offset}
		}
	}
	for _, t := range trims.topics { // all before the first wait, so that they share commits
		topic, missing := b.topicFor(c, deleteTopic, t.name)
		for i := range t.partitions {
			t.partitions[i].err = b.startTrim(topic, missing, &t.partitions[i])
		}
	}
	resp := kmsg.NewPtrDeleteRecordsResponse()
	for _, t := range trims.topics {
		topic := kmsg.DeleteRecordsResponseTopic{Topic: t.name}
		for _, p := range t.partitions {
			if p.err == nil {
				p.err = b.Store.Wait(ctx, p.seq)
			}
			result := kmsg.DeleteRecordsResponseTopicPartition{Partition: p.partition, LowWatermark: -1, ErrorCode: protocol.ErrorCode(p.err)}
			if p.err == nil {
				result.LowWatermark = p.log.Bounds().Start
			}
			topic.Partitions = append(topic.Partitions, result)
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}

func (b *Broker) startTrim(topic *catalog.Topic, missing error, t *trim) (err error) {
	switch t.log = topic.Partition(t.partition); {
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
	t.seq, err = b.Store.Apply(&change)
	return err
}
