package settings

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// An Entry describes one setting of a topic or a broker.
type Entry struct {
	Name     string
	Value    *string // nil if it has none
	Source   kmsg.ConfigSource
	Type     kmsg.ConfigType
	ReadOnly bool
	Doc      string
	Origins  []Origin // the strongest first
}

func (s *setting) entry(value *string, origins []Origin) Entry {
	e := Entry{
		Name: s.name, Value: value, Source: kmsg.ConfigSourceDefaultConfig, Type: s.kind, Doc: s.doc, Origins: origins,
	}
	if len(origins) > 0 {
		e.Source = origins[0].Source
	}
	if s.inert {
		e.Doc = "Accepted, but has no effect. " + s.doc
	}
	return e
}

// originsFrom lists a broker setting's origins as Kafka does: from the first that bears its own name.
// So a topic's retention.ms counts as a default when only log.retention.hours is set.
func (l Layers) originsFrom(name string) []Origin {
	family := brokerTable.byName[name].synonyms
	if family == nil {
		family = []string{name}
	}
	origins := l.origins(family)
	first := slices.IndexFunc(origins, func(o Origin) bool { return o.Name == name })
	if first < 0 {
		return nil
	}
	return origins[first:]
}

// visible returns the table's settings, without the hidden ones that are not among those set.
func (t table) visible(set Values) []*setting {
	return slices.DeleteFunc(slices.Clone(t.all), func(s *setting) bool {
		_, isSet := set[s.name]
		return s.hidden && !isSet
	})
}

// DescribeTopic describes every setting of a topic, in the order of their names.
func (l Layers) DescribeTopic(own Values) []Entry {
	var entries []Entry
	for _, s := range topicTable.visible(own) {
		value := l.value(s.name, own)
		var origins []Origin
		if _, set := own[s.name]; set {
			origins = append(origins, Origin{s.name, value, kmsg.ConfigSourceDynamicTopicConfig})
		}
		if len(s.synonyms) > 0 {
			origins = append(origins, l.originsFrom(s.synonyms[0])...)
		}
		entries = append(entries, s.entry(&value, origins))
	}
	return entries
}

// DescribeNewTopic is for the answer to CreateTopics, in which Kafka repeats
// values as they were given and names the source that really won.
func (l Layers) DescribeNewTopic(own Values) []Origin {
	var winners []Origin
	for _, s := range topicTable.visible(own) {
		value, source := l.winner(s, own)
		winners = append(winners, Origin{s.name, value, source})
	}
	return winners
}

// DescribeBroker describes every setting of this broker, in the order of their names.
func (l Layers) DescribeBroker() []Entry {
	var entries []Entry
	for _, s := range brokerTable.visible(l.Broker.static) {
		origins := l.originsFrom(s.name)
		e := s.entry(nil, origins)
		if len(origins) > 0 {
			e.Value = &origins[0].Value
		}
		e.ReadOnly = !s.dynamic
		entries = append(entries, e)
	}
	return entries
}

// DescribeCluster describes the settings that clients have given every broker.
func (l Layers) DescribeCluster() []Entry {
	var entries []Entry
	for _, s := range brokerTable.all {
		if given, set := l.Cluster[s.name]; set {
			value, _ := s.canonical(given) // checked on its way in
			entries = append(entries,
				s.entry(&value, []Origin{{s.name, value, kmsg.ConfigSourceDynamicDefaultBrokerConfig}}))
		}
	}
	return entries
}
