package settings

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"time"
)

// MaxNewPartitions is the most partitions that one request may create, as in Kafka.
const MaxNewPartitions = 10_000

// forever stands for no limit, yet is safe to add to a time.
const forever = 100 * 365 * 24 * time.Hour

// Broker holds the broker settings of the configuration file.
type Broker struct {
	NodeID int32
	Rack   *string // nil if none

	AutoCreateTopics, DeleteTopics bool
	DefaultPartitions              int32
	DefaultReplicationFactor       int16
	AcceptAnyReplicationFactor     bool

	MaxRequestBytes, FetchMaxBytes int
	MaxConnections                 int // 0: derived from the memory limit
	ConnectionMaxIdle              time.Duration
	SessionLifetime                time.Duration // of a SASL login; 0 for no limit
	FailedLoginDelay               time.Duration
	FetchSessionSlots              int
	MaxPartitionsPerPage           int

	Access Access

	GroupInitialRebalanceDelay                     time.Duration
	GroupMinSessionTimeout, GroupMaxSessionTimeout time.Duration
	GroupMaxSize                                   int
	Consumer                                       ConsumerGroups

	OffsetMetadataMaxBytes, OffsetsSegmentBytes     int
	OffsetsRetention, OffsetsRetentionCheckInterval time.Duration

	TransactionMaxTimeout, TransactionTimeoutCheckInterval  time.Duration
	TransactionalIDExpiration, TransactionalIDCheckInterval time.Duration
	TransactionSegmentBytes                                 int

	ProducerIDExpiration, ProducerIDExpirationCheckInterval time.Duration

	RetentionCheckInterval time.Duration
	CleanerBackoff         time.Duration // may be 0
	cleanerEnabled         bool

	// Tiered means that the broker has a bucket.
	Tiered bool

	static Values // what the configuration file sets, in canonical form
}

func unknownBrokerSetting(name string) error {
	return fmt.Errorf("Skerry has no broker setting %q", name) //nolint:staticcheck // a name
}

// TopicNames returns the names of the topic settings, sorted.
func TopicNames() []string { return slices.Sorted(maps.Keys(topicTable.byName)) }

// BrokerNames returns the names that ParseBroker takes, sorted.
func BrokerNames() []string { return slices.Sorted(maps.Keys(brokerTable.byName)) }

// ParseBroker reads the broker settings of a configuration file. Unlike over
// the wire, times and sizes may carry a unit: "7d", "1GiB".
func ParseBroker(given map[string]string) (*Broker, error) {
	static := make(Values, len(given))
	for _, name := range slices.Sorted(maps.Keys(given)) {
		s := brokerTable.byName[name]
		if s == nil {
			return nil, unknownBrokerSetting(name)
		}
		value, err := WithoutUnit(name, given[name])
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		// "4GiB" is a number, so say what is wrong with it rather than that it is not one.
		if s.kind == integer && toInt(value) > math.MaxInt32 {
			return nil, invalid(name, given[name], "Value must be no more than "+maxInt)
		}
		if static[name], err = s.parse(value); err != nil {
			return nil, err
		}
	}
	if err := unifyIDs(static); err != nil {
		return nil, err
	}
	b := newBroker(static)
	var err error
	if b.Access, err = newAccess(static); err != nil {
		return nil, err
	}
	if err := b.checkTogether(); err != nil {
		return nil, err
	}
	return b, nil
}

// WithIDOf returns b with the node id of a running broker, which clients have been told and cannot change.
func (b *Broker) WithIDOf(running *Broker) *Broker {
	kept := *b
	kept.Tiered = running.Tiered // which also takes a restart
	kept.NodeID, kept.static = running.NodeID, maps.Clone(b.static)
	for _, name := range []string{"node.id", "broker.id"} {
		kept.static[name] = running.static[name]
	}
	return &kept
}

// unifyIDs lets either of node.id and broker.id set both.
func unifyIDs(static Values) error {
	node, hasNode := static["node.id"]
	broker, hasBroker := static["broker.id"]
	switch {
	case !hasBroker || broker == "-1":
		if !hasNode {
			node = defaultNodeID
		}
	case !hasNode:
		node = broker
	case node != broker:
		return fmt.Errorf("node.id is %s but broker.id, its older name, is %s: remove broker.id", node, broker)
	}
	static["node.id"], static["broker.id"] = node, node
	return nil
}

