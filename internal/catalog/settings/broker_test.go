package settings

import (
	"strings"
	"testing"
	"time"
)

func mustParse(t *testing.T, given Values) *Broker {
	t.Helper()
	b, err := ParseBroker(given)
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func TestBrokerDefaultsAreKafkas(t *testing.T) {
	b := mustParse(t, nil)
	if b.NodeID != 1 || b.Rack != nil || !b.AutoCreateTopics || b.DefaultPartitions != 1 ||
		b.MaxRequestBytes != 100<<20 ||
		b.MaxConnections != 0 || b.GroupInitialRebalanceDelay != 3*time.Second || b.OffsetsRetention != 7*24*time.Hour {
		t.Errorf("defaults are %+v", b)
	}
}

func TestEveryDefaultPassesItsOwnCheck(t *testing.T) {
	for _, table := range []table{topicTable, brokerTable} {
		if len(table.all) != len(table.byName) {
			t.Error("a name is in a table twice")
		}
		for _, s := range table.all {
			if got, err := s.parse(s.preset); !s.noPreset && (err != nil || got != s.preset) {
				t.Errorf("%s: the default %q parses as %q, %v", s.name, s.preset, got, err)
			}
		}
	}
}

func TestBrokerTakesUnits(t *testing.T) {
	b := mustParse(t, Values{
		"fetch.max.bytes": "1 MiB", "log.cleaner.backoff.ms": "1.5s", "offsets.retention.minutes": "2d",
		"connections.max.idle.ms": "-1", "log.retention.check.interval.ms": maxLong, "broker.id": "7",
		"max.connections": "5",
	})
	if b.FetchMaxBytes != 1<<20 || b.CleanerBackoff != 1500*time.Millisecond || b.OffsetsRetention != 48*time.Hour ||
		b.ConnectionMaxIdle != forever || b.RetentionCheckInterval != forever || b.NodeID != 7 ||
		b.MaxConnections != 5 {
		t.Errorf("got %+v", b)
	}
}

func TestBrokerRefusals(t *testing.T) {
	for _, c := range []struct {
		given Values
		want  string
	}{
		{Values{"log.retention.bytes": "1,5GB"}, `log.retention.bytes: "1,5GB" is not a size: a comma`},
		{Values{"log.retention.hours": "90m"}, "not a whole number"},
		{Values{"log.retention.ms": "0"}, "-1 for no limit"},
		{Values{"log.segment.bytes": "1kB"}, "at least 1048576"},
		{Values{"log.segment.bytes": "4GiB"}, "no more than 2147483647"},
		{Values{"producer.id.expiration.ms": "30d"}, "no more than 2147483647"},
		{Values{"num.partitions": "many"}, "Not a number"},
		{Values{"auto.create.topics.enable": "yes"}, "true or false"},
		{Values{"node.id": "1", "broker.id": "2"}, "remove broker.id"},
		{Values{"default.replication.factor": "3"}, AnyReplicationFactor},
		{Values{"offsets.topic.num.partitions": "50"}, "must be 1"},
		{Values{"group.min.session.timeout.ms": "1h"}, "no member could join"},
		{Values{"log.cleaner.min.compaction.lag.ms": "2h", "log.cleaner.max.compaction.lag.ms": "1h"}, "is above"},
	} {
		if _, err := ParseBroker(c.given); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%v: got %v; want a mention of %q", c.given, err, c.want)
		}
	}
	_, err := ParseBroker(Values{"sasl.enabled.mechanisms": "PLAIN"})
	if err == nil || !strings.Contains(err.Error(), `no broker setting "sasl.enabled.mechanisms"`) {
		t.Errorf("a setting that nothing honours gave %v", err)
	}
}
