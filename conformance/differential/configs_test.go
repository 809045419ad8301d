//go:build conformance

package differential

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

type resource struct {
	kind kmsg.ConfigResourceType
	name string
}

func (t topic) resource() resource { return resource{kmsg.ConfigResourceTypeTopic, t.name} }

// describe asks for the named settings, or for all if there are none.
func (r resource) describe(names ...string) *kmsg.DescribeConfigsRequest {
	return &kmsg.DescribeConfigsRequest{
		Resources: []kmsg.DescribeConfigsRequestResource{
			{ResourceType: r.kind, ResourceName: r.name, ConfigNames: names},
		},
	}
}

func (r resource) replace(settings ...string) *kmsg.AlterConfigsRequest {
	return &kmsg.AlterConfigsRequest{Resources: []kmsg.AlterConfigsRequestResource{{
		ResourceType: r.kind, ResourceName: r.name,
		Configs: each(settings, func(text string) (config kmsg.AlterConfigsRequestResourceConfig) {
			config.Name, config.Value = setting(text)
			return config
		}),
	}}}
}

const (
	opSet      = kmsg.IncrementalAlterConfigOpSet
	opDelete   = kmsg.IncrementalAlterConfigOpDelete
	opAppend   = kmsg.IncrementalAlterConfigOpAppend
	opSubtract = kmsg.IncrementalAlterConfigOpSubtract
)

func (r resource) alter(op kmsg.IncrementalAlterConfigOp, settings ...string) *kmsg.IncrementalAlterConfigsRequest {
	return &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
		ResourceType: r.kind, ResourceName: r.name,
		Configs: each(settings, func(text string) kmsg.IncrementalAlterConfigsRequestResourceConfig {
			name, value := setting(text)
			return kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: name, Op: op, Value: value}
		}),
	}}}
}

func withSynonyms(r *kmsg.DescribeConfigsRequest) { r.IncludeSynonyms = true }

// described returns a resource's settings as "name=value".
func (c *client) described(r resource) []string {
	configs := c.quietly(r.describe()).(*kmsg.DescribeConfigsResponse).Resources[0].Configs
	return each(configs, func(config kmsg.DescribeConfigsResponseResourceConfig) string {
		return config.Name + "=" + *config.Value
	})
}

func TestTopicSettingsHaveTheirTrueSource(t *testing.T) {
	compare(t, apis(kmsg.DescribeConfigs), func(c *client) {
		t := c.topic("t", 1, "cleanup.policy=compact", "retention.ms=604800000", "segment.bytes=2000000").resource()
		c.ask("all", t.describe())
		c.ask("with synonyms", with(t.describe(), withSynonyms))
		c.ask("some", t.describe("retention.ms", "no.such", "retention.ms"))
		c.ask("an empty list", t.describe([]string{}...))
		c.ask("documentation",
			with(t.describe("retention.ms"), func(r *kmsg.DescribeConfigsRequest) { r.IncludeDocumentation = true }))
		c.ask("internal", topic{name: "__transaction_state"}.resource().
			describe("cleanup.policy", "compression.type", "segment.bytes"))
		c.ask("internal", c.offsetsTopic().resource().describe("cleanup.policy", "compression.type", "segment.bytes"))
		for _, r := range []resource{
			c.missingTopic().resource(), {t.kind, "bad name"}, {t.kind, ""}, {0, "x"}, {99, "x"},
		} {
			c.ask(fmt.Sprintf("resource %d %q", r.kind, c.normalText(r.name)), r.describe())
		}
	})
}

