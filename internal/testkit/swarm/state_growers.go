package swarm

import (
	"context"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// StateGrowers are the kinds that make the broker's state grow until it refuses.
var StateGrowers = []Kind{
	growState("partitions", 120, func(name string, n int) []byte {
		if n%2 == 1 {
			return frameOf(9, kmsg.NewPtrMetadataRequest()) // of all of them
		}
		return frameOf(5, &kmsg.CreateTopicsRequest{
			TimeoutMillis: 60_000,
			Topics:        []kmsg.CreateTopicsRequestTopic{{Topic: name, NumPartitions: 1000, ReplicationFactor: 1}},
		})
	}),
	growState("topics", 60, func(name string, _ int) []byte {
		request := &kmsg.CreateTopicsRequest{TimeoutMillis: 60_000}
		for i := range 1000 {
			request.Topics = append(request.Topics,
				kmsg.CreateTopicsRequestTopic{Topic: fmt.Sprint(name, "-", i), NumPartitions: 1, ReplicationFactor: 1})
		}
		return frameOf(5, request)
	}),
	growState("offsets", 25_000, func(name string, _ int) []byte {
		partition := kmsg.OffsetCommitRequestTopicPartition{Metadata: new(string(make([]byte, 600)))}
		return frameOf(7, &kmsg.OffsetCommitRequest{Group: name, Generation: -1,
			Topics: []kmsg.OffsetCommitRequestTopic{
				{Topic: swarmTopic, Partitions: []kmsg.OffsetCommitRequestTopicPartition{partition}},
			}})
	}),
	growState("members", 25_000, func(name string, _ int) []byte {
		return frameOf(1, &kmsg.ConsumerGroupHeartbeatRequest{
			Group: name, MemberID: name, RebalanceTimeoutMillis: 60_000,
			SubscribedTopicNames: []string{swarmTopic}, Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{},
		})
	}),
	growState("share members", 25_000, func(name string, n int) []byte {
		return frameOf(1, &kmsg.ShareGroupHeartbeatRequest{
			GroupID: fmt.Sprint("queue-", n%2500), MemberID: name, SubscribedTopicNames: []string{swarmTopic},
		})
	}),
	growState("transactional ids", 35_000, func(name string, _ int) []byte {
		return frameOf(1, &kmsg.InitProducerIDRequest{TransactionalID: &name, TransactionTimeoutMillis: 60_000})
	}),
	growState("producer ids", 120, func(_ string, n int) []byte {
		batches := make([][]byte, 1000)
		for i := range batches {
			batches[i] = fromProducer(batchOf(1), n*len(batches)+i)
		}
		return produce(batches...)
	}),
}

// growState sends enough requests, over all its connections, to pass the default limit, and then repeats them slowly.
func growState(name string, enough int, frame func(name string, n int) []byte) Kind {
	return Kind{Name: name, Answered: true, script: func() script {
		var sent atomic.Int64
		return func(ctx context.Context, c client) (err error) {
			for err == nil {
				n := int(sent.Add(1))
				if n > enough {
					pause(ctx, time.Duration(n%enough)*10*time.Second/time.Duration(enough))
				}
				if err = ctx.Err(); err == nil {
					err = c.ask(frame(fmt.Sprint("grow-", n), n))
				}
			}
			return err
		}
	}}
}

// fromProducer makes a batch the first of an idempotent producer.
func fromProducer(batch []byte, id int) []byte {
	const checksumAt, checkedAt, producerAt, countAt = 17, 21, 43, 57
	clear(batch[producerAt:countAt])
	binary.BigEndian.PutUint64(batch[producerAt:], uint64(id))
	binary.BigEndian.PutUint32(batch[checksumAt:], crc32.Checksum(batch[checkedAt:], crc32.MakeTable(crc32.Castagnoli)))
	return batch
}
