//go:build conformance

package conformance

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"skerry/internal/testkit/launch"
)

// Clients of the open listener are super users, and alice logs in on the other.
const aclsOn = "[security]\nacls = true\n[kafka]\nsuper.users = 'ANONYMOUS'\ngroup.initial.rebalance.delay.ms = 0\n"

var loginListener = launch.Listener{Name: "login", SASL: allMechanisms}

func asAlice(t *testing.T, b *launch.Broker, opts ...kgo.Opt) *kgo.Client {
	return newClient(t, b, append(opts, kgo.SeedBrokers(b.Addrs[loginListener.Name]),
		kgo.SASL(scram.Auth{User: "alice", Pass: alicePassword}.AsSha256Mechanism()))...)
}

func wantDenied(t *testing.T, err error, want *kerr.Error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("got %v; want %s", err, want.Message)
	}
}

func TestKafkaACLsTool(t *testing.T) {
	t.Parallel()
	if *againstKafka {
		t.Skip("the differential test compares ACLs with Kafka's")
	}
	b := startWithListeners(t, aclsOn, loginListener)
	createTopic(t, b, "logs.a", 1, nil)
	createTopic(t, b, "secret", 1, nil)
	write := func(topic string, opts ...kgo.Opt) error {
		return asAlice(t, b, opts...).ProduceSync(stepContext(t), &kgo.Record{Topic: topic, Value: []byte("v")}).
			FirstErr()
	}
	wantDenied(t, write("logs.a"), kerr.TopicAuthorizationFailed)

	const onLogs = " --allow-principal User:alice --topic logs. --resource-pattern-type prefixed"
	tool(t, b, "AclCommand", "@ --add --producer --consumer --group app"+onLogs)
	b.Kill()
	check(t, b.Restart(stepContext(t)))
	tool(t, b, "AclCommand", "@ --list --topic logs.a --resource-pattern-type match",
		`name=logs\., patternType=PREFIXED`, `principal=User:alice, host=\*, operation=WRITE, permissionType=ALLOW`)

	check(t, write("logs.a"))
	wantDenied(t, write("secret"), kerr.TopicAuthorizationFailed)
	wantDenied(t, asAlice(t, b, kgo.TransactionalID("x")).BeginTransaction(), kerr.TransactionalIDAuthorizationFailed)
	poll(t, asAlice(t, b, kgo.ConsumerGroup("app-1"), kgo.ConsumeTopics("logs.a")), 1)
	wantDenied(t, asAlice(t, b, kgo.ConsumerGroup("other"), kgo.ConsumeTopics("logs.a")).PollFetches(stepContext(t)).
		Err(), kerr.GroupAuthorizationFailed)
	topics, err := kadm.NewClient(asAlice(t, b)).ListTopicsWithInternal(stepContext(t))
	check(t, err)
	wantEqual(t, "the topics that alice sees", topics.Names(), []string{"logs.a"})

	tool(t, b, "AclCommand", "@ --remove --force --operation Write"+onLogs)
	wantDenied(t, write("logs.a", kgo.DisableIdempotentWrite()), kerr.TopicAuthorizationFailed)
}

type throttles chan time.Duration

func (c throttles) OnBrokerThrottle(_ kgo.BrokerMetadata, delay time.Duration, _ bool) {
	select {
	case c <- delay:
	default:
	}
}

func TestKafkaConfigsToolManagesQuotas(t *testing.T) {
	t.Parallel()
	b := startWithListeners(t, "", loginListener)
	createTopic(t, b, "t", 1, nil)
	tool(t, b, "ConfigCommand", "@ --alter --user alice --add-config producer_byte_rate=10000,consumer_byte_rate=10000")
	tool(t, b, "ConfigCommand", "@ --describe --entity-type users",
		`user-principal 'alice' are consumer_byte_rate=10000.0, producer_byte_rate=10000.0`)

	// Each client is throttled once its bytes pass ten seconds' worth, and still gets all of its work done.
	const records = 11
	produced, fetched := make(throttles, 1), make(throttles, 1)
	producer := asAlice(t, b, kgo.WithHooks(produced))
	for range records {
		produce(t, producer, &kgo.Record{Topic: "t", Value: []byte(strings.Repeat("x", 10_000))})
	}
	poll(t, asAlice(t, b, kgo.WithHooks(fetched), kgo.ConsumeTopics("t")), records)
	wantEqual(t, "whether each was throttled", []int{len(produced), len(fetched)}, []int{1, 1})

	tool(t, b, "ConfigCommand", "@ --alter --user alice --delete-config producer_byte_rate,consumer_byte_rate")
	quotas, err := newAdmin(t, b).DescribeClientQuotas(stepContext(t), false, nil)
	check(t, err)
	wantEqual(t, "quotas left", len(quotas), 0)
}
