package topics

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/catalog"
	"skerry/protocol"
	"skerry/server/internal/kafka/api"
)

func (h *handler) deleteTopics(
	ctx context.Context, c *api.Client, req *kmsg.DeleteTopicsRequest,
) *kmsg.DeleteTopicsResponse {
	resp := kmsg.NewPtrDeleteTopicsResponse()
	answer := func(t kmsg.DeleteTopicsRequestTopic, err error) {
		resp.Topics = append(resp.Topics, kmsg.DeleteTopicsResponseTopic{
			Topic: t.Topic, TopicID: t.TopicID, ErrorCode: protocol.ErrorCode(err),
			ErrorMessage: protocol.ErrorMessage(err),
		})
	}
	asked := req.Topics
	for _, name := range req.TopicNames {
		asked = append(asked, kmsg.DeleteTopicsRequestTopic{Topic: &name})
	}
	if !h.settings().DeleteTopics {
		var err error = kerr.TopicDeletionDisabled
		if req.Version < 3 { // older than that code
			err = kerr.InvalidRequest
		}
		for _, t := range asked {
			answer(t, err)
		}
		return resp
	}

	targets := h.distinctTargets(c, asked, answer)
	errs := h.catalog.Edit(ctx, catalog.Commit, len(targets), func(d *catalog.Draft, i int) error {
		topic, err := h.deletionTarget(c, &targets[i])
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

// deletionTarget returns the topic that t names. If t has only an id, it gains the name, provided that the client may
// know it.
func (h *handler) deletionTarget(c *api.Client, t *kmsg.DeleteTopicsRequestTopic) (topic *catalog.Topic, err error) {
	anyTopic := c.May(api.DeleteInCluster, api.TheCluster)
	if t.Topic == nil {
		if topic = h.catalog.TopicByID(t.TopicID); topic == nil {
			return nil, kerr.UnknownTopicID
		}
		if c.May(api.DescribeTopic, topic.Name) {
			t.Topic = &topic.Name
		}
	} else {
		if !anyTopic && !c.May(api.DescribeTopic, *t.Topic) {
			return nil, c.Need(api.DescribeTopic, *t.Topic)
		}
		if topic = h.catalog.Topic(*t.Topic); topic == nil {
			return nil, kerr.UnknownTopicOrPartition
		}
	}
	if anyTopic {
		return topic, nil
	}
	return topic, c.Need(api.DeleteTopic, topic.Name)
}

// distinctTargets returns the entries that name a topic in exactly one way, and only once. It refuses the others.
func (h *handler) distinctTargets(
	c *api.Client, asked []kmsg.DeleteTopicsRequestTopic, refuse func(kmsg.DeleteTopicsRequestTopic, error),
) []kmsg.DeleteTopicsRequestTopic {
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
		topic := h.catalog.Topic(*t.Topic)
		if topic == nil || !namedOnce[topic.ID] ||
			!c.May(api.DeleteInCluster, api.TheCluster) && !c.May(api.DeleteTopic, topic.Name) {
			return false
		}
		namedOnce[topic.ID] = false
		refuse(target{Topic: t.Topic, TopicID: topic.ID},
			invalid("The provided topic name maps to an ID that was already supplied."))
		return true
	})
	return append(byName, slices.DeleteFunc(byID, func(t target) bool { return !namedOnce[t.TopicID] })...)
}