func TestBrokerSettings(t *testing.T) {
	compare(t, apis(kmsg.DescribeConfigs), func(c *client) {
		broker := func(name string) resource { return resource{kmsg.ConfigResourceTypeBroker, name} }
		c.ask("what tools read", with(broker("1").describe(
			"node.id", "broker.id", "num.partitions", "default.replication.factor", "auto.create.topics.enable",
			"delete.topic.enable",
			"log.retention.hours", "log.retention.ms", "log.retention.bytes", "log.segment.bytes", "log.cleanup.policy",
			"message.max.bytes",
			"min.insync.replicas", "compression.type", "group.min.session.timeout.ms", "group.max.session.timeout.ms",
			"offsets.retention.minutes",
		), withSynonyms))
		c.ask("what the box is", with(broker("1").describe(
			"listeners", "advertised.listeners", "listener.security.protocol.map",
			"sasl.enabled.mechanisms", "log.dirs",
			"process.roles", "authorizer.class.name", "remote.log.storage.system.enable",
		), withSynonyms))
		c.ask("every broker", broker("").describe())
		c.ask("another broker", broker("2").describe())
		c.ask("not a number", broker("one").describe())
		for _, r := range []resource{
			{kmsg.ConfigResourceTypeBrokerLogger, "1"}, {kmsg.ConfigResourceTypeClientMetrics, "m"},
		} {
			c.ask(fmt.Sprint("other resource ", r.kind), r.describe("root", "interval.ms"))
		}
	})
}

func TestBrokerWideDefaultsReachTopics(t *testing.T) {
	compare(t, nil, func(c *client) {
		t := c.topic("t", 1)
		every := resource{kmsg.ConfigResourceTypeBroker, ""}
		one := resource{kmsg.ConfigResourceTypeBroker, "1"}
		try := func(name string, request kmsg.Request) {
			c.change(name, request)
			c.ask("after "+name, with(t.resource().describe("max.message.bytes"), withSynonyms))
			c.ask("after "+name, with(one.describe("message.max.bytes"), withSynonyms))
			c.ask("after "+name, every.describe("message.max.bytes"))
			c.ask("after "+name, produce(values(strings.Repeat("x", 1000)).bytes(), t.p(0)))
		}
		try("setting it for every broker", every.alter(opSet, "message.max.bytes=500"))
		try("setting it for this broker", one.alter(opSet, "message.max.bytes=5000"))
		try("a bad value", one.alter(opSet, "message.max.bytes=large"))
		try("a setting that cannot change", one.alter(opSet, "node.id=2"))
		try("clearing it for this broker", one.replace())
		try("clearing it for every broker", every.alter(opDelete, "message.max.bytes"))
	})
}

func TestWhatIsDescribedCanBeWrittenBack(t *testing.T) {
	compare(t, apis(kmsg.AlterConfigs, kmsg.IncrementalAlterConfigs), func(c *client) {
		a, b := c.topic("a", 1).resource(), c.topic("b", 1).resource()
		all := c.described(a)
		c.change("replace", a.replace(all...))
		c.change("set", b.alter(opSet, all...))
		c.ask("replaced", a.describe())
		c.ask("set", b.describe())
		c.change("create", createTopics(newTopic(c.name("copy"), 1, all...)))
	})
}

func TestAlterConfigsReplacesEverySetting(t *testing.T) {
	compare(t, apis(kmsg.AlterConfigs), func(c *client) {
		t := c.topic("t", 1, "retention.ms=1000000000", "segment.ms=5000").resource()
		try := func(name string, request *kmsg.AlterConfigsRequest) {
			c.change(name, request)
			c.ask("after "+name, t.describe("retention.ms", "segment.ms", "retention.bytes"))
		}
		try("validate", with(t.replace("retention.bytes=5"),
			func(r *kmsg.AlterConfigsRequest) { r.ValidateOnly = true }))
		try("one bad setting", t.replace("retention.bytes=5", "no.such=1"))
		try("a setting twice", t.replace("retention.bytes=5", "retention.bytes=6"))
		try("replace", t.replace("retention.bytes=5", "segment.ms=6000"))
		try("null", t.replace("segment.ms"))
		try("nothing", t.replace())
		for _, r := range []resource{c.missingTopic().resource(), {t.kind, ""}, {99, "x"}} {
			c.ask(fmt.Sprintf("resource %d %q", r.kind, c.normalText(r.name)), r.replace("segment.ms=1"))
		}
	})
}

