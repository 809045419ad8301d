package kafka

import (
	"context"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/auth/acl"
	"skerry/internal/catalog"
	"skerry/protocol"
)

func (b *Broker) metadata(ctx context.Context, c *Client, req *kmsg.MetadataRequest) *kmsg.MetadataResponse {
	byID := slices.ContainsFunc(req.Topics, func(t kmsg.MetadataRequestTopic) bool { return t.TopicID != [16]byte{} })
	unnamed := slices.ContainsFunc(req.Topics, func(t kmsg.MetadataRequestTopic) bool { return t.Topic == nil })
	if byID && req.Version < 12 || unnamed && !byID {
		return refuseMetadata(req)
	}

	resp := kmsg.NewPtrMetadataResponse()
	resp.Brokers = []kmsg.MetadataResponseBroker{{NodeID: b.settings().NodeID, Host: c.BrokerHost, Port: c.BrokerPort, Rack: b.settings().Rack}}
	resp.ClusterID = new(b.Store.ClusterID())
	resp.ControllerID = b.settings().NodeID
	switch {
	case byID: // Kafka then ignores the topics asked for by name
		resp.Topics = b.metadataByID(c, req.Topics)
	case req.Topics == nil || req.Version == 0 && len(req.Topics) == 0:
		topics := b.visibleTopics(c)
		resp.Topics = make([]kmsg.MetadataResponseTopic, len(topics))
		for i, topic := range topics {
			resp.Topics[i] = b.topicMetadata(topic)
		}
	default:
		resp.Topics = b.metadataByName(c, req.Topics)
		if b.settings().AutoCreateTopics && (req.AllowAutoTopicCreation || req.Version < 4) {
			b.autoCreate(ctx, c, resp.Topics)
		}
	}

	if req.IncludeClusterAuthorizedOperations {
		resp.AuthorizedOperations = c.clusterOperations()
	}
	for i := range resp.Topics {
		topic := &resp.Topics[i]
		topic.AuthorizedOperations = operationsNotAsked
		if req.IncludeTopicAuthorizedOperations && topic.Topic != nil && topic.ErrorCode != kerr.TopicAuthorizationFailed.Code {
			topic.AuthorizedOperations = c.operations(acl.Topic, *topic.Topic)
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

func (b *Broker) metadataByID(c *Client, asked []kmsg.MetadataRequestTopic) (topics []kmsg.MetadataResponseTopic) {
	seen := map[[16]byte]bool{{}: true}
	for _, t := range asked {
		if seen[t.TopicID] {
			continue
		}
		seen[t.TopicID] = true
		if topic, missing := b.topicByIDFor(c, describeTopic, t.TopicID); topic != nil {
			topics = append(topics, b.topicMetadata(topic))
		} else {
			topics = append(topics, kmsg.MetadataResponseTopic{TopicID: t.TopicID, ErrorCode: protocol.ErrorCode(missing)})
		}
	}
	return topics
}

func (b *Broker) metadataByName(c *Client, asked []kmsg.MetadataRequestTopic) (topics []kmsg.MetadataResponseTopic) {
	seen := map[string]bool{}
	for _, t := range asked {
		name := *t.Topic
		if seen[name] {
			continue
		}
		seen[name] = true
		if err := c.need(describeTopic, name); err != nil {
			topics = append(topics, kmsg.MetadataResponseTopic{Topic: t.Topic, ErrorCode: protocol.ErrorCode(err)})
		} else if topic := b.Catalog.Topic(name); topic != nil {
			topics = append(topics, b.topicMetadata(topic))
		} else {
			topics = append(topics, kmsg.MetadataResponseTopic{
				Topic: t.Topic, IsInternal: catalog.IsInternal(name), ErrorCode: protocol.ErrorCode(whyNoTopic(name)),
			})
		}
	}
	return topics
}

// whyNoTopic is the error for a name that the catalog does not have.
func whyNoTopic(name string) error {
	if err := catalog.CheckName(name); err != nil {
		return err
	}
	return kerr.UnknownTopicOrPartition
}

func (b *Broker) topicMetadata(topic *catalog.Topic) kmsg.MetadataResponseTopic {
	replicas := []int32{b.settings().NodeID}
	partitions := make([]kmsg.MetadataResponseTopicPartition, len(topic.Partitions))
	for i, log := range topic.Partitions {
		partitions[i] = kmsg.MetadataResponseTopicPartition{
			Partition: int32(i), Leader: b.settings().NodeID, LeaderEpoch: log.Bounds().Epoch, Replicas: replicas, ISR: replicas,
		}
	}
	return kmsg.MetadataResponseTopic{Topic: &topic.Name, TopicID: topic.ID, IsInternal: topic.Internal, Partitions: partitions}
}

// autoCreate creates the topics that were not found. As in Kafka, this answer
// still says so, and the client finds them when it asks again.
func (b *Broker) autoCreate(ctx context.Context, c *Client, topics []kmsg.MetadataResponseTopic) {
	var missing []*kmsg.MetadataResponseTopic
	for i := range topics {
		switch topic := &topics[i]; {
		case topic.ErrorCode == 0, topic.ErrorCode == kerr.TopicAuthorizationFailed.Code:
		case c.NeedToCreate(*topic.Topic) != nil:
			topic.ErrorCode = kerr.TopicAuthorizationFailed.Code
		case topic.ErrorCode != kerr.UnknownTopicOrPartition.Code:
		case *topic.Topic == catalog.OffsetsTopic, *topic.Topic == catalog.TransactionsTopic:
			if _, err := b.Catalog.EnsureInternal(ctx, *topic.Topic); err != nil {
				b.Log.Debug("cannot create topic", "topic", *topic.Topic, "error", err)
			}
		default:
			missing = append(missing, topic)
		}
	}
	if len(missing) == 0 {
		return
	}
	c.endTurn() // others' Metadata does not wait for the disk
	names := make([]string, len(missing))
	for i, topic := range missing {
		names[i] = *topic.Topic
	}
	errs := b.AutoCreate(ctx, &c.Caller, names...)
	for i, err := range errs {
		if errors.Is(err, kerr.PolicyViolation) { // a limit: asking again would not help
			missing[i].ErrorCode = kerr.PolicyViolation.Code
		}
	}
}
