package settings

import (
	"maps"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// LongRetention returns the settings by which the file keeps records that the defaults would delete.
// A retention is given as log.retention.ms, whichever of its synonyms the file has.
func (b *Broker) LongRetention() Values {
	file, defaults, long := Layers{Broker: b}, Layers{Broker: &Broker{}}, Values{}
	millis := file.value("retention.ms", nil)
	if toInt(millis) < 0 || toInt(millis) > toInt(defaults.value("retention.ms", nil)) {
		long["log.retention.ms"] = millis
	}
	if policy := file.value("cleanup.policy", nil); !strings.Contains(policy, "delete") {
		long["log.cleanup.policy"] = policy
	}
	return long
}

// Source says where a topic default, such as log.retention.ms, comes from. Its synonyms count.
func (l Layers) Source(name string) kmsg.ConfigSource {
	return l.origins(brokerTable.byName[name].synonyms)[0].Source
}

// WithTopicDefaults returns b as if its file also had these defaults for topics, which CheckDynamic has passed.
func (b *Broker) WithTopicDefaults(defaults Values) *Broker {
	with := *b
	with.static = maps.Clone(b.static)
	maps.Copy(with.static, defaults)
	return &with
}
