package main

import (
	"context"
	"fmt"
	"strings"

	"skerry/cmd/skerry/internal/client"
	"skerry/cmd/skerry/internal/display"
	"skerry/internal/health"
)

// resetDiscards says what the moves take from a share group, or returns "" for nothing.
func resetDiscards(ctx context.Context, c *client.Client, group string, moves []client.Move) string {
	begun := map[client.TopicPartition]bool{}
	for _, m := range moves {
		if m.From != nil {
			begun[m.TopicPartition] = true
		}
	}
	if len(begun) == 0 {
		return ""
	}
	return discards(ctx, c, "reset", group, func(p client.TopicPartition) bool { return begun[p] })
}

// deleteDiscards says what goes with a share group, or returns "" for nothing.
func deleteDiscards(ctx context.Context, c *client.Client, group string) string {
	return discards(ctx, c, "deletion", group, func(client.TopicPartition) bool { return true })
}

// discards does not fail without the admin port, since the change itself needs only Kafka's.
func discards(
	ctx context.Context, c *client.Client, change, group string, affected func(client.TopicPartition) bool,
) string {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout/2) // The rest of the time is for the change.
	defer cancel()
	queue, err := c.Queue(ctx, group)
	if err != nil {
		return fmt.Sprintf("Warning: the %s discards any delayed records and unwritten dead letters of share "+
			"group %q. "+
			"The broker logs how many. They cannot be counted from here: %v", change, group, c.Explain(err))
	}
	var sum health.QueueCounts
	for _, p := range queue.Partitions {
		if affected(client.TopicPartition{Topic: p.Topic, Partition: p.Partition}) {
			sum.Add(p.QueueCounts)
		}
	}
	var lost []string
	if sum.Delayed > 0 {
		lost = append(lost, display.Count(sum.Delayed, "delayed record"))
	}
	if sum.DeadWaiting > 0 {
		lost = append(lost, display.Count(sum.DeadWaiting, "unwritten dead letter"))
	}
	if len(lost) == 0 {
		return ""
	}
	return fmt.Sprintf("Warning: the %s discards %s of share group %q. "+
		"A record comes again only if the topic still has it, and the group starts at or before it.",
		change, strings.Join(lost, " and "), group)
}
