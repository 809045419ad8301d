package server_test

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/health"
)

// expectWarning fails unless doctor warns under a rule, with each of the texts in its evidence or advice.
func (o *operator) expectWarning(rule string, texts ...string) {
	o.t.Helper()
	findings := adminJSON[health.Report](o, "/api/status").Findings
search:
	for _, f := range findings {
		for _, text := range texts {
			if !strings.Contains(strings.Join(f.Evidence, "\n")+f.Advice, text) {
				continue search
			}
		}
		if f.Rule == rule && f.Severity == health.Warning {
			return
		}
	}
	o.t.Errorf("no warning %s has %q in %+v", rule, texts, findings)
}

func TestDoctorNamesAClientThatIsRefusedAtALimit(t *testing.T) {
	o := newOperator(t, "socket.request.max.bytes = 100000")
	o.create(topicSpec("small", 1, "max.message.bytes", "1000"))
	o.expect("an unknown topic", o.produce("missing", 1), kerr.UnknownTopicOrPartition)
	o.expectEqual("refusals after a mistake", len(adminJSON[health.Report](o, "/api/status").Refusals), 0)

	o.expect("a large batch", o.store(produceTo("small", -1, batchOf(noise(1, 2000))))[0].ErrorCode,
		kerr.MessageTooLarge)
	o.expectWarning("client-refused", "127.0.0.1", "MESSAGE_TOO_LARGE to its Produce request")

	o.expect("a wide topic", o.tryCreate(topicSpec("wide", 20_000))[0].ErrorCode, kerr.PolicyViolation)
	o.expectWarning("client-refused", "POLICY_VIOLATION to its CreateTopics request", "large number of partitions")

	if _, err := o.another().try(9, produceTo("small", -1, batchOf(noise(1, 200_000)))); err == nil {
		t.Fatal("a request over the limit was answered")
	}
	o.expectWarning("client-refused", "A connection from 127.0.0.1 was closed", "over the limit of 100000")
}

func TestDoctorNamesTheSettingForThreeReplicas(t *testing.T) {
	o := newOperator(t, "")
	spec := kmsg.CreateTopicsRequestTopic{Topic: "three", NumPartitions: 1, ReplicationFactor: 3}
	o.expect("three replicas", o.tryCreate(spec)[0].ErrorCode, kerr.InvalidReplicationFactor)
	o.expectWarning("replicas-refused", "skerry.accept.any.replication.factor")
}
