package catalog

import (
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/base/memory"
	"skerry/internal/catalog/settings"
	"skerry/internal/catalog/topicname"
	"skerry/protocol"
)

const (
	// maxTopics, maxPartitions and maxSettingsBytes limit all topics together, and follow the memory limit.
	maxTopics     = 20_000
	maxPartitions = 50_000
	// maxValueBytes limits one setting's value, as in Kafka.
	maxValueBytes = 32_767
	// maxSettingsBytes limits the names and values set on all topics together.
	maxSettingsBytes = 8 << 20
)

// usage is what counts against the limits.
type usage struct{ topics, partitions, settingsBytes int }

// usageOf returns what a topic counts against the limits. Internal topics count nothing, as groups must work on a
// broker that is full.
func usageOf(topic *Topic) usage {
	if topic == nil || topic.Internal {
		return usage{}
	}
	return usage{1, len(topic.Partitions), sizeOf(topic.Settings)}
}

func sizeOf(values settings.Values) (bytes int) {
	for name, value := range values {
		bytes += len(name) + len(value)
	}
	return bytes
}

func (u usage) plus(v usage) usage {
	return usage{u.topics + v.topics, u.partitions + v.partitions, u.settingsBytes + v.settingsBytes}
}

func (u usage) minus(v usage) usage {
	return usage{u.topics - v.topics, u.partitions - v.partitions, u.settingsBytes - v.settingsBytes}
}

// reserve counts a topic's growth against the limits, or refuses it.
func (d *Draft) reserve(name string, more usage) error {
	if topicname.IsInternal(name) {
		return nil
	}
	return grow(&d.usage, more, d.catalog.store.Scale())
}

// A Room counts topics against the limits of a broker that has no others, without a store.
type Room struct {
	Scale memory.Scale
	used  usage
}

// Take counts a new topic, or refuses it as a broker would.
func (r *Room) Take(partitions int, own settings.Values) error {
	if err := checkValues(own); err != nil {
		return err
	}
	return grow(&r.used, usage{1, partitions, sizeOf(own)}, r.Scale)
}

func grow(u *usage, more usage, scale memory.Scale) error {
	total := u.plus(more)
	// What is over a limit that has been lowered may stay, and may shrink.
	switch {
	case more.topics > 0 && total.topics > scale.Of(maxTopics):
		return protocol.Errorf(kerr.PolicyViolation, "The broker has reached its limit of %d topics.",
			scale.Of(maxTopics))
	case more.partitions > max(scale.Of(maxPartitions)-u.partitions, 0):
		return protocol.Errorf(kerr.PolicyViolation,
			"The broker has %d partitions, and %d more would pass its limit of %d.",
			u.partitions, more.partitions, scale.Of(maxPartitions))
	case more.settingsBytes > 0 && total.settingsBytes > scale.Of(maxSettingsBytes):
		return protocol.Errorf(kerr.PolicyViolation,
			"The settings of all topics together would pass the limit of %d bytes.", scale.Of(maxSettingsBytes))
	}
	*u = total
	return nil
}

// checkValues refuses the values that a record cannot hold.
func checkValues(values settings.Values) error {
	for name, value := range values {
		if !utf8.ValidString(value) { // JSON would store another value
			return protocol.Errorf(kerr.InvalidConfig, "The value of %.100q is not UTF-8.", name)
		}
		if len(value) > maxValueBytes {
			return protocol.Errorf(kerr.InvalidConfig,
				"The configuration value cannot be added because it exceeds the maximum value size of %d bytes.",
				maxValueBytes)
		}
	}
	return nil
}
