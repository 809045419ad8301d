package settings

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/protocol"
)

// maxGroupValueBytes bounds the memory of a group's settings. A longer value gets INVALID_CONFIG.
const maxGroupValueBytes = 2048

// Group is the effective settings of one group.
type Group struct {
	Consumer, Share Timing

	LockDuration  time.Duration
	DeliveryLimit int16
	MaxLocks      int64
	// StartAge is how far back a share group starts: 0 for the latest records, and negative for the earliest.
	StartAge                 time.Duration
	ReadCommitted, Renewable bool

	DeadLetterTopic string // empty for none
	CopyDeadLetters bool

	Backoff, MaxBackoff time.Duration
	Filter              protocol.HeaderFilter
}

// Timing is the pace of a group's membership.
type Timing struct{ SessionTimeout, HeartbeatInterval, AssignmentInterval time.Duration }

// ResolveGroup works out the effect of a group's own settings and those that it inherits.
// As in Kafka, a value is held within the broker's bounds if those have since moved.
func (b *Broker) ResolveGroup(own Values) Group {
	value := func(name string) string { return b.groupValue(groupTable.byName[name], own) }
	number := func(name string) int64 {
		n := toInt(value(name))
		if least, most, has := b.boundsOf(groupTable.byName[name]); has {
			return min(max(n, least), most)
		}
		return n
	}
	duration := func(name string) time.Duration { return time.Duration(number(name)) * time.Millisecond }
	timing := func(kind string) Timing {
		return Timing{
			duration(kind + ".session.timeout.ms"), duration(kind + ".heartbeat.interval.ms"),
			duration(kind + ".assignment.interval.ms"),
		}
	}
	g := Group{
		Consumer:        timing("consumer"),
		Share:           timing("share"),
		LockDuration:    duration("share.record.lock.duration.ms"),
		DeliveryLimit:   int16(number("share.delivery.count.limit")),
		MaxLocks:        number("share.partition.max.record.locks"),
		ReadCommitted:   value("share.isolation.level") == "read_committed",
		Renewable:       value("share.renew.acknowledge.enable") == "true",
		DeadLetterTopic: value(deadLetterPrefix + "topic.name"),
		CopyDeadLetters: value(deadLetterPrefix+"copy.record.enable") == "true",
		Backoff:         duration("skerry.share.backoff.ms"),
		MaxBackoff:      duration("skerry.share.backoff.max.ms"),
	}
	g.Filter, _ = ParseFilter(value("skerry.share.filter")) // checked on its way in
	if reset := value("share.auto.offset.reset"); reset == "earliest" {
		g.StartAge = -1
	} else if age, isAge := strings.CutPrefix(reset, byDuration); isAge {
		g.StartAge, _ = parseISODuration(age)
	}
	return g
}

func (b *Broker) groupValue(s *setting, own Values) string {
	if given, set := own[s.name]; set {
		value, _ := s.canonical(given) // checked on its way in
		return value
	}
	if len(s.synonyms) > 0 {
		return b.static.orDefault(s.synonyms[0])
	}
	return s.preset
}

// boundsOf returns the range that the broker allows a group's setting, if it has one.
func (b *Broker) boundsOf(s *setting) (least, most int64, has bool) {
	if len(s.synonyms) == 0 {
		return 0, 0, false
	}
	return toInt(b.static.orDefault(bound(s.synonyms[0], "min"))),
		toInt(b.static.orDefault(bound(s.synonyms[0], "max"))), true
}

// bound turns group.share.x into group.share.min.x or group.share.max.x.
func bound(name, side string) string {
	return strings.Join(slices.Insert(strings.Split(name, "."), 2, side), ".")
}

// CheckEachOfGroup is CheckEach for a group.
func CheckEachOfGroup(own Values) error {
	for _, name := range slices.Sorted(maps.Keys(own)) {
		s := groupTable.byName[name]
		if s == nil {
			return fmt.Errorf("Unknown group config name: %s", name) //nolint:staticcheck // Kafka's wording
		}
		if len(own[name]) > maxGroupValueBytes {
			return fmt.Errorf("the value of %s is longer than %d bytes", name, maxGroupValueBytes)
		}
		if _, err := s.parse(own[name]); err != nil {
			return err
		}
	}
	return nil
}

// CheckGroup validates a group's own settings, also against each other and the configuration file.
func (b *Broker) CheckGroup(own Values) error {
	if err := CheckEachOfGroup(own); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(own)) {
		s := groupTable.byName[name]
		if least, most, has := b.boundsOf(s); has && between(least, most)(name, b.groupValue(s, own)) != nil {
			//nolint:staticcheck // Kafka's wording
			return fmt.Errorf("%s must be in the range %d to %d inclusive.", name, least, most)
		}
	}
	g := b.ResolveGroup(own)
	for _, timing := range []Timing{g.Consumer, g.Share} {
		if timing.HeartbeatInterval >= timing.SessionTimeout {
			return fmt.Errorf("a heartbeat.interval.ms of %v must be below its session.timeout.ms of %v",
				timing.HeartbeatInterval, timing.SessionTimeout)
		}
	}
	return nil
}

// checkGroupDefaults holds the broker's own defaults to the rules for a group's settings.
func (b *Broker) checkGroupDefaults() error {
	for _, s := range groupTable.all {
		if least, most, has := b.boundsOf(s); has {
			name := s.synonyms[0]
			if value := toInt(b.static.orDefault(name)); value < least || value > most {
				return fmt.Errorf("%s is %d, outside its bounds of %d to %d: change %s or %s too",
					name, value, least, most, bound(name, "min"), bound(name, "max"))
			}
		}
	}
	return b.CheckGroup(nil)
}

// DescribeGroup describes every setting of a group, in the order of their names.
func (l Layers) DescribeGroup(own Values) []Entry {
	var entries []Entry
	for _, s := range groupTable.all {
		value := l.Broker.groupValue(s, own)
		var origins []Origin
		if _, set := own[s.name]; set {
			origins = append(origins, Origin{s.name, value, kmsg.ConfigSourceGroupConfig})
		}
		if len(s.synonyms) > 0 {
			origins = append(origins, l.originsFrom(s.synonyms[0])...)
		} else {
			origins = append(origins, Origin{s.name, s.preset, kmsg.ConfigSourceDefaultConfig})
		}
		entries = append(entries, s.entry(&value, origins))
	}
	return entries
}
