// Package rawfetch reads one partition with a single Fetch request. A kgo consumer does not tell
// how far past aborted and compacted records it has read, so it cannot tell an end from a slow broker.
package rawfetch

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// decompressor is shared, so that fetches reuse its buffers.
var decompressor = kgo.DefaultDecompressor()

// A Request asks for at least one batch, whatever MaxBytes is.
type Request struct {
	Topic     kadm.TopicDetail
	Partition int32
	Offset    int64
	MaxBytes  int32
	// MaxWait is how long the broker may wait to have anything.
	MaxWait time.Duration
}

// Committed fetches with read_committed. It returns the records, and the offset after the last batch of the response.
func Committed(ctx context.Context, client *kgo.Client, r Request) (records []*kgo.Record, next int64, err error) {
	return fetch(ctx, client, r, readCommitted)
}

// Uncommitted is like Committed, but also returns open and aborted transactions, and the markers.
func Uncommitted(ctx context.Context, client *kgo.Client, r Request) (records []*kgo.Record, next int64, err error) {
	return fetch(ctx, client, r, readUncommitted)
}

const readUncommitted, readCommitted = 0, 1

func fetch(ctx context.Context, client *kgo.Client, r Request, isolation int8) ([]*kgo.Record, int64, error) {
	partition := kmsg.NewFetchRequestTopicPartition()
	partition.Partition, partition.FetchOffset, partition.PartitionMaxBytes = r.Partition, r.Offset, r.MaxBytes
	request := kmsg.NewPtrFetchRequest()
	request.MaxWaitMillis, request.MinBytes, request.IsolationLevel = int32(r.MaxWait.Milliseconds()), 1, isolation
	request.Topics = []kmsg.FetchRequestTopic{
		{Topic: r.Topic.Topic, TopicID: r.Topic.ID, Partitions: []kmsg.FetchRequestTopicPartition{partition}},
	}
	response, err := request.RequestWith(ctx, client.Broker(int(r.Topic.Partitions[r.Partition].Leader)))
	if err != nil {
		return nil, 0, err
	}
	if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
		return nil, 0, fmt.Errorf("the broker left partition %d out of its answer (error code %d)",
			r.Partition, response.ErrorCode)
	}
	options := kgo.ProcessFetchPartitionOpts{
		Topic: r.Topic.Topic, Partition: r.Partition, Offset: r.Offset, IsolationLevel: kgo.ReadCommitted(),
	}
	if isolation == readUncommitted {
		options.IsolationLevel, options.KeepControlRecords = kgo.ReadUncommitted(), true
	}
	fetched, next := kgo.ProcessFetchPartition(options, &response.Topics[0].Partitions[0], decompressor, nil)
	return fetched.Records, next, fetched.Err
}
