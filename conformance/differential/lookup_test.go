//go:build conformance

package differential

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// The timestamps that stand for a place in the log.
const (
	latest       = -1
	earliest     = -2
	maxTimestamp = -3
)

func listOffsets(partitions ...partition) *kmsg.ListOffsetsRequest {
	request := &kmsg.ListOffsetsRequest{ReplicaID: -1, TimeoutMillis: timeoutMillis}
	byTopic(partitions, func(t topic, run []partition) {
		request.Topics = append(request.Topics, kmsg.ListOffsetsRequestTopic{
			Topic: t.name,
			Partitions: each(run, func(p partition) kmsg.ListOffsetsRequestTopicPartition {
				return kmsg.ListOffsetsRequestTopicPartition{
					Partition: p.index, Timestamp: p.at, CurrentLeaderEpoch: -1, MaxNumOffsets: 1,
				}
			}),
		})
	})
	return request
}

func (c *client) endOffset(p partition) int64 {
	return c.quietly(listOffsets(p.topic.at(p.index,
		latest))).(*kmsg.ListOffsetsResponse).Topics[0].Partitions[0].Offset
}

func endOfEpoch(partitions ...partition) *kmsg.OffsetForLeaderEpochRequest {
	request := &kmsg.OffsetForLeaderEpochRequest{ReplicaID: -1}
	byTopic(partitions, func(t topic, run []partition) {
		request.Topics = append(request.Topics, kmsg.OffsetForLeaderEpochRequestTopic{
			Topic: t.name,
			Partitions: each(run, func(p partition) kmsg.OffsetForLeaderEpochRequestTopicPartition {
				return kmsg.OffsetForLeaderEpochRequestTopicPartition{
					Partition: p.index, LeaderEpoch: int32(p.at), CurrentLeaderEpoch: -1,
				}
			}),
		})
	})
	return request
}

func TestListOffsetsSpecialTimestamps(t *testing.T) {
	compare(t, apis(kmsg.ListOffsets), func(c *client) {
		t := c.topic("t", 3)
		for _, p := range []partition{t.p(1), t.p(2)} {
			c.fill(p, values("a", "b"), newBatch(record(1, "c"), record(9, "d"), record(9, "e")).compressed(zstdCodec),
				values("f"))
		}
		c.ask("delete", deleteRecords(t.at(2, 1)))
		for timestamp := int64(-1); timestamp >= -7; timestamp-- {
			request := listOffsets(t.at(0, timestamp), t.at(1, timestamp), t.at(2, timestamp))
			c.ask(fmt.Sprint("timestamp ", timestamp), request)
			request.IsolationLevel = 1
			c.ask(fmt.Sprint("read committed, timestamp ", timestamp), request)
		}
		c.ask("unknown", listOffsets(t.at(3, latest), t.at(-1, latest), c.missingTopic().at(0, earliest)))
		c.ask("a partition twice", listOffsets(t.at(0, latest), t.at(1, latest), t.at(0, earliest)))
		c.ask("nothing", listOffsets())
	})
}

func TestTimeLookupFindsTheExactRecord(t *testing.T) {
	compare(t, apis(kmsg.ListOffsets), func(c *client) {
		t := c.topic("t", 2)
		c.fill(t.p(0),
			newBatch(record(10, "a"), record(30, "b"), record(20, "c")),
			newBatch(record(5, "d")),
			newBatch(record(25, "e"), record(50, "f"), record(50, "g"), record(40, "h")).compressed(snappyCodec))
		for _, start := range []int64{0, 2, 8} {
			c.ask("delete", deleteRecords(t.at(0, start)))
			for _, timestamp := range []int64{0, then + 10, then + 11, then + 30, then + 31, then + 50, then + 51} {
				c.ask(fmt.Sprintf("from offset %d, time %d", start, max(timestamp-then, 0)),
					listOffsets(t.at(0, timestamp), t.at(1, timestamp)))
			}
		}
	})
}

func TestCurrentEpochEndsAtTheEndOfTheLog(t *testing.T) {
	compare(t, apis(kmsg.OffsetForLeaderEpoch), func(c *client) {
		t := c.topic("t", 3)
		c.fill(t.p(1), values("a", "b"))
		c.fill(t.p(2), values("a", "b"))
		c.ask("delete", deleteRecords(t.at(2, -1)))
		for _, epoch := range []int64{-1, 0, 1} {
			c.ask(fmt.Sprint("epoch ", epoch), endOfEpoch(t.at(0, epoch), t.at(1, epoch), t.at(2, epoch)))
		}
		c.ask("unknown", endOfEpoch(t.p(3), c.missingTopic().p(0)))
	})
}

func TestDeleteRecords(t *testing.T) {
	compare(t, apis(kmsg.DeleteRecords), func(c *client) {
		t := c.topic("t", 2)
		c.fill(t.p(0), values("a", "b", "c"), values("d"))
		for _, offset := range []int64{0, 2, 1, 5, -2, -1, 4} {
			c.ask(fmt.Sprint("up to ", offset), deleteRecords(t.at(0, offset), t.at(1, offset)))
			c.ask("start", listOffsets(t.at(0, earliest)))
		}
		c.ask("unknown", deleteRecords(t.p(2), c.missingTopic().p(0)))
		c.ask("internal", deleteRecords(c.offsetsTopic().p(0)))
		for _, policy := range []string{"compact", "compact,delete", ""} {
			p := c.topic(fmt.Sprint("policy", len(policy)), 1, "cleanup.policy="+policy).at(0, 1)
			c.fill(p, values("a"))
			c.ask("cleanup.policy="+policy, deleteRecords(p))
		}
	})
}
