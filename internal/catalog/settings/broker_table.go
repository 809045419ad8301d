package settings

import "slices"

// AnyReplicationFactor names the setting that lets a topic ask for more replicas than there are brokers.
const AnyReplicationFactor = "skerry.accept.any.replication.factor"

const defaultNodeID = "1"

// brokerTable holds every broker setting that Skerry takes.
var brokerTable = newTable(slices.Concat(ownSettings, consumerGroupSettings, shareGroupSettings, accessSettings,
	topicDefaults()))

// ownSettings concern the broker itself. They are fixed while it runs.
var ownSettings = []setting{
	{name: "node.id", kind: integer, noPreset: true, check: atLeast(0),
		doc: "The broker's id, as clients see it: " + defaultNodeID + " unless it is set."},
	{name: "broker.id", kind: integer, preset: "-1", check: atLeast(-1),
		doc: "The older name of `node.id`."},
	{name: "broker.rack", kind: text, noPreset: true,
		doc: "The rack that clients are told."},

	{name: "auto.create.topics.enable", kind: boolean, preset: "true",
		doc: "Create a missing topic when a client asks for its metadata."},
	{name: "delete.topic.enable", kind: boolean, preset: "true",
		doc: "Let clients delete topics."},
	{name: "num.partitions", kind: integer, preset: "1", check: between(1, MaxNewPartitions),
		doc: "The partitions of a topic that is created without a count."},
	{name: "default.replication.factor", kind: integer, preset: "1", check: between(1, 32767),
		doc: "The replication factor of a topic that is created without one. Above 1 it needs `" +
			AnyReplicationFactor + "`."},
	{name: AnyReplicationFactor, kind: boolean, preset: "false",
		doc: "Accept a replication factor above 1, for programs with 3 built in. The topic still has one replica."},

	{name: "socket.request.max.bytes", kind: integer, preset: "104857600", check: atLeast(1),
		doc: "The largest request."},
	{name: "fetch.max.bytes", kind: integer, preset: "57671680", check: atLeast(1024),
		doc: "The most record bytes in a Fetch response, unless its first batch is larger."},
	{name: "max.connections", kind: integer, preset: maxInt, check: atLeast(1),
		doc: "The most client connections. Unless it is set, `memory_limit` decides."},
	{name: "connections.max.idle.ms", kind: long, preset: "600000", check: notZero,
		doc: "An idle connection is closed after this long. -1 keeps it."},
	{name: "connections.max.reauth.ms", kind: long, preset: "0", check: atLeast(0),
		doc: "A SASL client must log in again within this time, or lose its connection. 0 never asks it to."},
	{name: "connection.failed.authentication.delay.ms", kind: integer, preset: "100", check: between(0, 5000),
		doc: "A failed login is answered after this long, up to 5000."},
	{name: "max.incremental.fetch.session.cache.slots", kind: integer, preset: "1000", check: atLeast(0),
		doc: "The most incremental fetch sessions."},
	{name: "max.request.partition.size.limit", kind: integer, preset: "2000", check: atLeast(1),
		doc: "The most partitions in a page of DescribeTopicPartitions."},

	{name: "group.initial.rebalance.delay.ms", kind: integer, preset: "3000", check: atLeast(0),
		doc: "How long an empty group waits for more members before its first rebalance."},
	{name: "group.min.session.timeout.ms", kind: integer, preset: "6000", check: atLeast(0),
		doc: "The shortest session timeout that a member may ask for."},
	{name: "group.max.session.timeout.ms", kind: integer, preset: "1800000", check: atLeast(1),
		doc: "The longest session timeout that a member may ask for."},
	{name: "group.max.size", kind: integer, preset: maxInt, check: atLeast(1),
		doc: "The most members in a group."},
	{name: "offset.metadata.max.bytes", kind: integer, preset: "4096", check: atLeast(0),
		doc: "The longest metadata of a committed offset."},
	{name: "offsets.retention.minutes", kind: integer, preset: "10080", check: atLeast(1),
		doc: "How long offsets are kept once their group no longer uses them."},
	{name: "offsets.retention.check.interval.ms", kind: long, preset: "600000", check: atLeast(1),
		doc: "How often expired offsets are removed."},
	{name: "offsets.topic.segment.bytes", kind: integer, preset: "104857600", check: atLeast(1 << 20),
		doc: "The `segment.bytes` that `__consumer_offsets` is created with."},
	{name: "offsets.topic.num.partitions", kind: integer, preset: "1",
		check: only("1", "one coordinator serves every group"),
		doc:   "Must be 1."},
	{name: "offsets.topic.replication.factor", kind: short, preset: "1", check: only("1", "there is one broker"),
		doc: "Must be 1."},

	{name: "transaction.max.timeout.ms", kind: integer, preset: "900000", check: atLeast(1),
		doc: "The longest timeout that a transactional producer may ask for."},
	{name: "transaction.abort.timed.out.transaction.cleanup.interval.ms", kind: integer, preset: "10000",
		check: atLeast(1),
		doc:   "How often transactions that have timed out are aborted."},
	{name: "transactional.id.expiration.ms", kind: integer, preset: "604800000", check: atLeast(1),
		doc: "A transactional id is forgotten when it has been unused for this long."},
	{name: "transaction.remove.expired.transaction.cleanup.interval.ms", kind: integer, preset: "3600000",
		check: atLeast(1),
		doc:   "How often unused transactional ids are forgotten."},
	{name: "transaction.state.log.segment.bytes", kind: integer, preset: "104857600", check: atLeast(1 << 20),
		doc: "The `segment.bytes` that `__transaction_state` is created with."},
	{name: "transaction.state.log.num.partitions", kind: integer, preset: "1",
		check: only("1", "one coordinator serves every transaction"),
		doc:   "Must be 1."},
	{name: "transaction.state.log.replication.factor", kind: short, preset: "1",
		check: only("1", "there is one broker"),
		doc:   "Must be 1."},
	{name: "transaction.state.log.min.isr", kind: integer, preset: "1", check: only("1", "there is one broker"),
		doc: "Must be 1."},
	{name: "transaction.partition.verification.enable", kind: boolean, preset: "true",
		check: only("true", "a write outside its transaction would hold up consumers for ever"),
		doc:   "Must be true."},

	{name: "producer.id.expiration.ms", kind: integer, preset: "86400000", check: atLeast(1),
		doc: "A partition forgets an idempotent producer that has been silent for this long."},
	{name: "producer.id.expiration.check.interval.ms", kind: integer, preset: "600000", check: atLeast(1), hidden: true,
		doc: "How often silent producers are forgotten."},

	{name: "log.retention.check.interval.ms", kind: long, preset: "300000", check: atLeast(1),
		doc: "How often retention runs."},
	{name: "log.cleaner.enable", kind: boolean, preset: "true",
		doc: "Compact the topics that ask for it. Internal logs are always compacted."},
	{name: "log.cleaner.backoff.ms", kind: long, preset: "15000", check: atLeast(0),
		doc: "How long compaction waits when it finds nothing to do."},
	{name: "log.initial.task.delay.ms", kind: long, preset: "0",
		check: only("0", "retention and compaction start with the broker"), hidden: true,
		doc: "Must be 0."},
}

