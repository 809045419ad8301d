package topics

import (
	"context"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/base/memory"
	"skerry/internal/catalog"
	"skerry/internal/catalog/settings"
	"skerry/internal/catalog/topicname"
	"skerry/protocol"
	"skerry/server/internal/kafka/api"
)

var errDuplicateTopic = protocol.Errorf(kerr.InvalidRequest, "Duplicate topic name.")

// withoutRepeats splits items into those whose key occurs once, and the keys that occur more often.
func withoutRepeats[T any, K comparable](items []T, key func(T) K) (single []T, repeated []K) {
	counts := make(map[K]int, len(items))
	for _, item := range items {
		k := key(item)
		counts[k]++
		if counts[k] == 2 {
			repeated = append(repeated, k)
		}
	}
	for _, item := range items {
		if counts[key(item)] == 1 {
			single = append(single, item)
		}
	}
	return single, repeated
}

func (h *handler) createTopics(
	ctx context.Context, c *api.Client, req *kmsg.CreateTopicsRequest,
) *kmsg.CreateTopicsResponse {
	resp := kmsg.NewPtrCreateTopicsResponse()
	topics, repeated := withoutRepeats(req.Topics, func(t kmsg.CreateTopicsRequestTopic) string { return t.Topic })
	var total int64
	for _, t := range topics {
		total += int64(max(0, h.partitionsWanted(t)))
	}
	if total > settings.MaxNewPartitions {
		err := protocol.Errorf(kerr.PolicyViolation, "Excessively large number of partitions per request.")
		for _, t := range req.Topics {
			resp.Topics = append(resp.Topics, bareTopicResult(t.Topic, err))
		}
		return resp
	}

	resp.Topics = make([]kmsg.CreateTopicsResponseTopic, len(topics))
	// topics created together mostly have equal settings
	described := map[string][]kmsg.CreateTopicsResponseTopicConfig{}
	errs := h.catalog.Edit(ctx, catalog.Mode(req.ValidateOnly), len(topics), func(d *catalog.Draft, i int) error {
		name := topics[i].Topic
		if err := c.NeedToCreate(name); err != nil && name != topicname.Metadata {
			return err
		}
		id, own, err := h.addTopic(d, topics[i])
		if err != nil {
			return err
		}
		key := fmt.Sprintf("%q", own)
		if described[key] == nil {
			described[key] = h.newTopicConfigs(own)
		}
		resp.Topics[i] = kmsg.CreateTopicsResponseTopic{
			Topic: name, TopicID: id, NumPartitions: int32(h.partitionsWanted(topics[i])), ReplicationFactor: 1,
			Configs: described[key],
		}
		if !c.May(api.DescribeTopicConfigs, name) {
			resp.Topics[i] = bareTopicResult(name, nil)
			resp.Topics[i].TopicID, resp.Topics[i].ConfigErrorCode = id, kerr.TopicAuthorizationFailed.Code
		}
		return nil
	})
	for i, err := range errs {
		if err != nil {
			resp.Topics[i] = bareTopicResult(topics[i].Topic, err)
		} else if !req.ValidateOnly {
			c.NoteCreated(memory.Topics, topics[i].Topic)
		}
	}
	for _, name := range repeated {
		resp.Topics = append(resp.Topics, bareTopicResult(name, errDuplicateTopic))
	}
	return resp
}

// bareTopicResult returns a result without the topic's partitions, replicas or settings.
func bareTopicResult(name string, err error) kmsg.CreateTopicsResponseTopic {
	result := kmsg.NewCreateTopicsResponseTopic()
	result.Topic, result.ErrorCode, result.ErrorMessage = name, protocol.ErrorCode(err), protocol.ErrorMessage(err)
	result.Configs = []kmsg.CreateTopicsResponseTopicConfig{}
	return result
}

func (h *handler) newTopicConfigs(own settings.Values) []kmsg.CreateTopicsResponseTopicConfig {
	winners := h.catalog.Layers().DescribeNewTopic(own)
	configs := make([]kmsg.CreateTopicsResponseTopicConfig, len(winners))
	for i, w := range winners {
		configs[i] = kmsg.CreateTopicsResponseTopicConfig{
			Name: w.Name, Value: &winners[i].Value, Source: int8(w.Source),
		}
	}
	return configs
}

