package configs

import (
	"context"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/auth/acl"
	"skerry/internal/catalog"
	"skerry/internal/catalog/settings"
	"skerry/internal/catalog/topicname"
	"skerry/protocol"
	"skerry/server/internal/kafka/api"
)

// A configEdit is one resource of either kind of request. AlterConfigs replaces all of the resource's settings.
type configEdit struct {
	kmsg.IncrementalAlterConfigsRequestResource
	replace bool
}

func (h *handler) alterConfigs(
	ctx context.Context, c *api.Client, req *kmsg.AlterConfigsRequest,
) *kmsg.AlterConfigsResponse {
	edits := make([]configEdit, len(req.Resources))
	for i, r := range req.Resources {
		e := &edits[i]
		e.ResourceType, e.ResourceName, e.replace = r.ResourceType, r.ResourceName, true
		for _, config := range r.Configs {
			e.Configs = append(e.Configs, kmsg.IncrementalAlterConfigsRequestResourceConfig{
				Name: config.Name, Value: config.Value, Op: kmsg.IncrementalAlterConfigOpSet,
			})
		}
	}
	resp := kmsg.NewPtrAlterConfigsResponse()
	for _, result := range h.editConfigs(ctx, c, catalog.Mode(req.ValidateOnly), edits) {
		resp.Resources = append(resp.Resources, kmsg.AlterConfigsResponseResource(result))
	}
	return resp
}

func (h *handler) incrementalAlterConfigs(
	ctx context.Context, c *api.Client, req *kmsg.IncrementalAlterConfigsRequest,
) *kmsg.IncrementalAlterConfigsResponse {
	edits := make([]configEdit, len(req.Resources))
	for i, r := range req.Resources {
		edits[i].IncrementalAlterConfigsRequestResource = r
	}
	resp := kmsg.NewPtrIncrementalAlterConfigsResponse()
	resp.Resources = h.editConfigs(ctx, c, catalog.Mode(req.ValidateOnly), edits)
	return resp
}

func (h *handler) editConfigs(
	ctx context.Context, c *api.Client, mode catalog.Mode, edits []configEdit,
) []kmsg.IncrementalAlterConfigsResponseResource {
	type resource struct {
		kind kmsg.ConfigResourceType
		name string
	}
	mentions := map[resource]int{}
	for _, e := range edits {
		mentions[resource{e.ResourceType, e.ResourceName}]++
	}
	errs := h.catalog.Edit(ctx, mode, len(edits), func(d *catalog.Draft, i int) error {
		if mentions[resource{edits[i].ResourceType, edits[i].ResourceName}] > 1 {
			return protocol.Errorf(kerr.InvalidRequest, "Each resource must appear at most once.")
		}
		return h.editResource(d, c, edits[i])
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

func (h *handler) editResource(d *catalog.Draft, c *api.Client, e configEdit) error {
	steps, err := e.steps()
	if err == nil && isKafkaResource(e.ResourceType) {
		err = needConfigs(c, acl.AlterConfigs, e.ResourceType, e.ResourceName)
	}
	switch {
	case err != nil:
		return err
	case e.ResourceType == kmsg.ConfigResourceTypeTopic:
		return h.editTopicSettings(d, e, steps)
	case e.ResourceType == kmsg.ConfigResourceTypeBroker:
		return h.editBrokerSettings(d, e, steps)
	case e.ResourceType == kmsg.ConfigResourceTypeGroupConfig:
		return h.editGroupSettings(d, c, e, steps)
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

func (h *handler) editTopicSettings(d *catalog.Draft, e configEdit, steps []settings.Alteration) error {
	if e.ResourceName == "" {
		return protocol.Errorf(kerr.InvalidRequest, "Default topic resources are not allowed.")
	}
	if err := topicname.Check(e.ResourceName); err != nil {
		return err
	}
	topic := h.catalog.Topic(e.ResourceName)
	var before settings.Values
	if topic != nil && !e.replace {
		before = topic.Settings
	}
	after, err := settings.AlterTopic(before, steps)
	if err != nil {
		return err
	}
	if topic != nil {
		if err := api.CheckBatchSize(h.store, topic.Settings, after); err != nil {
			return err
		}
		return d.SetTopicSettings(topic, after)
	}
	if err := d.CheckSettings(after); err != nil { // Kafka reports a bad value before a missing topic
		return err
	}
	return protocol.Errorf(kerr.UnknownTopicOrPartition, "The topic '%s' does not exist.", e.ResourceName)
}

func (h *handler) editBrokerSettings(d *catalog.Draft, e configEdit, steps []settings.Alteration) error {
	layers := h.catalog.Layers()
	before, set := layers.Cluster, d.SetClusterSettings
	if e.ResourceName != "" {
		id, err := strconv.ParseInt(e.ResourceName, 10, 32)
		if err != nil {
			return protocol.Errorf(kerr.InvalidRequest, "Node id must be an integer, but it is: %s", e.ResourceName)
		}
		if int32(id) != h.settings().NodeID {
			return protocol.Errorf(kerr.InvalidRequest, "Unexpected broker id, expected %d, but received %s",
				h.settings().NodeID, e.ResourceName)
		}
		before, set = layers.Node, d.SetNodeSettings
	}
	kept := before
	if e.replace {
		kept = nil
	}
	after, err := settings.AlterBroker(kept, steps)
	if err == nil {
		err = api.CheckBatchSize(h.store, before, after)
	}
	if err != nil {
		return err
	}
	return set(after)
}
