package settings

import (
	"errors"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/protocol"
	"skerry/storage"
)

func entry(t *testing.T, entries []Entry, name string) Entry {
	t.Helper()
	i := slices.IndexFunc(entries, func(e Entry) bool { return e.Name == name })
	if i < 0 {
		t.Fatalf("%s is not described", name)
	}
	return entries[i]
}

func TestTopicValuesAreJudgedAsKafkaDoes(t *testing.T) {
	layers := Layers{Broker: mustParse(t, nil)}
	for _, c := range []struct{ name, given, want string }{
		{"retention.ms", " +0100 ", "100"},
		{"retention.bytes", "-5", "-5"},
		{"cleanup.policy", "compact, delete,compact", "compact,delete"},
		{"cleanup.policy", "", ""},
		{"preallocate", "TRUE", "true"},
		{"min.cleanable.dirty.ratio", "1", "1.0"},
		{"min.cleanable.dirty.ratio", ".25f", "0.25"},
		{"min.cleanable.dirty.ratio", "1e-4", "1.0E-4"},
		{"leader.replication.throttled.replicas", "0:1, 1:1", "0:1,1:1"},
		{"internal.segment.bytes", "100", "100"},
	} {
		own := Values{c.name: c.given}
		if err := layers.Broker.CheckTopic(own); err != nil {
			t.Errorf("%v: %v", own, err)
		} else if got := *entry(t, layers.DescribeTopic(own), c.name).Value; got != c.want {
			t.Errorf("%v is described as %q; want %q", own, got, c.want)
		}
	}
	for _, c := range []struct {
		own  Values
		want string
	}{
		{Values{"x": "1", "retention.ms": "x"}, "Unknown topic config name: x"},
		{Values{"retention.ms": "7d"}, "Invalid value 7d for configuration retention.ms: Not a number of type LONG"},
		{Values{"retention.ms": "-2"}, "Value must be at least -1"},
		{Values{"segment.bytes": "99999999999"}, "Not a number of type INT"},
		{Values{"cleanup.policy": "Compact"}, "String must be one of: compact, delete"},
		{Values{"cleanup.policy": "compact,"}, "must not be empty"},
		{Values{"compression.gzip.level": "0"}, "between 1 and 9 or equal to -1"},
		{Values{"min.cleanable.dirty.ratio": "2"}, "Invalid value 2.0 for"},
		{Values{"min.cleanable.dirty.ratio": "NaN"}, "Not a number"},
		{Values{"leader.replication.throttled.replicas": "*,0:1"}, "Invalid value [*, 0:1] for"},
		{Values{"min.compaction.lag.ms": "10", "max.compaction.lag.ms": "5"}, "(10) > max.compaction.lag.ms (5)"},
		{Values{"remote.storage.enable": "True"}, "Tiered Storage functionality is disabled"},
		{Values{"skerry.durability": "fast"}, "sync, async"},
	} {
		if err := layers.Broker.CheckTopic(c.own); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%v: got %v; want a mention of %q", c.own, err, c.want)
		}
	}
}

