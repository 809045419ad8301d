package settings

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Layers are the broker's settings, which lie beneath each topic's own.
type Layers struct {
	Node    Values // set by clients for this broker
	Cluster Values // set by clients for every broker
	Broker  *Broker
}

// An Origin is a place that has a value for a setting.
type Origin struct {
	Name   string
	Value  string
	Source kmsg.ConfigSource
}

// origins lists the values that the broker has under any of the names, the strongest first.
func (l Layers) origins(names []string) []Origin {
	var found []Origin
	for _, layer := range []struct {
		values Values
		source kmsg.ConfigSource
	}{
		{l.Node, kmsg.ConfigSourceDynamicBrokerConfig},
		{l.Cluster, kmsg.ConfigSourceDynamicDefaultBrokerConfig},
		{l.Broker.static, kmsg.ConfigSourceStaticBrokerConfig},
	} {
		for _, name := range names {
			if value, set := layer.values[name]; set {
				value, _ = brokerTable.byName[name].canonical(value) // checked on its way in
				found = append(found, Origin{name, value, layer.source})
			}
		}
	}
	for _, name := range names {
		if s := brokerTable.byName[name]; !s.noPreset {
			found = append(found, Origin{name, s.preset, kmsg.ConfigSourceDefaultConfig})
		}
	}
	return found
}

// winner returns the value that a topic has for a setting, as it was given, but in the setting's own unit.
func (l Layers) winner(s *setting, own Values) (string, kmsg.ConfigSource) {
	if value, set := own[s.name]; set {
		return value, kmsg.ConfigSourceDynamicTopicConfig
	}
	if s.name == remoteStorage {
		return strconv.FormatBool(l.Broker.Tiered), kmsg.ConfigSourceDefaultConfig
	}
	origins := l.origins(s.synonyms)
	if len(origins) == 0 {
		return s.preset, kmsg.ConfigSourceDefaultConfig
	}
	first := origins[0]
	if s.name == "retention.ms" && toInt(first.Value) < 0 {
		return "-1", first.Source // a broker's setting may say "no limit" with any negative number
	}
	if unit := timeUnit(first.Name); unit > time.Millisecond {
		return strconv.FormatInt(toInt(first.Value)*unit.Milliseconds(), 10), first.Source
	}
	return first.Value, first.Source
}

// value returns the canonical form of what a topic has for the named setting.
func (l Layers) value(name string, own Values) string {
	s := topicTable.byName[name]
	given, _ := l.winner(s, own)
	value, _ := s.canonical(given) // every layer was checked on its way in
	return value
}

// CheckEach validates a topic's own settings one by one. What passes now will
// pass at every later start, whatever the broker's settings then are.
func CheckEach(own Values) error {
	names := slices.Sorted(maps.Keys(own))
	for _, name := range names {
		if topicTable.byName[name] == nil {
			return fmt.Errorf("Unknown topic config name: %s", name) //nolint:staticcheck // Kafka's wording
		}
	}
	for _, name := range names {
		if _, err := topicTable.byName[name].parse(own[name]); err != nil {
			return err
		}
	}
	return nil
}

// CheckTopic validates a topic's own settings, also against each other and the configuration file.
// As in Kafka, dynamic defaults play no part, so they cannot stop topics from being created.
func (b *Broker) CheckTopic(own Values) error {
	if err := CheckEach(own); err != nil {
		return err
	}
	if least, most := b.compactionLags(own); least > most {
		return fmt.Errorf("conflict topic config setting min.compaction.lag.ms (%d) > max.compaction.lag.ms (%d)",
			least, most)
	}
	return b.checkTiering(own)
}

// CheckDynamic validates the settings that clients give the broker or the cluster.
func CheckDynamic(values Values) error {
	for _, name := range slices.Sorted(maps.Keys(values)) {
		s := brokerTable.byName[name]
		if s == nil {
			return unknownBrokerSetting(name)
		}
		if !s.dynamic {
			//nolint:staticcheck // Kafka's wording
			return fmt.Errorf("Cannot update these configs dynamically: [%s]", name)
		}
		if _, err := s.parse(values[name]); err != nil {
			return err
		}
	}
	return nil
}

func (b *Broker) checkDefaultLags() error {
	if least, most := b.compactionLags(nil); least > most {
		return fmt.Errorf("log.cleaner.min.compaction.lag.ms (%d) is above log.cleaner.max.compaction.lag.ms (%d)",
			least, most)
	}
	return nil
}

func (b *Broker) compactionLags(own Values) (least, most int64) {
	l := Layers{Broker: b}
	return toInt(l.value("min.compaction.lag.ms", own)), toInt(l.value("max.compaction.lag.ms", own))
}
