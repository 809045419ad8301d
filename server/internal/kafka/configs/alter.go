package kafka

import (
	"context"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/auth/acl"
	"skerry/internal/catalog"
	"skerry/internal/catalog/settings"
	"skerry/protocol"
)

// A configEdit is one resource of either kind of request. AlterConfigs replaces all of the resource's settings.
type configEdit struct {
	kmsg.IncrementalAlterConfigsRequestResource
	replace bool
}

func (b *Broker) alterConfigs(ctx context.Context, c *Client, req *kmsg.AlterConfigsRequest) *kmsg.AlterConfigsResponse {
	edits := make([]configEdit, len(req.Resources))
	for i, r := range req.Resources {
		e := &edits[i]
		e.ResourceType, e.ResourceName, e.replace = r.ResourceType, r.ResourceName, true
		for _, config := range r.Configs {
			e.Configs = append(e.Configs, kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: config.Name, Value: config.Value, Op: kmsg.IncrementalAlterConfigOpSet})
		}
	}
	resp := kmsg.NewPtrAlterConfigsResponse()
	for _, result := range b.editConfigs(ctx, c, catalog.Mode(req.ValidateOnly), edits) {
		resp.Resources = append(resp.Resources, kmsg.AlterConfigsResponseResource(result))
	}
	return resp
}

func (b *Broker) incrementalAlterConfigs(ctx context.Context, c *Client, req *kmsg.IncrementalAlterConfigsRequest) *kmsg.IncrementalAlterConfigsResponse {
	edits := make([]configEdit, len(req.Resources))
	for i, r := range req.Resources {
		edits[i].IncrementalAlterConfigsRequestResource = r
	}
	resp := kmsg.NewPtrIncrementalAlterConfigsResponse()
	resp.Resources = b.editConfigs(ctx, c, catalog.Mode(req.ValidateOnly), edits)
	return resp
}

func (b *Broker) editConfigs(ctx context.Context, c *Client, mode catalog.Mode, edits []configEdit) []kmsg.IncrementalAlterConfigsResponseResource {
	type resource struct {
		kind kmsg.ConfigResourceType
		name string
	}
	mentions := map[resource]int{}
	for _, e := range edits {
		mentions[resource{e.ResourceType, e.ResourceName}]++
	}
	errs := b.Catalog.Edit(ctx, mode, len(edits), func(d *catalog.Draft, i int) error {
		if mentions[resource{edits[i].ResourceType, edits[i].ResourceName}] > 1 {
			return protocol.Errorf(kerr.InvalidRequest, "Each resource must appear at most once.")
		}
		return b.editResource(d, c, edits[i])
	})
	results := make([]kmsg.IncrementalAlterConfigsResponseResource, len(edits))
	for i, err := range errs {
		results[i] = kmsg.IncrementalAlterConfigsResponseResource{
			ResourceType: edits[i].ResourceType, ResourceName: edits[i].ResourceName,
			ErrorCode: protocol.ErrorCode(err), ErrorMessage: protocol.ErrorMessage(err),
		}
	}
	return results
}

func (b *Broker) editResource(d *catalog.Draft, c *Client, e configEdit) error {
	steps, err := e.steps()
	if err == nil && isKafkaResource(e.ResourceType) {
		err = c.needConfigs(acl.AlterConfigs, e.ResourceType, e.ResourceName)
	}
	switch {
	case err != nil:
		return err
	case e.ResourceType == kmsg.ConfigResourceTypeTopic:
		return b.editTopicSettings(d, e, steps)
	case e.ResourceType == kmsg.ConfigResourceTypeBroker:
		return b.editBrokerSettings(d, e, steps)
	case e.ResourceType == kmsg.ConfigResourceTypeGroupConfig:
		return b.editGroupSettings(d, c, e, steps)
	case isKafkaResource(e.ResourceType):
		return absentResources[e.ResourceType]
	}
	return protocol.Errorf(kerr.InvalidRequest, "Unknown resource type %d", int8(e.ResourceType))
}

func (e configEdit) steps() (steps []settings.Alteration, err error) {
	var nulls []string
	seen := map[string]bool{}
	for _, c := range e.Configs {
		if seen[c.Name] {
			return nil, protocol.Errorf(kerr.InvalidRequest, "Error due to duplicate config keys")
		}
		seen[c.Name] = true
		step := settings.Alteration{Op: c.Op, Name: c.Name}
		if c.Value != nil {
			step.Value = *c.Value
		} else if c.Op != kmsg.IncrementalAlterConfigOpDelete {
			nulls = append(nulls, c.Name)
		}
		steps = append(steps, step)
	}
	if nulls != nil {
		return nil, protocol.Errorf(kerr.InvalidRequest, "Null value not supported for : %s", strings.Join(nulls, ", "))
	}
	return steps, nil
}

func (b *Broker) editTopicSettings(d *catalog.Draft, e configEdit, steps []settings.Alteration) error {
	if e.ResourceName == "" {
		return protocol.Errorf(kerr.InvalidRequest, "Default topic resources are not allowed.")
	}
	if err := catalog.CheckName(e.ResourceName); err != nil {
		return err
	}
	topic := b.Catalog.Topic(e.ResourceName)
	var before settings.Values
	if topic != nil && !e.replace {
		before = topic.Settings
	}
	after, err := settings.AlterTopic(before, steps)
	if err != nil {
		return err
	}
	if topic != nil {
		if err := b.checkBatchSize(topic.Settings, after); err != nil {
			return err
		}
		return d.SetTopicSettings(topic, after)
	}
	if err := d.CheckSettings(after); err != nil { // Kafka reports a bad value before a missing topic
		return err
	}
	return protocol.Errorf(kerr.UnknownTopicOrPartition, "The topic '%s' does not exist.", e.ResourceName)
}

func (b *Broker) editBrokerSettings(d *catalog.Draft, e configEdit, steps []settings.Alteration) error {
	layers := b.Catalog.Layers()
	before, set := layers.Cluster, d.SetClusterSettings
	if e.ResourceName != "" {
		id, err := strconv.ParseInt(e.ResourceName, 10, 32)
		if err != nil {
			return protocol.Errorf(kerr.InvalidRequest, "Node id must be an integer, but it is: %s", e.ResourceName)
		}
		if int32(id) != b.settings().NodeID {
			return protocol.Errorf(kerr.InvalidRequest, "Unexpected broker id, expected %d, but received %s", b.settings().NodeID, e.ResourceName)
		}
		before, set = layers.Node, d.SetNodeSettings
	}
	kept := before
	if e.replace {
		kept = nil
	}
	after, err := settings.AlterBroker(kept, steps)
	if err == nil {
		err = b.checkBatchSize(before, after)
	}
	if err != nil {
		return err
	}
	return set(after)
}

func (b *Broker) checkBatchSize(before, after settings.Values) error {
	if err := settings.CheckBatchSize(before, after, b.Store.Scale().LargestBatch()); err != nil {
		return protocol.Errorf(kerr.InvalidConfig, "%v", err)
	}
	return nil
}