func TestTheStrongestLayerWins(t *testing.T) {
	file := mustParse(t, Values{"log.retention.minutes": "2", "log.retention.hours": "1"})
	cluster, node := Values{"log.retention.ms": "3"}, Values{"log.retention.ms": "-5"}
	for _, c := range []struct {
		layers Layers
		own    Values
		want   int64
		source kmsg.ConfigSource
	}{
		{Layers{Broker: mustParse(t, nil)}, nil, 604800000, kmsg.ConfigSourceDefaultConfig},
		{
			Layers{Broker: mustParse(t, Values{"log.retention.ms": "1s"})}, nil, 1000,
			kmsg.ConfigSourceStaticBrokerConfig,
		},
		{Layers{Broker: mustParse(t, Values{"log.retention.hours": "-1"})}, nil, -1, kmsg.ConfigSourceDefaultConfig},
		{Layers{Broker: file}, nil, 120000, kmsg.ConfigSourceDefaultConfig}, // so Kafka describes it
		{Layers{Broker: file, Cluster: cluster}, nil, 3, kmsg.ConfigSourceDynamicDefaultBrokerConfig},
		{Layers{Broker: file, Cluster: cluster, Node: node}, nil, -1, kmsg.ConfigSourceDynamicBrokerConfig},
		{
			Layers{Broker: file, Cluster: cluster, Node: node}, Values{"retention.ms": "9"}, 9,
			kmsg.ConfigSourceDynamicTopicConfig,
		},
	} {
		described := entry(t, c.layers.DescribeTopic(c.own), "retention.ms")
		got := c.layers.Resolve(c.own).Log.RetentionMillis
		if got != c.want || toInt(*described.Value) != c.want || described.Source != c.source {
			t.Errorf("in effect %d, described as %s from %v; want %d from %v",
				got, *described.Value, described.Source, c.want, c.source)
		}
	}

	got := entry(t, Layers{Broker: file, Cluster: cluster}.DescribeTopic(Values{"retention.ms": "9"}),
		"retention.ms").Origins
	want := []Origin{
		{"retention.ms", "9", kmsg.ConfigSourceDynamicTopicConfig},
		{"log.retention.ms", "3", kmsg.ConfigSourceDynamicDefaultBrokerConfig},
		{"log.retention.minutes", "2", kmsg.ConfigSourceStaticBrokerConfig},
		{"log.retention.hours", "1", kmsg.ConfigSourceStaticBrokerConfig},
		{"log.retention.hours", "168", kmsg.ConfigSourceDefaultConfig},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestResolve(t *testing.T) {
	got := Layers{Broker: mustParse(t, Values{"log.roll.hours": "2"})}.Resolve(Values{
		"cleanup.policy": "delete, compact", "compression.type": "zstd", "compression.zstd.level": "7",
		"message.timestamp.type": "LogAppendTime", "retention.bytes": "-7", "skerry.durability": "async",
		"internal.segment.bytes": "1",
	})
	want := Effect{
		Rules: protocol.Rules{
			MaxBatchBytes: 1048588, MaxRecordBytes: 2147483639, RequireKeys: true, LogAppendTime: true,
			MaxMillisBefore: math.MaxInt64, MaxMillisAfter: 3600000, Recompress: true, Codec: protocol.Zstd, Level: 7,
		},
		Log: storage.LogConfig{
			SegmentBytes: minSegmentBytes, SegmentMillis: 7200000, RetentionBytes: -1, RetentionMillis: 604800000,
			Delete: true, Compact: true,
			DeleteRetentionMillis: 86400000, MaxCompactionLagMillis: math.MaxInt64, MinDirtyRatio: 0.5, Async: true,
			LocalOnly: true,
		},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}

	idle := Layers{Broker: mustParse(t, Values{"log.cleaner.enable": "false"})}.Resolve(Values{
		"cleanup.policy": "compact", "max.message.bytes": "0",
	})
	if idle.Log.Compact || idle.Log.Delete || !idle.Rules.RequireKeys ||
		idle.Rules.CheckSize(protocol.BatchHeaderSize) == nil {
		t.Errorf("with the cleaner off and no room for a batch: %+v", idle)
	}
}

// The manual says which settings have no effect, from the same flag.
func TestExactlyTheInertSettingsHaveNoEffect(t *testing.T) {
	layers := Layers{Broker: mustParse(t, nil)}
	for _, s := range topicTable.all {
		changes := false
		for _, base := range []Values{
			{"compression.type": "gzip"}, {"compression.type": "lz4"}, {"compression.type": "zstd"},
			{remoteStorage: "true"},
		} {
			for _, value := range []string{
				"1", "2000000", "true", "*", "compact", "snappy", "async", "drop_oldest", "LogAppendTime",
			} {
				if _, err := s.parse(value); err == nil {
					own := maps.Clone(base)
					before := layers.Resolve(own)
					own[s.name] = value
					changes = changes || layers.Resolve(own) != before
				}
			}
		}
		if changes == s.inert {
			t.Errorf("%s: inert is %v, and so is whether it changes anything", s.name, s.inert)
		}
	}
}

func TestAlter(t *testing.T) {
	const policy = "cleanup.policy"
	own := Values{"retention.ms": "1"}
	for _, c := range []struct {
		step Alteration
		want Values
	}{
		{
			Alteration{kmsg.IncrementalAlterConfigOpAppend, policy, "compact"},
			Values{"retention.ms": "1", policy: "delete,compact"},
		},
		{Alteration{kmsg.IncrementalAlterConfigOpDelete, "retention.ms", ""}, Values{policy: "delete,compact"}},
		{Alteration{kmsg.IncrementalAlterConfigOpAppend, policy, "compact, delete"}, Values{policy: "delete,compact"}},
		{Alteration{kmsg.IncrementalAlterConfigOpSubtract, policy, "delete"}, Values{policy: "compact"}},
		{Alteration{kmsg.IncrementalAlterConfigOpSubtract, policy, "compact"}, Values{policy: ""}},
		{Alteration{kmsg.IncrementalAlterConfigOpAppend, policy, "delete"}, Values{policy: "delete"}},
	} {
		var err error
		if own, err = AlterTopic(own, []Alteration{c.step}); err != nil || !cmp.Equal(own, c.want) {
			t.Fatalf("after %v: %v, %v; want %v", c.step, own, err, c.want)
		}
	}
	_, err := AlterTopic(nil, []Alteration{{kmsg.IncrementalAlterConfigOpAppend, "retention.ms", "1"}})
	if !errors.Is(err, kerr.InvalidConfig) {
		t.Errorf("appending to a number: %v", err)
	}
	if _, err := AlterBroker(nil, []Alteration{{7, "log.retention.ms", "1"}}); !errors.Is(err, kerr.InvalidRequest) {
		t.Errorf("an unknown operation: %v", err)
	}
}

func TestADisabledCopyStopsUploadsAndDeletesNothing(t *testing.T) {
	own := Values{remoteStorage: "true", "remote.log.copy.disable": "true", "remote.log.delete.on.disable": "true"}
	if log := (Layers{Broker: &Broker{Tiered: true}}).Resolve(own).Log; !log.LocalOnly || log.DropRemote {
		t.Errorf("LocalOnly is %v and DropRemote is %v", log.LocalOnly, log.DropRemote)
	}
}