// unlikeTopic holds the synonyms whose type, default or check is not that of their topic setting.
var unlikeTopic = map[string]setting{
	"log.retention.ms":                {kind: long, noPreset: true, check: notZero},
	"log.retention.minutes":           {kind: integer, noPreset: true, check: notZero},
	"log.retention.hours":             {kind: integer, preset: "168", check: notZero},
	"log.roll.ms":                     {kind: long, noPreset: true, check: atLeast(1)},
	"log.roll.hours":                  {kind: integer, preset: "168", check: atLeast(1)},
	"log.roll.jitter.ms":              {kind: long, noPreset: true, check: atLeast(0)},
	"log.roll.jitter.hours":           {kind: integer, preset: "0", check: atLeast(0)},
	"log.flush.interval.ms":           {kind: long, noPreset: true, check: atLeast(0)},
	"log.flush.scheduler.interval.ms": {kind: long, preset: maxLong, check: atLeast(0)},
}

// topicDefaults derives the broker settings that are defaults for topics.
// As in Kafka, clients may change only the first synonym of each.
func topicDefaults() []setting {
	var rows []setting
	for _, topic := range topicTable.all {
		for i, name := range topic.synonyms {
			row, unlike := unlikeTopic[name]
			if !unlike {
				row = setting{kind: topic.kind, preset: topic.preset, check: topic.check}
			}
			row.name, row.synonyms, row.dynamic = name, topic.synonyms, i == 0
			row.doc = "The default for a topic's `" + topic.name + "`."
			rows = append(rows, row)
		}
	}
	return rows
}
