package server

import (
	"context"
	"errors"
	"fmt"
	"net/url"

	"skerry/internal/health"
	"skerry/storage"
	"skerry/tiering"
)

// acceptGaps is the action that gives up the records that the bucket has lost.
func (b *Broker) acceptGaps(ctx context.Context, query url.Values, progress health.Progress) (any, error) {
	if b.tier == nil {
		return nil, errors.New("the configuration has no [tiering] section, so there is no bucket that could have gaps")
	}
	for _, name := range query["topic"] {
		if b.catalog.Topic(name) == nil {
			return nil, fmt.Errorf("there is no topic %q", name)
		}
	}
	accepted, err := b.tier.AcceptGaps(ctx, query["topic"], progress)
	for _, gap := range accepted {
		b.log.Warn("gave up records that the bucket had lost",
			"topic", gap.Topic, "partition", gap.Partition, "first_offset", gap.FirstOffset, "last_offset", gap.LastOffset)
	}
	if err != nil && len(accepted) > 0 {
		err = fmt.Errorf("%w\nthe broker's log lists what was given up before that; run the command again for the rest", err)
	}
	return append([]health.Unproven{}, accepted...), err
}

// partitionsByLog is for the tier, which knows only logs.
func (b *Broker) partitionsByLog() map[storage.LogID]tiering.Partition {
	partitions := map[storage.LogID]tiering.Partition{}
	for _, topic := range b.catalog.Topics() {
		for i, l := range topic.Partitions {
			partitions[l.ID()] = tiering.Partition{Topic: topic.Name, Index: int32(i)}
		}
	}
	return partitions
}
