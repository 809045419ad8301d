package server_test

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestABatchOfAnAcceptedSizeIsStoredAndRead(t *testing.T) {
	o := newOperator(t, `message.max.bytes = "16MiB"`)
	o.create(topicSpec("events", 1))
	batch := batchOf(noise(1, 16<<20-200))
	o.expect("the batch", o.store(produceTo("events", -1, batch))[0].ErrorCode, nil)
	o.restart()
	o.expectEqual("bytes read", len(o.fetchFrom(0, "events")[0].RecordBatches), len(batch))
	o.expectEqual("a finding", o.findingRules()["size-over-memory"], false)
}

func TestASizeThatMemoryCannotMeetIsRefusedWhereItIsSet(t *testing.T) {
	o := newOperator(t, "")
	refused := o.tryCreate(topicSpec("large", 1, "max.message.bytes", "20971520"))[0]
	o.expect("a new topic", refused.ErrorCode, kerr.InvalidConfig)
	o.expectEqual(*refused.ErrorMessage, strings.Contains(*refused.ErrorMessage, `memory_limit = "160MiB"`), true)
	o.create(topicSpec("a", 1))
	set := func(kind kmsg.ConfigResourceType, name, setting, value string) int16 {
		return o.alterConfigs(kind, name, configStep{Name: setting, Value: &value})
	}
	o.expect("a topic", set(topicResource, "a", "max.message.bytes", "16777217"), kerr.InvalidConfig)
	o.expect("this broker", set(brokerResource, "1", "message.max.bytes", "16777217"), kerr.InvalidConfig)
	o.expect("every broker", set(brokerResource, "", "message.max.bytes", "16777217"), kerr.InvalidConfig)
}

func TestABrokerStartsWithASizeThatItCannotMeet(t *testing.T) {
	o := newOperator(t, "[[topic]]\nname = \"large\"\nmax.message.bytes = \"20MiB\"")
	o.expectEqual("a finding", o.findingRules()["size-over-memory"], true)
	o.expect("a small batch", o.produce("large", 1), nil)
	set := func(setting string) int16 {
		return o.alterConfigs(topicResource, "large", configStep{Name: setting, Value: new("100000")})
	}
	o.expect("another setting", set("retention.ms"), nil)
	o.expect("less", set("max.message.bytes"), nil)
	o.expectEqual("the finding after that", o.findingRules()["size-over-memory"], false)
}
