package topics

import (
	"context"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/auth/acl"
	"skerry/internal/catalog"
	"skerry/internal/catalog/topicname"
	"skerry/protocol"
	"skerry/server/internal/kafka/api"
)

func (h *handler) metadata(ctx context.Context, c *api.Client, req *kmsg.MetadataRequest) *kmsg.MetadataResponse {
	byID := slices.ContainsFunc(req.Topics, func(t kmsg.MetadataRequestTopic) bool { return t.TopicID != [16]byte{} })
	unnamed := slices.ContainsFunc(req.Topics, func(t kmsg.MetadataRequestTopic) bool { return t.Topic == nil })
	if byID && req.Version < 12 || unnamed && !byID {
		return refuseMetadata(req)
	}

	resp := kmsg.NewPtrMetadataResponse()
	resp.Brokers = []kmsg.MetadataResponseBroker{
		{NodeID: h.settings().NodeID, Host: c.BrokerHost, Port: c.BrokerPort, Rack: h.settings().Rack},
	}
	resp.ClusterID = new(h.store.ClusterID())
	resp.ControllerID = h.settings().NodeID
	switch {
	case byID: // Kafka then ignores the topics asked for by name
		resp.Topics = h.metadataByID(c, req.Topics)
	case req.Topics == nil || req.Version == 0 && len(req.Topics) == 0:
		topics := c.VisibleTopics()
		resp.Topics = make([]kmsg.MetadataResponseTopic, len(topics))
		for i, topic := range topics {
			resp.Topics[i] = h.topicMetadata(topic)
		}
	default:
		resp.Topics = h.metadataByName(c, req.Topics)
		if h.settings().AutoCreateTopics && (req.AllowAutoTopicCreation || req.Version < 4) {
			h.autoCreate(ctx, c, resp.Topics)
		}
	}

	if req.IncludeClusterAuthorizedOperations {
		resp.AuthorizedOperations = c.ClusterOperations()
	}
	for i := range resp.Topics {
		topic := &resp.Topics[i]
		topic.AuthorizedOperations = api.OperationsNotAsked
		if req.IncludeTopicAuthorizedOperations && topic.Topic != nil &&
			topic.ErrorCode != kerr.TopicAuthorizationFailed.Code {
			topic.AuthorizedOperations = c.Operations(acl.Topic, *topic.Topic)
		}
	}
	return resp
}

func refuseMetadata(req *kmsg.MetadataRequest) *kmsg.MetadataResponse {
	resp := kmsg.NewPtrMetadataResponse()
	resp.ErrorCode = kerr.InvalidRequest.Code
	for _, asked := range req.Topics {
		topic := kmsg.NewMetadataResponseTopic()
		topic.ErrorCode, topic.Topic, topic.TopicID = kerr.InvalidRequest.Code, asked.Topic, asked.TopicID
		if topic.Topic == nil {
			topic.Topic = new("")
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}

func (h *handler) metadataByID(c *api.Client, asked []kmsg.MetadataRequestTopic) (topics []kmsg.MetadataResponseTopic) {
	seen := map[[16]byte]bool{{}: true}
	for _, t := range asked {
		if seen[t.TopicID] {
			continue
		}
		seen[t.TopicID] = true
		if topic, missing := c.TopicByIDFor(api.DescribeTopic, t.TopicID); topic != nil {
			topics = append(topics, h.topicMetadata(topic))
		} else {
			topics = append(topics,
				kmsg.MetadataResponseTopic{TopicID: t.TopicID, ErrorCode: protocol.ErrorCode(missing)})
		}
	}
	return topics
}

func (h *handler) metadataByName(
	c *api.Client, asked []kmsg.MetadataRequestTopic,
) (topics []kmsg.MetadataResponseTopic) {
	seen := map[string]bool{}
	for _, t := range asked {
		name := *t.Topic
		if seen[name] {
			continue
		}
		seen[name] = true
		if err := c.Need(api.DescribeTopic, name); err != nil {
			topics = append(topics, kmsg.MetadataResponseTopic{Topic: t.Topic, ErrorCode: protocol.ErrorCode(err)})
		} else if topic := h.catalog.Topic(name); topic != nil {
			topics = append(topics, h.topicMetadata(topic))
		} else {
			topics = append(topics, kmsg.MetadataResponseTopic{
				Topic: t.Topic, IsInternal: topicname.IsInternal(name),
				ErrorCode: protocol.ErrorCode(api.WhyNoTopic(name)),
			})
		}
	}
	return topics
}

func (h *handler) topicMetadata(topic *catalog.Topic) kmsg.MetadataResponseTopic {
	replicas := []int32{h.settings().NodeID}
	partitions := make([]kmsg.MetadataResponseTopicPartition, len(topic.Partitions))
	for i, log := range topic.Partitions {
		partitions[i] = kmsg.MetadataResponseTopicPartition{
			Partition: int32(i), Leader: h.settings().NodeID, LeaderEpoch: log.Bounds().Epoch, Replicas: replicas,
			ISR: replicas,
		}
	}
	return kmsg.MetadataResponseTopic{
		Topic: &topic.Name, TopicID: topic.ID, IsInternal: topic.Internal, Partitions: partitions,
	}
}

// autoCreate creates the topics that were not found. As in Kafka, this answer
// still says so, and the client finds them when it asks again.
func (h *handler) autoCreate(ctx context.Context, c *api.Client, topics []kmsg.MetadataResponseTopic) {
	var missing []*kmsg.MetadataResponseTopic
	for i := range topics {
		switch topic := &topics[i]; {
		case topic.ErrorCode == 0, topic.ErrorCode == kerr.TopicAuthorizationFailed.Code:
		case c.NeedToCreate(*topic.Topic) != nil:
			topic.ErrorCode = kerr.TopicAuthorizationFailed.Code
		case topic.ErrorCode != kerr.UnknownTopicOrPartition.Code:
		case *topic.Topic == topicname.Offsets, *topic.Topic == topicname.Transactions:
			if _, err := h.catalog.EnsureInternal(ctx, *topic.Topic); err != nil {
				h.log.Debug("cannot create topic", "topic", *topic.Topic, "error", err)
			}
		default:
			missing = append(missing, topic)
		}
	}
	if len(missing) == 0 {
		return
	}
	c.EndLargeAnswer() // others' Metadata does not wait for the disk
	names := make([]string, len(missing))
	for i, topic := range missing {
		names[i] = *topic.Topic
	}
	errs := h.createMissing(ctx, &c.Caller, names...)
	for i, err := range errs {
		if errors.Is(err, kerr.PolicyViolation) { // a limit: asking again would not help
			missing[i].ErrorCode = kerr.PolicyViolation.Code
		}
	}
}
