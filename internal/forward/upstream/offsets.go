package upstream

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/base/retry"
)

// Bounds returns a partition's start and its high watermark.
func (u *Client) Bounds(ctx context.Context, topic string, partition int32) (start, end int64, err error) {
	admin := kadm.NewClient(u.Client)
	if start, err = listOffset(ctx, admin.ListStartOffsets, topic, partition); err == nil {
		end, err = listOffset(ctx, admin.ListEndOffsets, topic, partition)
	}
	return start, end, err
}

type lister func(context.Context, ...string) (kadm.ListedOffsets, error)

func listOffset(ctx context.Context, list lister, topic string, partition int32) (int64, error) {
	for {
		listed, err := list(ctx, topic)
		if err != nil {
			return 0, err
		}
		found, ok := listed.Lookup(topic, partition)
		if ok && !kerr.IsRetriable(found.Err) {
			return found.Offset, found.Err
		}
		if err := retry.Sleep(ctx, metadataRetry); err != nil { // A new topic has no leader at first.
			return 0, err
		}
	}
}

// UnknownEpoch is Kafka's value for a leader epoch that is not known.
const UnknownEpoch = -1

// A Partition is an upstream partition.
type Partition struct {
	Topic string
	Index int32
}

// ReadUncommitted and ReadCommitted are Kafka's isolation levels.
const ReadUncommitted, ReadCommitted = 0, 1

// An End is an upstream partition's next offset and its current leader epoch.
type End struct {
	Offset int64
	Epoch  int32
}

// OffsetsOf returns only the offsets of some ends.
func OffsetsOf(ends map[Partition]End) map[Partition]int64 {
	offsets := map[Partition]int64{}
	for to, end := range ends {
		offsets[to] = end.Offset
	}
	return offsets
}

// ListEnds returns the ends of the partitions that are keys of wanted. It leaves out those that give no answer.
func (u *Client) ListEnds(
	ctx context.Context, timeout time.Duration, wanted map[Partition]int64, isolation int8,
) (map[Partition]End, error) {
	if len(wanted) == 0 {
		return nil, nil
	}
	byTopic := map[string][]kmsg.ListOffsetsRequestTopicPartition{}
	for to := range wanted {
		p := kmsg.NewListOffsetsRequestTopicPartition()
		p.Partition, p.Timestamp = to.Index, -1
		byTopic[to.Topic] = append(byTopic[to.Topic], p)
	}
	request := kmsg.NewPtrListOffsetsRequest()
	request.IsolationLevel = isolation
	for topic, partitions := range byTopic {
		request.Topics = append(request.Topics, kmsg.ListOffsetsRequestTopic{Topic: topic, Partitions: partitions})
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	ends := map[Partition]End{}
	for _, shard := range u.RequestSharded(ctx, request) {
		if shard.Err != nil {
			continue
		}
		for _, t := range shard.Resp.(*kmsg.ListOffsetsResponse).Topics {
			for _, p := range t.Partitions {
				if p.ErrorCode == 0 && p.Offset >= 0 {
					ends[Partition{Topic: t.Topic, Index: p.Partition}] = End{p.Offset, p.LeaderEpoch}
				}
			}
		}
	}
	return ends, ctx.Err()
}
