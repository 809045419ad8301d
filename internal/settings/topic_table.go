package settings

import "errors"

// topicTable holds every topic setting of Kafka 4.4, and our own.
var topicTable = newTable([]setting{
	{name: "cleanup.policy", kind: list, preset: "delete", check: cleanupPolicy,
		synonyms: []string{"log.cleanup.policy"},
		doc:      "What removes old records: `delete` (retention), `compact` (a newer record with the same key), both, or nothing if empty."},
	{name: "retention.ms", kind: long, preset: "604800000", check: atLeast(-1),
		synonyms: []string{"log.retention.ms", "log.retention.minutes", "log.retention.hours"},
		doc:      "A segment is deleted once its newest record is this old. -1 keeps it."},
	{name: "retention.bytes", kind: long, preset: "-1",
		synonyms: []string{"log.retention.bytes"},
		doc:      "A partition's oldest segments are deleted down to this size. -1 sets no limit."},
	{name: "segment.bytes", kind: integer, preset: "1073741824", check: atLeast(1 << 20),
		synonyms: []string{"log.segment.bytes"},
		doc:      "A new segment starts at this size."},
	{name: "internal.segment.bytes", kind: integer, noPreset: true, hidden: true,
		doc: "For tests: replaces `segment.bytes`, and may be as low as 1024."},
	{name: "segment.ms", kind: long, preset: "604800000", check: atLeast(1),
		synonyms: []string{"log.roll.ms", "log.roll.hours"},
		doc:      "A new segment starts at this age."},

	{name: "delete.retention.ms", kind: long, preset: "86400000", check: atLeast(0),
		synonyms: []string{"log.cleaner.delete.retention.ms"},
		doc:      "How long compaction keeps a tombstone."},
	{name: "min.compaction.lag.ms", kind: long, preset: "0", check: atLeast(0),
		synonyms: []string{"log.cleaner.min.compaction.lag.ms"},
		doc:      "Compaction leaves records younger than this alone."},
	{name: "max.compaction.lag.ms", kind: long, preset: maxLong, check: atLeast(1),
		synonyms: []string{"log.cleaner.max.compaction.lag.ms"},
		doc:      "A record this old is compacted whatever the dirty ratio."},
	{name: "min.cleanable.dirty.ratio", kind: double, preset: "0.5", check: between(0, 1),
		synonyms: []string{"log.cleaner.min.cleanable.ratio"},
		doc:      "Compaction starts when this share of a partition has not been compacted."},

	{name: "max.message.bytes", kind: integer, preset: "1048588", check: atLeast(0),
		synonyms: []string{"message.max.bytes"},
		doc:      "The largest record batch, as sent."},
	{name: "max.decompressed.message.bytes", kind: integer, preset: "2147483639", check: between(1, 2147483639),
		synonyms: []string{"max.decompressed.message.bytes"},
		doc:      "The largest record in a compressed batch, once decompressed."},
	{name: "message.timestamp.type", kind: text, preset: "CreateTime", check: oneOf("CreateTime", "LogAppendTime"),
		synonyms: []string{"log.message.timestamp.type"},
		doc:      "Whose clock dates a record: the producer's (`CreateTime`) or the broker's (`LogAppendTime`)."},
	{name: "message.timestamp.before.max.ms", kind: long, preset: maxLong, check: atLeast(0),
		synonyms: []string{"log.message.timestamp.before.max.ms"},
		doc:      "How far a producer's timestamp may be behind the broker's clock."},
	{name: "message.timestamp.after.max.ms", kind: long, preset: "3600000", check: atLeast(0),
		synonyms: []string{"log.message.timestamp.after.max.ms"},
		doc:      "How far a producer's timestamp may be ahead of the broker's clock."},

	{name: "compression.type", kind: text, preset: "producer", check: oneOf("uncompressed", "zstd", "lz4", "snappy", "gzip", "producer"),
		synonyms: []string{"compression.type"},
		doc:      "The codec on disk: `gzip`, `snappy`, `lz4`, `zstd`, `uncompressed`, or `producer` to store batches as sent."},
	{name: "compression.gzip.level", kind: integer, preset: "-1", check: gzipLevel,
		synonyms: []string{"compression.gzip.level"},
		doc:      "The level when the broker compresses with gzip."},
	{name: "compression.lz4.level", kind: integer, preset: "9", check: between(1, 17),
		synonyms: []string{"compression.lz4.level"},
		doc:      "The level when the broker compresses with lz4."},
	{name: "compression.zstd.level", kind: integer, preset: "3", check: between(-131072, 22),
		synonyms: []string{"compression.zstd.level"},
		doc:      "The level when the broker compresses with zstd."},

	{name: "skerry.durability", kind: text, preset: "sync", check: oneOf("sync", "async"),
		doc: "`sync` acknowledges records once they are durable. `async` acknowledges them first, so a power cut can lose the newest."},
	{name: "skerry.disk.full.policy", kind: text, preset: "refuse", check: oneOf("refuse", "drop_oldest"),
		doc: "`refuse` answers producers with a retriable error when the disk is full. `drop_oldest` deletes the topic's oldest records to make room, and lets retention delete those that are not forwarded yet."},

	{name: "flush.messages", kind: long, preset: maxLong, check: atLeast(1), inert: true, doc: noFlush,
		synonyms: []string{"log.flush.interval.messages"}},
	{name: "flush.ms", kind: long, preset: maxLong, check: atLeast(0), inert: true, doc: noFlush,
		synonyms: []string{"log.flush.interval.ms", "log.flush.scheduler.interval.ms"}},

	{name: "file.delete.delay.ms", kind: long, preset: "60000", check: atLeast(0), inert: true, doc: ownFiles,
		synonyms: []string{"log.segment.delete.delay.ms"}},
	{name: "index.interval.bytes", kind: integer, preset: "4096", check: atLeast(0), inert: true, doc: ownFiles,
		synonyms: []string{"log.index.interval.bytes"}},
	{name: "segment.index.bytes", kind: integer, preset: "10485760", check: atLeast(4), inert: true, doc: ownFiles,
		synonyms: []string{"log.index.size.max.bytes"}},
	{name: "segment.jitter.ms", kind: long, preset: "0", check: atLeast(0), inert: true, doc: ownFiles,
		synonyms: []string{"log.roll.jitter.ms", "log.roll.jitter.hours"}},
	{name: "preallocate", kind: boolean, preset: "false", inert: true, doc: ownFiles,
		synonyms: []string{"log.preallocate"}},

	{name: "min.insync.replicas", kind: integer, preset: "1", check: atLeast(1), inert: true, doc: oneReplica,
		synonyms: []string{"min.insync.replicas"}},
	{name: "unclean.leader.election.enable", kind: boolean, preset: "false", inert: true, doc: oneReplica,
		synonyms: []string{"unclean.leader.election.enable"}},
	{name: "leader.replication.throttled.replicas", kind: list, check: throttledReplicas, inert: true, doc: oneReplica},
	{name: "follower.replication.throttled.replicas", kind: list, check: throttledReplicas, inert: true, doc: oneReplica},

	{name: "remote.storage.enable", kind: boolean, preset: "false", check: tieringOff,
		doc: "Must be `false`: there is no tiered storage."},
	{name: "local.retention.ms", kind: long, preset: "-2", check: atLeast(-2), inert: true, doc: noTiering,
		synonyms: []string{"log.local.retention.ms"}},
	{name: "local.retention.bytes", kind: long, preset: "-2", check: atLeast(-2), inert: true, doc: noTiering,
		synonyms: []string{"log.local.retention.bytes"}},
	{name: "remote.copy.lag.ms", kind: long, preset: "0", check: atLeast(-1), inert: true, doc: noTiering,
		synonyms: []string{"log.remote.copy.lag.ms"}},
	{name: "remote.copy.lag.bytes", kind: long, preset: "-1", check: atLeast(-1), inert: true, doc: noTiering,
		synonyms: []string{"log.remote.copy.lag.bytes"}},
	{name: "remote.log.copy.disable", kind: boolean, preset: "false", inert: true, doc: noTiering},
	{name: "remote.log.delete.on.disable", kind: boolean, preset: "false", inert: true, doc: noTiering},

	{name: TakesDeadLetters, kind: boolean, preset: "false",
		doc: "Let share groups write their dead letters to this topic."},
})

// Why a setting is inert.
const (
	noFlush    = "`skerry.durability` decides when records are made durable."
	ownFiles   = "Skerry times, sizes and indexes its files by its own rules."
	oneReplica = "A partition has one replica."
	noTiering  = "There is no tiered storage."
)

func tieringOff(_, value string) error {
	if value == "true" {
		//nolint:staticcheck // Kafka's wording
		return errors.New("Tiered Storage functionality is disabled in the broker. Topic cannot be configured with remote log storage.")
	}
	return nil
}
