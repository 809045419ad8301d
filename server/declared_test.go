package server_test

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/health"
)

func TestADeclaredTopicKeepsItsShapeWhoeverCreatesIt(t *testing.T) {
	o := newSiteOperator(t, "[[topic]]\nname = 'events'\npartitions = 3\nretention.ms = '30d'")
	for how, create := range map[string]func(){
		"CreateTopics": func() { o.create(topicSpec("events", -1)) },
		"Metadata": func() {
			ask := metadataOf("events")
			ask.AllowAutoTopicCreation = true
			request[*kmsg.MetadataResponse](o.operator, 9, ask)
		},
	} {
		request[*kmsg.DeleteTopicsResponse](o.operator, 4, &kmsg.DeleteTopicsRequest{TopicNames: []string{"events"}})
		o.expectEqual("the topics after the deletion", o.partitionCounts(), map[string]int{})
		create()
		o.expectEqual("the partitions by "+how, o.partitionCounts(), map[string]int{"events": 3})
		o.expectEqual("the retention by "+how, o.setting("events", "retention.ms"), "2592000000 DYNAMIC_TOPIC_CONFIG")
	}
}

func TestADeclaredTopicThatCannotBeMadeIsAFindingUntilItIs(t *testing.T) {
	o := newSiteOperator(t, "")
	o.create(topicSpec("a_b", 1))
	o.stop()
	o.edit("[[topic]]\nname = 'a.b'") // Kafka lets only one of the two names exist.
	o.start()
	o.expectEqual("the finding", o.findingRules()["topic-not-declared"], true)

	request[*kmsg.DeleteTopicsResponse](o.operator, 4, &kmsg.DeleteTopicsRequest{TopicNames: []string{"a_b"}})
	o.await("over", func() string {
		return map[bool]string{false: "over"}[o.findingRules()["topic-not-declared"]]
	})
	o.expectEqual("the topics", o.partitionCounts(), map[string]int{"a.b": 1})
}

func (o *operator) findingRules() map[string]bool {
	rules := map[string]bool{}
	for _, f := range adminJSON[health.Report](o, "/api/status").Findings {
		rules[f.Rule] = true
	}
	return rules
}