func TestIncrementalAlterConfigs(t *testing.T) {
	compare(t, apis(kmsg.IncrementalAlterConfigs), func(c *client) {
		t := c.topic("t", 1, "segment.ms=5000")
		r := t.resource()
		try := func(op kmsg.IncrementalAlterConfigOp, settings ...string) {
			name := fmt.Sprint(op, settings)
			c.change(name, r.alter(op, settings...))
			c.ask("after "+name, with(r.describe("cleanup.policy", "segment.ms", "max.message.bytes"), withSynonyms))
		}
		try(opAppend, "cleanup.policy=compact")
		try(opAppend, "cleanup.policy=delete,compact")
		try(opSubtract, "cleanup.policy=delete,other")
		try(opAppend, "cleanup.policy=other")
		try(opSubtract, "cleanup.policy=compact")
		try(opAppend, "segment.ms=1")
		try(opDelete, "segment.ms", "cleanup.policy=ignored", "retention.ms")
		try(opDelete, "no.such")
		try(opSet, "segment.ms")
		try(opSet, "segment.ms=1", "segment.ms=2")
		try(opSet, "segment.ms=1", "no.such=1")
		try(9, "segment.ms=1")
		try(opSet, "max.message.bytes=70")
		c.change("validate", with(r.alter(opDelete, "max.message.bytes"),
			func(r *kmsg.IncrementalAlterConfigsRequest) { r.ValidateOnly = true }))
		c.ask("the limit is in effect", produce(values("too long").bytes(), t.p(0)))
		c.ask("a resource twice", with(r.alter(opSet), func(r *kmsg.IncrementalAlterConfigsRequest) {
			r.Resources = slices.Repeat(r.Resources, 2)
		}))
		for _, r := range []resource{
			c.missingTopic().resource(), {r.kind, ""}, {99, "x"}, {kmsg.ConfigResourceTypeBroker, "2"},
		} {
			c.ask(fmt.Sprintf("resource %d %q", r.kind, c.normalText(r.name)), r.alter(opSet, "segment.ms=1"))
		}
	})
}

func TestEveryTopicSettingAcceptsTheSameValues(t *testing.T) {
	candidates := []string{
		"", "-3", "-2", "-1", "0", "1", " 9 ", "+10", "17", "23", "0.5", "1e3", "1048576", "2147483648",
		"9223372036854775808",
		"True", "false", "*", "0:1", "gzip", "GZIP", "compact, delete", "delete,delete", "LogAppendTime", "dlq",
	}
	compare(t, nil, func(c *client) {
		names := each(c.described(c.topic("t", 1).resource()), func(text string) string {
			name, _ := setting(text)
			return name
		})
		slices.Sort(names)
		for _, name := range slices.DeleteFunc(names, func(name string) bool {
			return strings.HasPrefix(name, "skerry.")
		}) {
			request := createTopics()
			request.ValidateOnly = true
			for i, value := range candidates {
				request.Topics = append(request.Topics, newTopic(c.name(fmt.Sprint(i)), 1, name+"="+value))
			}
			outcomes := map[string]string{}
			for _, t := range c.quietly(request).(*kmsg.CreateTopicsResponse).Topics {
				outcomes[t.Topic] = fmt.Sprint("error ", t.ErrorCode)
				for _, config := range t.Configs {
					if config.Name == name {
						outcomes[t.Topic] = strconv.Quote(*config.Value)
					}
				}
			}
			for i, value := range candidates {
				c.observe(name+"="+value, outcomes[request.Topics[i].Topic])
			}
		}
	})
}

func TestListConfigResources(t *testing.T) {
	compare(t, apis(kmsg.ListConfigResources), func(c *client) {
		c.topic("t", 1)
		for _, kinds := range [][]int8{nil, {2}, {4}, {8}, {16}, {32}, {2, 2, 4}, {2, 99}} {
			c.ask(fmt.Sprint("kinds ", kinds), &kmsg.ListConfigResourcesRequest{ResourceTypes: kinds})
		}
	})
}
