package settings

import "slices"

const (
	sharePrefix      = "group.share."
	deadLetterPrefix = "errors.deadletterqueue."
)

var shareGroupSettings = slices.Concat(
	bounded("session.timeout.ms", 1, "45000", "45000", "60000",
		"A member of a share group that is silent for this long is removed."),
	bounded("heartbeat.interval.ms", 1, "5000", "5000", "15000",
		"How often the members of a share group are told to send a heartbeat."),
	bounded("assignment.interval.ms", 0, "0", "1000", "15000",
		"No effect: a member of a share group is assigned every partition at once."),
	bounded("record.lock.duration.ms", 1000, "15000", "30000", "60000",
		"How long a member has to acknowledge a record."),
	bounded("delivery.count.limit", 2, "2", "5", "10", "How many times a record is delivered before it is given up."),
	bounded("partition.max.record.locks", 100, "100", "2000", "4000",
		"How many of a partition's records may be in flight or wait for another attempt."),
	[]setting{
		{name: sharePrefix + "max.size", kind: integer, preset: "200", check: between(1, 1000),
			doc: "The most members in a share group."},
		{name: sharePrefix + "max.share.sessions", kind: integer, preset: "2000", check: atLeast(1),
			doc: "The most share sessions. Each consumer has one."},
		{name: "share.coordinator.state.topic.num.partitions", kind: integer, preset: "1",
			check: only("1", "one coordinator serves every share group"),
			doc:   "Must be 1."},
		{name: "share.coordinator.state.topic.replication.factor", kind: short, preset: "1",
			check: only("1", "there is one broker"),
			doc:   "Must be 1."},
		{name: "share.coordinator.state.topic.min.isr", kind: short, preset: "1",
			check: only("1", "there is one broker"),
			doc:   "Must be 1."},
		{name: deadLetterPrefix + "topic.name.prefix", kind: text, preset: "dlq.", dynamic: true,
			doc: "The name of a dead-letter topic must start with this."},
		{name: deadLetterPrefix + "auto.create.topics.enable", kind: boolean, preset: "false", dynamic: true,
			doc: "Create a group's dead-letter topic if it is missing."},
	},
)

// ceilings are Kafka's for the settings that size a partition's state.
var ceilings = map[string]int64{"delivery.count.limit": 25, "partition.max.record.locks": 10_000}

// bounded makes the default of a group's setting, and the two bounds on it.
func bounded(name string, floor int64, least, preset, most, doc string) []setting {
	valid := atLeast(floor)
	if ceiling, has := ceilings[name]; has {
		valid = between(floor, ceiling)
	}
	return []setting{
		{name: sharePrefix + name, kind: integer, preset: preset, check: valid, doc: doc},
		{name: sharePrefix + "min." + name, kind: integer, preset: least, check: valid,
			doc: "The least that a group may set for `share." + name + "`."},
		{name: sharePrefix + "max." + name, kind: integer, preset: most, check: valid,
			doc: "The most that a group may set for `share." + name + "`."},
	}
}

// ShareLimits returns group.share.max.size and group.share.max.share.sessions.
func (b *Broker) ShareLimits() (members, sessions int) {
	return int(toInt(b.static.orDefault(sharePrefix + "max.size"))),
		int(toInt(b.static.orDefault(sharePrefix + "max.share.sessions")))
}

// DeadLetterTopics returns the prefix that the names of dead-letter topics must have, and whether missing ones are
// created.
func (l Layers) DeadLetterTopics() (prefix string, create bool) {
	value := func(name string) string { return l.origins([]string{deadLetterPrefix + name})[0].Value }
	return value("topic.name.prefix"), value("auto.create.topics.enable") == "true"
}

// TakesDeadLetters is the topic setting that a dead-letter topic must have.
const TakesDeadLetters = deadLetterPrefix + "group.enable"
