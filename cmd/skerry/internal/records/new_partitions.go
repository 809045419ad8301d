package records

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"skerry/cmd/skerry/internal/client"
)

// partitionPollInterval is how often a consumer that follows asks whether its topics have more partitions.
const partitionPollInterval = 5 * time.Second

// followNewPartitions starts reading each partition that is added, until ctx ends. It reads from the start, because all
// of a new partition's records are newer than the command.
func (c *consumer) followNewPartitions(ctx context.Context) {
	reading := map[client.TopicPartition]bool{}
	for p := range c.unread {
		reading[p] = true
	}
	for ticks := time.Tick(partitionPollInterval); ; {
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

// adjustStartOffsets sets a member's start in the partitions where its group has no offset. It uses the offsets that
// were found when the command started. Otherwise `latest` would skip the records that arrived while the member joined,
// and the first records of a new partition.
func (c *consumer) adjustStartOffsets(ctx context.Context, starts startOffsets) (startOffsets, error) {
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
