package catalog

import (
	"context"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/catalog/settings"
	"skerry/protocol"
)

const (
	// OffsetsTopic holds the groups and their committed offsets.
	OffsetsTopic = "__consumer_offsets"
	// TransactionsTopic holds the state of each transactional id.
	TransactionsTopic = "__transaction_state"
	// ShareTopic holds the share groups and their delivery state.
	ShareTopic = "__share_group_state"
	// MetadataTopic is the name by which DescribeQuorum knows the catalog's own log. It is not a topic.
	MetadataTopic = "__cluster_metadata"
)

// IsInternal reports whether Kafka keeps a coordinator's state under that name.
func IsInternal(name string) bool {
	return name == OffsetsTopic || name == TransactionsTopic || name == ShareTopic
}

// IsReserved reports whether no topic may be created under that name.
func IsReserved(name string) bool { return name == MetadataTopic }

// EnsureInternal returns a coordinator's topic, and creates it on first use. That waits for other edits, so the
// caller must not hold a lock that the Deleter takes.
func (c *Catalog) EnsureInternal(ctx context.Context, name string) (*Topic, error) {
	if topic := c.Topic(name); topic != nil {
		return topic, nil
	}
	broker := c.Layers().Broker
	own := settings.Values{"cleanup.policy": "compact", "compression.type": "producer", "segment.bytes": strconv.Itoa(broker.OffsetsSegmentBytes)}
	if name == TransactionsTopic {
		own["compression.type"], own["segment.bytes"] = "uncompressed", strconv.Itoa(broker.TransactionSegmentBytes)
		own["min.insync.replicas"], own["unclean.leader.election.enable"] = "1", "false"
	}
	errs := c.Edit(ctx, Commit, 1, func(d *Draft, _ int) error {
		if c.Topic(name) != nil {
			return nil
		}
		_, err := d.Create(name, 1, own)
		return err
	})
	return c.Topic(name), errs[0]
}

// protectInternal refuses partitions or settings for an internal topic with which its coordinator would lose state.
func (c *Catalog) protectInternal(name string, partitions int, own settings.Values) error {
	if !IsInternal(name) {
		return nil
	}
	if partitions != 1 {
		return protocol.Errorf(kerr.InvalidPartitions, "The internal topic %s must have one partition.", name)
	}
	_, hasPolicy := own["cleanup.policy"] // an inherited one could change later
	effect := c.Layers().Resolve(own)
	if !hasPolicy || !effect.Rules.RequireKeys || effect.Log.Delete || effect.Log.Async {
		return protocol.Errorf(kerr.InvalidConfig, "The internal topic %s must have cleanup.policy=compact and skerry.durability=sync.", name)
	}
	return nil
}
