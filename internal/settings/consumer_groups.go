package settings

import (
	"fmt"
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
		doc: "The most that it may be."},
	{name: consumerPrefix + "heartbeat.interval.ms", kind: integer, preset: "5000", check: atLeast(1),
		doc: "How often members are told to send a heartbeat. Moving a partition takes up to two."},
	{name: consumerPrefix + "min.heartbeat.interval.ms", kind: integer, preset: "5000", check: atLeast(1),
		doc: "The least that `group.consumer.heartbeat.interval.ms` may be."},
	{name: consumerPrefix + "max.heartbeat.interval.ms", kind: integer, preset: "15000", check: atLeast(1),
		doc: "The most that it may be."},
	{name: consumerPrefix + "assignment.interval.ms", kind: integer, preset: "1000", check: atLeast(0),
		doc: "The least time between two assignments of a group, so that members that start together share one."},
	{name: consumerPrefix + "min.assignment.interval.ms", kind: integer, preset: "0", check: atLeast(0),
		doc: "The least that `group.consumer.assignment.interval.ms` may be."},
	{name: consumerPrefix + "max.assignment.interval.ms", kind: integer, preset: "15000", check: atLeast(0),
		doc: "The most that it may be."},
	{name: consumerPrefix + "max.size", kind: integer, preset: maxInt, check: atLeast(1),
		doc: "The most members in a group under the consumer protocol."},
	{name: consumerPrefix + "assignors", kind: list, preset: "uniform,range", check: assignors,
		doc: "The assignors that members may ask for. The first is the default."},
	{name: consumerPrefix + "migration.policy", kind: text, preset: "bidirectional", check: migrationPolicy,
		doc: "Which way a group with members may change protocol: `bidirectional`, `upgrade`, `downgrade` or `disabled`."},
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

func (b *Broker) checkConsumerGroups() error {
	for _, name := range []string{"session.timeout.ms", "heartbeat.interval.ms", "assignment.interval.ms"} {
		value := func(bound string) int64 { return toInt(b.static.orDefault(consumerPrefix + bound + name)) }
		switch {
		case value("") < value("min."):
			return fmt.Errorf("%s%s is %d, below %[1]smin.%[2]s (%[4]d): lower that too", consumerPrefix, name, value(""), value("min."))
		case value("") > value("max."):
			return fmt.Errorf("%s%s is %d, above %[1]smax.%[2]s (%[4]d): raise that too", consumerPrefix, name, value(""), value("max."))
		}
	}
	if c := b.Consumer; c.HeartbeatInterval >= c.SessionTimeout {
		return fmt.Errorf("%sheartbeat.interval.ms (%v) is not below %[1]ssession.timeout.ms (%[3]v), so every session would expire",
			consumerPrefix, c.HeartbeatInterval, c.SessionTimeout)
	}
	return nil
}
