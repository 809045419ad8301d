package server_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	topicResource  = kmsg.ConfigResourceTypeTopic
	brokerResource = kmsg.ConfigResourceTypeBroker
)

type configStep = kmsg.IncrementalAlterConfigsRequestResourceConfig

func (o *operator) describeConfigs(
	version int16, kind kmsg.ConfigResourceType, name string, settings ...string,
) kmsg.DescribeConfigsResponseResource {
	o.t.Helper()
	return request[*kmsg.DescribeConfigsResponse](o, version, &kmsg.DescribeConfigsRequest{
		Resources: []kmsg.DescribeConfigsRequestResource{
			{ResourceType: kind, ResourceName: name, ConfigNames: settings},
		},
		IncludeSynonyms: true, IncludeDocumentation: true,
	}).Resources[0]
}

// setting returns a topic's setting as "value SOURCE".
func (o *operator) setting(topic, name string) string {
	o.t.Helper()
	config := o.describeConfigs(4, topicResource, topic, name).Configs[0]
	return fmt.Sprint(*config.Value, " ", config.Source)
}

func (o *operator) alterConfigs(kind kmsg.ConfigResourceType, name string, steps ...configStep) int16 {
	o.t.Helper()
	return request[*kmsg.IncrementalAlterConfigsResponse](o, 1, &kmsg.IncrementalAlterConfigsRequest{
		Resources: []kmsg.IncrementalAlterConfigsRequestResource{
			{ResourceType: kind, ResourceName: name, Configs: steps},
		},
	}).Resources[0].ErrorCode
}

func TestDescribeConfigsInEveryVersion(t *testing.T) {
	o := newOperator(t, "")
	o.create(topicSpec("a", 1, "cleanup.policy", "compact"))
	for version := range int16(5) {
		configs := o.describeConfigs(version, topicResource, "a").Configs
		o.expectEqual("Kafka's settings and ours", len(configs), 37+2)
		for _, c := range configs {
			isDefault := c.Source == kmsg.ConfigSourceDefaultConfig || version == 0 && c.IsDefault
			if isDefault == (c.Name == "cleanup.policy") ||
				version >= 3 && (c.ConfigType == 0 || *c.Documentation == "") {
				t.Errorf("v%d: %+v", version, c)
			}
		}
	}
	o.expectEqual("synonyms",
		o.describeConfigs(1, topicResource, "a", "cleanup.policy", "nonsense").Configs[0].ConfigSynonyms,
		[]kmsg.DescribeConfigsResponseResourceConfigConfigSynonym{
			{Name: "cleanup.policy", Value: new("compact"), Source: kmsg.ConfigSourceDynamicTopicConfig},
			{Name: "log.cleanup.policy", Value: new("delete"), Source: kmsg.ConfigSourceDefaultConfig},
		})
	o.expect("a missing topic", o.describeConfigs(4, topicResource, "b").ErrorCode, kerr.UnknownTopicOrPartition)
	o.expect("a bad name", o.describeConfigs(4, topicResource, "a/b").ErrorCode, kerr.InvalidTopicException)
}

func TestWhateverIsDescribedCanBeWrittenBack(t *testing.T) {
	o := newOperator(t, "log.retention.hours = -7")
	o.create(topicSpec("a", 1), topicSpec("__consumer_offsets", 1, "cleanup.policy", "compact"))
	for name, kind := range map[string]kmsg.ConfigResourceType{
		"a": topicResource, "__consumer_offsets": topicResource, "1": brokerResource,
	} {
		before := o.describeConfigs(4, kind, name).Configs
		resource := kmsg.AlterConfigsRequestResource{ResourceType: kind, ResourceName: name}
		for _, c := range before {
			if !c.ReadOnly && c.Value != nil {
				resource.Configs = append(resource.Configs,
					kmsg.AlterConfigsRequestResourceConfig{Name: c.Name, Value: c.Value})
			}
		}
		req := &kmsg.AlterConfigsRequest{Resources: []kmsg.AlterConfigsRequestResource{resource}}
		o.expect(name, request[*kmsg.AlterConfigsResponse](o, 2, req).Resources[0].ErrorCode, nil)
		for i, c := range o.describeConfigs(4, kind, name).Configs {
			o.expectEqual(c.Name, c.Value, before[i].Value)
		}
	}
}

