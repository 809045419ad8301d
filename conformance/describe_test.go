//go:build conformance

package conformance

import (
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/testkit/launch"
)

func TestEveryTopicIsDescribedInOneAnswerWithinMemory(t *testing.T) {
	t.Parallel()
	const atOnce = 1000
	b := startSkerry(t, "")
	client := newClient(t, b, kgo.BrokerMaxReadBytes(1<<30), kgo.RequestTimeoutOverhead(min(patience, 10*time.Minute)))
	describe := kmsg.DescribeConfigsRequest{IncludeSynonyms: true, IncludeDocumentation: true}
	for first := 0; first < sized(5000, 19_000); first += atOnce {
		create := kmsg.NewPtrCreateTopicsRequest()
		for i := first; i < first+atOnce; i++ {
			name := fmt.Sprint("sensor-", i)
			create.Topics = append(create.Topics, kmsg.CreateTopicsRequestTopic{
				Topic: name, NumPartitions: 1, ReplicationFactor: 1,
				Configs: []kmsg.CreateTopicsRequestTopicConfig{{Name: "retention.bytes", Value: new(strconv.Itoa(i))}},
			})
			describe.Resources = append(describe.Resources,
				kmsg.DescribeConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: name})
		}
		_, err := create.RequestWith(stepContext(t), client)
		check(t, err)
	}
	described, err := describe.RequestWith(stepContext(t), client)
	check(t, err)
	wantEqual(t, "the topics described", len(described.Resources), len(describe.Resources))
	for _, r := range described.Resources {
		check(t, kerr.ErrorForCode(r.ErrorCode))
		var retention string
		for _, c := range r.Configs {
			if c.Name == "retention.bytes" {
				retention = *c.Value
			}
		}
		wantEqual(t, "the topic with that retention", "sensor-"+retention, r.ResourceName)
	}
	wantWithinMemoryLimit(t, b)
}

// Kafka makes the topic of its coordinator when the first group asks for it, and refuses that group meanwhile.
func TestTheCommandLineWaitsForANewKafkasCoordinators(t *testing.T) {
	t.Parallel()
	binary, err := launch.BuildSkerry(t.Context())
	check(t, err)
	b, err := launch.Kafka(t.Context(), launch.KafkaOptions{Dir: t.TempDir()})
	check(t, err)
	t.Cleanup(b.Kill)
	run := func(input, args string) string {
		flags := []string{"--broker", b.Addr, "--timeout", "3m"}
		cmd := exec.CommandContext(stepContext(t), binary, append(strings.Fields(args), flags...)...)
		cmd.Stdin = strings.NewReader(input)
		return output(t, cmd)
	}
	run("first\n", "produce events")
	wantMatch(t, run("", "consume events -g readers"), `^first$`)
	wantMatch(t, run("", "group describe readers"), `lag 0`)
	run("", "queue reset workers --topic events --to earliest")
	wantMatch(t, run("", "queue take workers events --count 1"), `^first$`)
}
