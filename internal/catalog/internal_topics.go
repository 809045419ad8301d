package catalog

import (
	"context"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/catalog/settings"
	"skerry/internal/catalog/topicname"
	"skerry/protocol"
)

// EnsureInternal returns a coordinator's topic, and creates it on first use. That waits for other edits, so the
// caller must not hold a lock that the Deleter takes.
func (c *Catalog) EnsureInternal(ctx context.Context, name string) (*Topic, error) {
	if topic := c.Topic(name); topic != nil {
		return topic, nil
	}
	broker := c.Layers().Broker
	own := settings.Values{
		"cleanup.policy": "compact", "compression.type": "producer",
		"segment.bytes": strconv.Itoa(broker.OffsetsSegmentBytes),
	}
	if name == topicname.Transactions {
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
	if !topicname.IsInternal(name) {
		return nil
	}
	if partitions != 1 {
		return protocol.Errorf(kerr.InvalidPartitions, "The internal topic %s must have one partition.", name)
	}
	_, hasPolicy := own["cleanup.policy"] // an inherited one could change later
	effect := c.Layers().Resolve(own)
	if !hasPolicy || !effect.Rules.RequireKeys || effect.Log.Delete || effect.Log.Async {
		return protocol.Errorf(kerr.InvalidConfig,
			"The internal topic %s must have cleanup.policy=compact and skerry.durability=sync.", name)
	}
	return nil
}