func TestAlteredSettingsTakeEffectAndLast(t *testing.T) {
	o := newOperator(t, `message.max.bytes = "1kB"`)
	o.create(topicSpec("a", 1))
	o.expectEqual("from the file", o.setting("a", "max.message.bytes"), "1000 STATIC_BROKER_CONFIG")

	o.alterConfigs(brokerResource, "", configStep{Name: "message.max.bytes", Value: new("10")})
	o.expectEqual("from the cluster", o.setting("a", "max.message.bytes"), "10 DYNAMIC_DEFAULT_BROKER_CONFIG")
	o.expect("a batch above it", o.produce("a", 1), kerr.MessageTooLarge)

	o.alterConfigs(brokerResource, "1", configStep{Name: "message.max.bytes", Value: new("500")})
	o.alterConfigs(topicResource, "a",
		configStep{Name: "cleanup.policy", Op: kmsg.IncrementalAlterConfigOpAppend, Value: new("compact")})
	o.restart()
	o.expectEqual("from the broker", o.setting("a", "max.message.bytes"), "500 DYNAMIC_BROKER_CONFIG")
	o.expectEqual("the cluster's settings", len(o.describeConfigs(4, brokerResource, "").Configs), 1)
	o.expectEqual("appended", o.setting("a", "cleanup.policy"), "delete,compact DYNAMIC_TOPIC_CONFIG")
	o.expect("a record without a key", o.produce("a", 1), kerr.InvalidRecord)

	replace := &kmsg.AlterConfigsRequest{
		Resources:    []kmsg.AlterConfigsRequestResource{{ResourceType: topicResource, ResourceName: "a"}},
		ValidateOnly: true,
	}
	request[*kmsg.AlterConfigsResponse](o, 0, replace)
	o.expectEqual("only validated", o.setting("a", "cleanup.policy"), "delete,compact DYNAMIC_TOPIC_CONFIG")
	replace.ValidateOnly = false
	request[*kmsg.AlterConfigsResponse](o, 0, replace)
	o.expectEqual("replaced by nothing", o.setting("a", "cleanup.policy"), "delete DEFAULT_CONFIG")
	o.expect("the same record", o.produce("a", 1), nil)
}

func TestAlterConfigsRefusals(t *testing.T) {
	o := newOperator(t, "")
	o.create(topicSpec("a", 1))
	good := configStep{Name: "retention.ms", Value: new("1")}
	for _, c := range []struct {
		kind  kmsg.ConfigResourceType
		name  string
		steps []configStep
		want  *kerr.Error
	}{
		{topicResource, "a", []configStep{good, {Name: "nonsense", Value: new("1")}}, kerr.InvalidConfig},
		{topicResource, "a", []configStep{good, good}, kerr.InvalidRequest},
		{topicResource, "a", []configStep{{Name: "retention.ms"}}, kerr.InvalidRequest},
		{topicResource, "a", []configStep{{Name: "nonsense", Op: kmsg.IncrementalAlterConfigOpDelete}}, nil},
		{topicResource, "missing", []configStep{good}, kerr.UnknownTopicOrPartition},
		{topicResource, "", nil, kerr.InvalidRequest},
		{brokerResource, "2", nil, kerr.InvalidRequest},
		{brokerResource, "1", []configStep{{Name: "log.retention.hours", Value: new("1")}}, kerr.InvalidRequest},
		{brokerResource, "1", []configStep{{Name: "num.io.threads", Value: new("1")}}, kerr.InvalidRequest},
		{brokerResource, "", []configStep{{Name: "log.retention.ms", Value: new("7d")}}, kerr.InvalidRequest},
		{kmsg.ConfigResourceTypeGroupConfig, "", nil, kerr.InvalidRequest},
		{3, "x", nil, kerr.InvalidRequest},
	} {
		o.expect(c, o.alterConfigs(c.kind, c.name, c.steps...), c.want)
	}
	o.expectEqual("after the refusals", o.setting("a", "retention.ms"), "604800000 DEFAULT_CONFIG")
}

func TestDescribeConfigsOfAsManyTopicsAsTheBrokerHolds(t *testing.T) {
	o := newOperator(t, "")
	name := strings.Repeat("a", 249)
	o.create(topicSpec(name, 1))
	one := []kmsg.DescribeConfigsRequestResource{{ResourceType: topicResource, ResourceName: name}}
	want := request[*kmsg.DescribeConfigsResponse](o, 4, &kmsg.DescribeConfigsRequest{Resources: one}).Resources[0]
	all := &kmsg.DescribeConfigsRequest{Resources: slices.Repeat(one, 20_000)}
	results := request[*kmsg.DescribeConfigsResponse](o, 4, all).Resources
	o.expectEqual("how many are described", len(results), 20_000)
	o.expect("the last one", results[19_999].ErrorCode, nil)
	o.expectEqual("the last one's settings", results[19_999].Configs, want.Configs)
}

func TestListConfigResources(t *testing.T) {
	o := newOperator(t, "")
	o.create(topicSpec("a", 1))
	list := func(version int16, kinds ...int8) *kmsg.ListConfigResourcesResponse {
		return request[*kmsg.ListConfigResourcesResponse](o, version,
			&kmsg.ListConfigResourcesRequest{ResourceTypes: kinds})
	}
	all := []kmsg.ListConfigResourcesResponseConfigResource{{Name: "1", Type: 4}, {Name: "a", Type: 2}}
	o.expectEqual("all", list(1).ConfigResources, all)
	o.expectEqual("topics and groups", list(1, 2, 32).ConfigResources, all[1:])
	o.expectEqual("v0", len(list(0).ConfigResources), 0)
	o.expect("an unknown type", list(1, 3).ErrorCode, kerr.UnsupportedVersion)
}
