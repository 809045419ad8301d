package settings

// topicTable holds every topic setting of Kafka 4.4, and our own.
var topicTable = newTable([]setting{
	{name: "cleanup.policy", kind: list, preset: "delete", check: cleanupPolicy,
		synonyms: []string{"log.cleanup.policy"},
		doc: "What removes old records: " +
			"`delete` (retention), `compact` (a newer record with the same key), both, or nothing if empty."},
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

	{name: "compression.type", kind: text, preset: "producer",
		check:    oneOf("uncompressed", "zstd", "lz4", "snappy", "gzip", "producer"),
		synonyms: []string{"compression.type"},
		doc: "The codec on disk: " +
			"`gzip`, `snappy`, `lz4`, `zstd`, `uncompressed`, or `producer` to store batches as sent."},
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
		doc: "With `async`, a power cut can lose the newest acknowledged records. " +
			"`sync` acknowledges records only once they are durable."},
	{name: "skerry.disk.full.policy", kind: text, preset: "refuse", check: oneOf("refuse", "drop_oldest"),
		doc: "`drop_oldest` loses data: a full disk deletes the topic's oldest records, " +
			"and retention deletes records that are not forwarded yet. " +
			"`refuse` gives producers a retriable error while the disk is full."},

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
	{
		name: "follower.replication.throttled.replicas", kind: list, check: throttledReplicas, inert: true,
		doc: oneReplica,
	},

	{name: "remote.storage.enable", kind: boolean, preset: "false",
		doc: "Whether records are uploaded to the bucket. " +
			"With a `[tiering]` section the default is `true`, and without one it must be `false`."},
	{name: "local.retention.ms", kind: long, preset: "-2", check: atLeast(-2),
		synonyms: []string{"log.local.retention.ms"},
		doc: "Records this old leave the disk, once the bucket has them. " +
			"Below 0, they stay for as long as retention keeps them."},
	{name: "local.retention.bytes", kind: long, preset: "-2", check: atLeast(-2),
		synonyms: []string{"log.local.retention.bytes"},
		doc: "A partition's oldest records leave the disk down to this size, once the bucket has them. " +
			"Below 0, there is no such limit."},
	{name: "remote.copy.lag.ms", kind: long, preset: "0", check: atLeast(-1), inert: true, doc: oneUploader,
		synonyms: []string{"log.remote.copy.lag.ms"}},
	{name: "remote.copy.lag.bytes", kind: long, preset: "-1", check: atLeast(-1), inert: true, doc: oneUploader,
		synonyms: []string{"log.remote.copy.lag.bytes"}},
	{name: "remote.log.copy.disable", kind: boolean, preset: "false",
		doc: "Stop uploading records. Those in the bucket stay until retention takes them."},
	{name: "remote.log.delete.on.disable", kind: boolean, preset: "false",
		doc: "While `remote.storage.enable` is `false`, records that are only in the bucket are deleted, not left to " +
			"retention."},

	{name: TakesDeadLetters, kind: boolean, preset: "false",
		doc: "Let share groups write their dead letters to this topic."},
})

// These are the reasons why a setting is accepted but has no effect.
const (
	noFlush     = "`skerry.durability` decides when records are made durable."
	ownFiles    = "Skerry times, sizes and indexes its files by its own rules."
	oneReplica  = "A partition has one replica."
	oneUploader = "All tiered topics are uploaded together, within `upload_interval`."
)
