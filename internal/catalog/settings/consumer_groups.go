package settings

import (
	"strings"
	"time"
)

// ConsumerGroups holds the group.consumer.* settings, which concern the protocol of KIP-848.
type ConsumerGroups struct {
	SessionTimeout, HeartbeatInterval, AssignmentInterval time.Duration

	MaxSize            int
	Assignors          []string // the first is the default
	Upgrade, Downgrade bool     // whether a live group may move from, or to, the classic protocol
}

const consumerPrefix = "group.consumer."

var consumerGroupSettings = []setting{
	{name: consumerPrefix + "session.timeout.ms", kind: integer, preset: "45000", check: atLeast(1),
		doc: "Under the consumer protocol, a member that is silent for this long is removed."},
	{name: consumerPrefix + "min.session.timeout.ms", kind: integer, preset: "45000", check: atLeast(1),
		doc: "The least that `group.consumer.session.timeout.ms` may be."},
	{name: consumerPrefix + "max.session.timeout.ms", kind: integer, preset: "60000", check: atLeast(1),
		doc: "The most that `group.consumer.session.timeout.ms` may be."},
	{name: consumerPrefix + "heartbeat.interval.ms", kind: integer, preset: "5000", check: atLeast(1),
		doc: "How often members are told to send a heartbeat. Moving a partition takes up to two."},
	{name: consumerPrefix + "min.heartbeat.interval.ms", kind: integer, preset: "5000", check: atLeast(1),
		doc: "The least that `group.consumer.heartbeat.interval.ms` may be."},
	{name: consumerPrefix + "max.heartbeat.interval.ms", kind: integer, preset: "15000", check: atLeast(1),
		doc: "The most that `group.consumer.heartbeat.interval.ms` may be."},
	{name: consumerPrefix + "assignment.interval.ms", kind: integer, preset: "1000", check: atLeast(0),
		doc: "The least time between two assignments of a group, so that members that start together share one."},
	{name: consumerPrefix + "min.assignment.interval.ms", kind: integer, preset: "0", check: atLeast(0),
		doc: "The least that `group.consumer.assignment.interval.ms` may be."},
	{name: consumerPrefix + "max.assignment.interval.ms", kind: integer, preset: "15000", check: atLeast(0),
		doc: "The most that `group.consumer.assignment.interval.ms` may be."},
	{name: consumerPrefix + "max.size", kind: integer, preset: maxInt, check: atLeast(1),
		doc: "The most members in a group under the consumer protocol."},
	{name: consumerPrefix + "assignors", kind: list, preset: "uniform,range", check: assignors,
		doc: "The assignors that members may ask for. The first is the default."},
	{name: consumerPrefix + "migration.policy", kind: text, preset: "bidirectional", check: migrationPolicy,
		doc: "Which way a group with members may change protocol: " +
			"`bidirectional`, `upgrade`, `downgrade` or `disabled`."},
}

func assignors(name, value string) error {
	for assignor := range strings.SplitSeq(value, ",") {
		if err := oneOf("uniform", "range")(name, assignor); err != nil {
			return err
		}
	}
	return nil
}

func migrationPolicy(name, value string) error {
	return oneOf("bidirectional", "upgrade", "downgrade", "disabled")(name, strings.ToLower(value))
}

func newConsumerGroups(value func(name string) string) ConsumerGroups {
	duration := func(name string) time.Duration {
		return time.Duration(toInt(value(consumerPrefix+name))) * time.Millisecond
	}
	policy := strings.ToLower(value(consumerPrefix + "migration.policy"))
	return ConsumerGroups{
		SessionTimeout:     duration("session.timeout.ms"),
		HeartbeatInterval:  duration("heartbeat.interval.ms"),
		AssignmentInterval: duration("assignment.interval.ms"),
		MaxSize:            int(toInt(value(consumerPrefix + "max.size"))),
		Assignors:          splitList(value(consumerPrefix + "assignors")),
		Upgrade:            policy == "bidirectional" || policy == "upgrade",
		Downgrade:          policy == "bidirectional" || policy == "downgrade",
	}
}
