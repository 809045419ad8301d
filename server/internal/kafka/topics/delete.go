package kafka

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/catalog"
	"skerry/protocol"
)

func (b *Broker) deleteTopics(ctx context.Context, c *Client, req *kmsg.DeleteTopicsRequest) *kmsg.DeleteTopicsResponse {
	resp := kmsg.NewPtrDeleteTopicsResponse()
	answer := func(t kmsg.DeleteTopicsRequestTopic, err error) {
		resp.Topics = append(resp.Topics, kmsg.DeleteTopicsResponseTopic{
			Topic: t.Topic, TopicID: t.TopicID, ErrorCode: protocol.ErrorCode(err), ErrorMessage: protocol.ErrorMessage(err),
		})
	}
	asked := req.Topics
	for _, name := range req.TopicNames {
		asked = append(asked, kmsg.DeleteTopicsRequestTopic{Topic: &name})
	}
	if !b.settings().DeleteTopics {
		var err error = kerr.TopicDeletionDisabled
		if req.Version < 3 { // older than that code
			err = kerr.InvalidRequest
		}
		for _, t := range asked {
			answer(t, err)
		}
		return resp
	}

	targets := b.distinctTargets(c, asked, answer)
	errs := b.Catalog.Edit(ctx, catalog.Commit, len(targets), func(d *catalog.Draft, i int) error {
		topic, err := b.deletionTarget(c, &targets[i])
		if err != nil {
			return err
		}
		targets[i].Topic, targets[i].TopicID = &topic.Name, topic.ID
		return d.Delete(topic)
	})
	for i, err := range errs {
		answer(targets[i], err)
	}
	return resp
}

// deletionTarget gives t the name that its id stands for, if the client may know that.
func (b *Broker) deletionTarget(c *Client, t *kmsg.DeleteTopicsRequestTopic) (topic *catalog.Topic, err error) {
	anyTopic := c.may(deleteInCluster, theCluster)
	if t.Topic == nil {
		if topic = b.Catalog.TopicByID(t.TopicID); topic == nil {
			return nil, kerr.UnknownTopicID
		}
		if c.may(describeTopic, topic.Name) {
			t.Topic = &topic.Name
		}
	} else {
		if !anyTopic && !c.may(describeTopic, *t.Topic) {
			return nil, c.need(describeTopic, *t.Topic)
		}
		if topic = b.Catalog.Topic(*t.Topic); topic == nil {
			return nil, kerr.UnknownTopicOrPartition
		}
	}
	if anyTopic {
		return topic, nil
	}
	return topic, c.need(deleteTopic, topic.Name)
}

// distinctTargets returns the entries that name a topic in exactly one way, and only once. It refuses the others.
func (b *Broker) distinctTargets(c *Client, asked []kmsg.DeleteTopicsRequestTopic, refuse func(kmsg.DeleteTopicsRequestTopic, error)) []kmsg.DeleteTopicsRequestTopic {
	type target = kmsg.DeleteTopicsRequestTopic
	invalid := func(message string) error { return protocol.Errorf(kerr.InvalidRequest, "%s", message) }
	var byName, byID []target
	for _, t := range asked {
		switch hasName, hasID := t.Topic != nil, t.TopicID != [16]byte{}; {
		case hasName && hasID:
			refuse(t, invalid("You may not specify both topic name and topic id."))
		case hasName:
			byName = append(byName, t)
		case hasID:
			byID = append(byID, t)
		default:
			refuse(t, invalid("Neither topic name nor id were specified."))
		}
	}
	byName, repeatedNames := withoutRepeats(byName, func(t target) string { return *t.Topic })
	for _, name := range repeatedNames {
		refuse(target{Topic: &name}, errDuplicateTopic)
	}
	byID, repeatedIDs := withoutRepeats(byID, func(t target) [16]byte { return t.TopicID })
	for _, id := range repeatedIDs {
		refuse(target{TopicID: id}, invalid("Duplicate topic id."))
	}

	namedOnce := map[[16]byte]bool{}
	for _, t := range byID {
		namedOnce[t.TopicID] = true
	}
	byName = slices.DeleteFunc(byName, func(t target) bool {
		topic := b.Catalog.Topic(*t.Topic)
		if topic == nil || !namedOnce[topic.ID] || !c.may(deleteInCluster, theCluster) && !c.may(deleteTopic, topic.Name) {
			return false
		}
		namedOnce[topic.ID] = false
		refuse(target{Topic: t.Topic, TopicID: topic.ID}, invalid("The provided topic name maps to an ID that was already supplied."))
		return true
	})
	return append(byName, slices.DeleteFunc(byID, func(t target) bool { return !namedOnce[t.TopicID] })...)
}
