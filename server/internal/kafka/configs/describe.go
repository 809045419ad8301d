package configs

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/auth/acl"
	"skerry/internal/catalog/settings"
	"skerry/protocol"
	"skerry/server/internal/kafka/api"
)

// maxSharedDescriptions limits the descriptions that one request caches for resources with equal settings.
const maxSharedDescriptions = 64

// absentResources are the kinds of resource that Kafka has and Skerry lacks, with the refusal to alter them.
var absentResources = map[kmsg.ConfigResourceType]error{
	kmsg.ConfigResourceTypeBrokerLogger: protocol.Errorf(kerr.InvalidRequest,
		"Skerry has no broker loggers to configure."),
	kmsg.ConfigResourceTypeClientMetrics: protocol.Errorf(kerr.InvalidRequest,
		"Skerry has no client metrics subscriptions."),
}

func isKafkaResource(kind kmsg.ConfigResourceType) bool {
	return kind == kmsg.ConfigResourceTypeTopic || kind == kmsg.ConfigResourceTypeBroker ||
		kind == kmsg.ConfigResourceTypeGroupConfig || absentResources[kind] != nil
}

// needConfigs checks a right to the settings of a resource. Resources other than topics and groups count as the
// cluster.
func needConfigs(c *api.Client, op acl.Operation, kind kmsg.ConfigResourceType, name string) error {
	switch kind {
	case kmsg.ConfigResourceTypeTopic:
		return c.Need(acl.Right{Operation: op, Resource: acl.Topic}, name)
	case kmsg.ConfigResourceTypeGroupConfig:
		return c.Need(acl.Right{Operation: op, Resource: acl.Group}, name)
	default:
		return c.Need(acl.Right{Operation: op, Resource: acl.Cluster}, api.TheCluster)
	}
}

type describedConfigs = []kmsg.DescribeConfigsResponseResourceConfig

// A configDescriber answers the resources of one request.
type configDescriber struct {
	*handler
	req    *kmsg.DescribeConfigsRequest
	layers settings.Layers
	shared map[string]describedConfigs // most topics have the same settings
	list   api.List
	host   string
}

func (h *handler) describeConfigs(_ context.Context, c *api.Client, req *kmsg.DescribeConfigsRequest) api.List {
	malformed := slices.ContainsFunc(req.Resources, func(r kmsg.DescribeConfigsRequestResource) bool {
		return !isKafkaResource(r.ResourceType)
	})
	d := configDescriber{handler: h, req: req, layers: h.catalog.Layers(), shared: map[string]describedConfigs{}}
	d.list, d.host = c.NewList(req.ResponseKind()), c.BrokerHost
	for _, r := range req.Resources {
		result := kmsg.DescribeConfigsResponseResource{
			ResourceType: r.ResourceType, ResourceName: r.ResourceName, ErrorMessage: new(""),
		}
		if malformed {
			result.ErrorCode, result.ErrorMessage = kerr.InvalidRequest.Code, &kerr.InvalidRequest.Description
		} else if err := needConfigs(c, acl.DescribeConfigs, r.ResourceType, r.ResourceName); err != nil {
			result.ErrorCode, result.ErrorMessage = protocol.ErrorCode(err), protocol.ErrorMessage(err)
		} else if configs, err := d.describe(r); err == nil {
			result.Configs = configs
		} else {
			result.ErrorCode, result.ErrorMessage =
				protocol.ErrorCode(err), cmp.Or(api.Explanation(err), result.ErrorMessage)
		}
		d.list.Add(&kmsg.DescribeConfigsResponse{Resources: []kmsg.DescribeConfigsResponseResource{result}}, 1)
	}
	return d.list
}

func (d *configDescriber) describe(r kmsg.DescribeConfigsRequestResource) (describedConfigs, error) {
	if d.list.Full() {
		return nil, protocol.Errorf(kerr.PolicyViolation,
			"The answer is too large. Describe fewer resources at a time.")
	}
	identity, entries, err := d.find(r)
	if err != nil {
		return nil, err
	}
	key := fmt.Sprintf("%s %q", identity, r.ConfigNames)
	configs, known := d.shared[key]
	if !known {
		for _, e := range entries() {
			if len(r.ConfigNames) == 0 || slices.Contains(r.ConfigNames, e.Name) {
				configs = append(configs, d.convert(e))
			}
		}
		if len(d.shared) == maxSharedDescriptions {
			clear(d.shared)
		}
		d.shared[key] = configs
	}
	return configs, nil
}