// orDefault returns a broker setting's value, set or not.
func (v Values) orDefault(name string) string {
	if value, set := v[name]; set {
		return value
	}
	return brokerTable.byName[name].preset
}

func newBroker(static Values) *Broker {
	value := static.orDefault
	on := func(name string) bool { return value(name) == "true" }
	number := func(name string) int { return int(toInt(value(name))) }
	duration := func(name string) time.Duration {
		count, unit := time.Duration(toInt(value(name))), timeUnit(name)
		if count < 0 || count > forever/unit {
			return forever
		}
		return count * unit //nolint:durationcheck // count has no unit yet
	}
	b := &Broker{
		NodeID:                            int32(number("node.id")),
		AutoCreateTopics:                  on("auto.create.topics.enable"),
		DeleteTopics:                      on("delete.topic.enable"),
		DefaultPartitions:                 int32(number("num.partitions")),
		DefaultReplicationFactor:          int16(number("default.replication.factor")),
		AcceptAnyReplicationFactor:        on(AnyReplicationFactor),
		MaxRequestBytes:                   number("socket.request.max.bytes"),
		FetchMaxBytes:                     number("fetch.max.bytes"),
		MaxConnections:                    int(toInt(static["max.connections"])),
		ConnectionMaxIdle:                 duration("connections.max.idle.ms"),
		SessionLifetime:                   duration("connections.max.reauth.ms"),
		FailedLoginDelay:                  duration("connection.failed.authentication.delay.ms"),
		FetchSessionSlots:                 number("max.incremental.fetch.session.cache.slots"),
		MaxPartitionsPerPage:              number("max.request.partition.size.limit"),
		GroupInitialRebalanceDelay:        duration("group.initial.rebalance.delay.ms"),
		GroupMinSessionTimeout:            duration("group.min.session.timeout.ms"),
		GroupMaxSessionTimeout:            duration("group.max.session.timeout.ms"),
		GroupMaxSize:                      number("group.max.size"),
		OffsetMetadataMaxBytes:            number("offset.metadata.max.bytes"),
		OffsetsSegmentBytes:               number("offsets.topic.segment.bytes"),
		OffsetsRetention:                  duration("offsets.retention.minutes"),
		OffsetsRetentionCheckInterval:     duration("offsets.retention.check.interval.ms"),
		TransactionMaxTimeout:             duration("transaction.max.timeout.ms"),
		TransactionTimeoutCheckInterval:   duration("transaction.abort.timed.out.transaction.cleanup.interval.ms"),
		TransactionalIDExpiration:         duration("transactional.id.expiration.ms"),
		TransactionalIDCheckInterval:      duration("transaction.remove.expired.transaction.cleanup.interval.ms"),
		TransactionSegmentBytes:           number("transaction.state.log.segment.bytes"),
		ProducerIDExpiration:              duration("producer.id.expiration.ms"),
		ProducerIDExpirationCheckInterval: duration("producer.id.expiration.check.interval.ms"),
		RetentionCheckInterval:            duration("log.retention.check.interval.ms"),
		CleanerBackoff:                    duration("log.cleaner.backoff.ms"),
		cleanerEnabled:                    on("log.cleaner.enable"),
		Consumer:                          newConsumerGroups(value),
		static:                            static,
	}
	if rack, set := static["broker.rack"]; set {
		b.Rack = &rack
	}
	return b
}

// checkTogether refuses settings that are each valid but contradict one another.
func (b *Broker) checkTogether() error {
	if b.GroupMinSessionTimeout > b.GroupMaxSessionTimeout {
		return fmt.Errorf("group.min.session.timeout.ms (%v) is above group.max.session.timeout.ms (%v), so no "+
			"member could join",
			b.GroupMinSessionTimeout, b.GroupMaxSessionTimeout)
	}
	if b.DefaultReplicationFactor > 1 && !b.AcceptAnyReplicationFactor {
		return fmt.Errorf("default.replication.factor is %d, but there is one broker: set it to 1, or set %s to true",
			b.DefaultReplicationFactor, AnyReplicationFactor)
	}
	if err := b.checkGroupDefaults(); err != nil {
		return err
	}
	return b.checkDefaultLags()
}
