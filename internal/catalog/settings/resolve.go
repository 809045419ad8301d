package settings

import (
	"strings"

	"skerry/protocol"
	"skerry/storage"
)

// minSegmentBytes keeps internal.segment.bytes from making a file of every record.
const minSegmentBytes = 1024

var codecs = map[string]protocol.Codec{
	"uncompressed": protocol.Uncompressed,
	"gzip":         protocol.Gzip,
	"snappy":       protocol.Snappy,
	"lz4":          protocol.LZ4,
	"zstd":         protocol.Zstd,
}

// Effect is the effective settings of one topic.
type Effect struct {
	Rules protocol.Rules    // for the batches that are produced to it
	Log   storage.LogConfig // for each of its partitions

	TakesDeadLetters bool
}

// Resolve works out the effect of a topic's own settings and those that it inherits.
func (l Layers) Resolve(own Values) Effect {
	value := func(name string) string { return l.value(name, own) }
	number := func(name string) int64 { return toInt(value(name)) }
	policy := value("cleanup.policy")
	compacted := strings.Contains(policy, "compact")

	rules := protocol.Rules{
		MaxBatchBytes:   max(1, int(number("max.message.bytes"))), // to Rules, zero is no limit
		MaxRecordBytes:  number("max.decompressed.message.bytes"),
		RequireKeys:     compacted,
		LogAppendTime:   value("message.timestamp.type") == "LogAppendTime",
		MaxMillisBefore: number("message.timestamp.before.max.ms"),
		MaxMillisAfter:  number("message.timestamp.after.max.ms"),
	}
	codec := value("compression.type")
	rules.Codec, rules.Recompress = codecs[codec]
	if level := "compression." + codec + ".level"; topicTable.byName[level] != nil {
		rules.Level = int(number(level))
	}

	untiered := value(remoteStorage) == "false"
	log := storage.LogConfig{
		SegmentBytes:           number("segment.bytes"),
		SegmentMillis:          number("segment.ms"),
		RetentionBytes:         max(-1, number("retention.bytes")),
		RetentionMillis:        number("retention.ms"),
		Delete:                 strings.Contains(policy, "delete"),
		Compact:                compacted && l.Broker.cleanerEnabled,
		DeleteRetentionMillis:  number("delete.retention.ms"),
		MinCompactionLagMillis: number("min.compaction.lag.ms"),
		MaxCompactionLagMillis: number("max.compaction.lag.ms"),
		MinDirtyRatio:          toFloat(value("min.cleanable.dirty.ratio")),
		LocalOnly:              untiered || value("remote.log.copy.disable") == "true",
		DropRemote:             untiered && value("remote.log.delete.on.disable") == "true",
		LocalBytes:             localBound(number("local.retention.bytes")),
		LocalMillis:            localBound(number("local.retention.ms")),
		Async:                  value("skerry.durability") == "async",
		DropOldest:             value("skerry.disk.full.policy") == "drop_oldest",
	}
	if _, set := own["internal.segment.bytes"]; set {
		log.SegmentBytes = max(minSegmentBytes, number("internal.segment.bytes"))
	}
	return Effect{Rules: rules, Log: log, TakesDeadLetters: value(TakesDeadLetters) == "true"}
}