// find returns how to describe a resource, and a text that is equal for resources with equal descriptions.
func (d *configDescriber) find(
	r kmsg.DescribeConfigsRequestResource,
) (identity string, entries func() []settings.Entry, err error) {
	switch {
	case r.ResourceType == kmsg.ConfigResourceTypeTopic:
		topic := d.catalog.Topic(r.ResourceName)
		if topic == nil {
			return "", nil, api.WhyNoTopic(r.ResourceName)
		}
		return fmt.Sprintf("%q", topic.Settings), func() []settings.Entry {
			return d.layers.DescribeTopic(topic.Settings)
		}, nil
	case r.ResourceType == kmsg.ConfigResourceTypeGroupConfig:
		return d.findGroup(r.ResourceName)
	case r.ResourceType != kmsg.ConfigResourceTypeBroker: // Consoles ask for these along with the broker's.
		return "absent", func() []settings.Entry { return nil }, nil
	case r.ResourceName == "":
		return "cluster", d.layers.DescribeCluster, nil
	}
	id, err := strconv.ParseInt(r.ResourceName, 10, 32)
	if err != nil {
		return "", nil, protocol.Errorf(kerr.InvalidRequest, "Broker id must be an integer, but it is: %s",
			r.ResourceName)
	}
	if int32(id) != d.settings().NodeID {
		return "", nil, protocol.Errorf(kerr.InvalidRequest,
			"Unexpected broker id, expected %d or empty string, but received %s", d.settings().NodeID, r.ResourceName)
	}
	return "broker", d.describeBroker, nil
}

func (d *configDescriber) describeBroker() []settings.Entry {
	facts := d.facts(d.host)
	facts["log.dirs"] = d.logDir
	return settings.WithFacts(d.layers.DescribeBroker(), facts)
}

func (d *configDescriber) convert(e settings.Entry) kmsg.DescribeConfigsResponseResourceConfig {
	config := kmsg.DescribeConfigsResponseResourceConfig{
		Name: e.Name, Value: e.Value, ReadOnly: e.ReadOnly, ConfigType: e.Type,
		Source: e.Source, IsDefault: e.Source == kmsg.ConfigSourceDefaultConfig,
	}
	if d.req.IncludeDocumentation {
		config.Documentation = new(e.Doc)
	}
	if d.req.IncludeSynonyms {
		for _, o := range e.Origins {
			config.ConfigSynonyms = append(config.ConfigSynonyms,
				kmsg.DescribeConfigsResponseResourceConfigConfigSynonym{
					Name: o.Name, Value: new(o.Value), Source: o.Source,
				})
		}
	}
	return config
}

func (h *handler) listConfigResources(
	_ context.Context, c *api.Client, req *kmsg.ListConfigResourcesRequest,
) *kmsg.ListConfigResourcesResponse {
	resp := kmsg.NewPtrListConfigResourcesResponse()
	resp.ErrorCode = protocol.ErrorCode(c.Need(api.DescribeClusterConfigs, api.TheCluster))
	if resp.ErrorCode != 0 || req.Version == 0 { // that version lists only client metrics subscriptions
		return resp
	}
	if slices.ContainsFunc(req.ResourceTypes, func(kind int8) bool {
		return !isKafkaResource(kmsg.ConfigResourceType(kind))
	}) {
		resp.ErrorCode = kerr.UnsupportedVersion.Code
		return resp
	}
	wanted := func(kind kmsg.ConfigResourceType) bool {
		return len(req.ResourceTypes) == 0 || slices.Contains(req.ResourceTypes, int8(kind))
	}
	add := func(kind kmsg.ConfigResourceType, name string) {
		resp.ConfigResources = append(resp.ConfigResources,
			kmsg.ListConfigResourcesResponseConfigResource{Type: int8(kind), Name: name})
	}
	if wanted(kmsg.ConfigResourceTypeBroker) {
		add(kmsg.ConfigResourceTypeBroker, strconv.Itoa(int(h.settings().NodeID)))
	}
	if wanted(kmsg.ConfigResourceTypeGroupConfig) {
		for _, id := range slices.Sorted(maps.Keys(h.catalog.ConfiguredGroups())) {
			add(kmsg.ConfigResourceTypeGroupConfig, id)
		}
	}
	if wanted(kmsg.ConfigResourceTypeTopic) {
		for _, topic := range h.catalog.Topics() {
			add(kmsg.ConfigResourceTypeTopic, topic.Name)
		}
	}
	return resp
}