func (h *handler) partitionsWanted(t kmsg.CreateTopicsRequestTopic) int {
	switch {
	case len(t.ReplicaAssignment) > 0:
		return len(t.ReplicaAssignment)
	case t.NumPartitions == -1:
		partitions, _ := h.catalog.Defaults(t.Topic, nil)
		return partitions
	}
	return int(t.NumPartitions)
}

// addTopic makes its checks in Kafka's order, so that a topic with several faults gets the same error.
func (h *handler) addTopic(
	d *catalog.Draft, t kmsg.CreateTopicsRequestTopic,
) (id [16]byte, own settings.Values, err error) {
	if err := d.CheckNewName(t.Topic); err != nil {
		return id, nil, err
	}
	if own, err = newTopicSettings(t.Configs); err != nil {
		return id, nil, err
	}
	if err := d.CheckSettings(own); err != nil {
		return id, nil, err
	}
	if err := api.CheckBatchSize(h.store, nil, own); err != nil {
		return id, nil, err
	}
	if len(t.ReplicaAssignment) > 0 {
		err = h.checkManualPlacement(t)
	} else {
		err = h.checkReplicationFactor(t)
	}
	if err != nil {
		return id, nil, err
	}
	_, own = h.catalog.Defaults(t.Topic, own)
	id, err = d.Create(t.Topic, h.partitionsWanted(t), own)
	return id, own, err
}

func newTopicSettings(configs []kmsg.CreateTopicsRequestTopicConfig) (settings.Values, error) {
	own := settings.Values{}
	var nulls []string
	for _, config := range configs {
		if config.Value == nil {
			nulls = append(nulls, config.Name)
		} else {
			own[config.Name] = *config.Value
		}
	}
	if nulls != nil {
		return nil, protocol.Errorf(kerr.InvalidConfig, "Null value not supported for topic configs: %s",
			strings.Join(nulls, ","))
	}
	return own, nil
}

func (h *handler) checkReplicationFactor(t kmsg.CreateTopicsRequestTopic) error {
	switch factor := t.ReplicationFactor; {
	case factor == 0 || factor < -1:
		return protocol.Errorf(kerr.InvalidReplicationFactor,
			"Replication factor must be larger than 0, or -1 to use the default value.")
	// a bad count is reported first
	case factor > 1 && !h.settings().AcceptAnyReplicationFactor && h.partitionsWanted(t) > 0:
		return protocol.Errorf(kerr.InvalidReplicationFactor,
			"Unable to replicate the partition %d time(s): "+
				"The target replication factor of %[1]d cannot be reached because only 1 broker(s) are registered. "+
				"To accept it and keep one replica, set %s = true under [kafka] in broker.toml.", factor,
			settings.AnyReplicationFactor)
	}
	return nil
}

func (h *handler) checkManualPlacement(t kmsg.CreateTopicsRequestTopic) error {
	if t.ReplicationFactor != -1 {
		return protocol.Errorf(kerr.InvalidRequest,
			"A manual partition assignment was specified, but replication factor was not set to -1.")
	}
	if t.NumPartitions != -1 {
		return protocol.Errorf(kerr.InvalidRequest,
			"A manual partition assignment was specified, but numPartitions was not set to -1.")
	}
	placed := map[int32]bool{}
	for _, a := range t.ReplicaAssignment {
		if placed[a.Partition] {
			return protocol.Errorf(kerr.InvalidReplicaAssignment,
				"Found multiple manual partition assignments for partition %d", a.Partition)
		}
		placed[a.Partition] = true
		if err := h.checkReplicas(a.Replicas); err != nil {
			return err
		}
	}
	for i := range int32(len(placed)) {
		if !placed[i] {
			return protocol.Errorf(kerr.InvalidReplicaAssignment,
				"partitions should be a consecutive 0-based integer sequence")
		}
	}
	return nil
}
