package records

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"skerry/cmd/skerry/internal/client"
)

// growthInterval is how often a consumer that follows asks whether its topics have more partitions.
const growthInterval = 5 * time.Second

// followGrowth starts on each partition that is added, until ctx ends. All its records are newer than the command.
func (c *consumer) followGrowth(ctx context.Context) {
	reading := map[client.TopicPartition]bool{}
	for p := range c.unread {
		reading[p] = true
	}
	for ticks := time.Tick(growthInterval); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		partitions, _ := c.broker.Partitions(ctx, c.Topics) // The fetches report a failure that lasts.
		for _, p := range partitions {
			if !reading[p] {
				reading[p] = true
				start := map[int32]kgo.Offset{p.Partition: client.Earliest.Offset()}
				c.kafka.AddConsumePartitions(map[string]map[int32]kgo.Offset{p.Topic: start})
			}
		}
	}
}

type startOffsets = map[string]map[int32]kgo.Offset

// startWhereFound gives a member its start in the partitions where its group has no offset.
// The position is that of the command's start, or else `latest` would skip what came while it joined,
// and the first records of a partition that was added.
func (c *consumer) startWhereFound(ctx context.Context, starts startOffsets) (startOffsets, error) {
	for topic, partitions := range starts {
		for partition, start := range partitions {
			span, found := c.unread[client.TopicPartition{Topic: topic, Partition: partition}]
			if found && start.EpochOffset().Offset < 0 {
				partitions[partition] = kgo.NewOffset().At(span.Next)
			}
		}
	}
	c.skips.begin(ctx, starts)
	return starts, nil
}
