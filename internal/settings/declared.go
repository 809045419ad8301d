package settings

import (
	"maps"
	"slices"
)

// TopicNames returns the names of the topic settings, sorted.
func TopicNames() []string { return slices.Sorted(maps.Keys(topicTable.byName)) }

// ParseTopicSetting reads a topic's setting from a configuration file, where times and sizes may carry a unit.
func ParseTopicSetting(name, text string) (string, error) {
	value, err := withoutUnit(name, text)
	if err != nil {
		return "", err
	}
	return value, CheckEach(Values{name: value})
}
