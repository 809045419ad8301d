package swarm

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/protocol"
)

// A Kind is one behaviour of a client.
type Kind struct {
	Name string
	// Closed and Answered mean that the broker should close, or answer, some of this kind's connections without a long
	// wait.
	Closed, Answered bool
	script           func() script
}

// A script drives one connection until it fails. All connections of a kind share its frames.
type script func(ctx context.Context, c client) error

// Ordinary is a client that behaves.
var Ordinary = Kind{Name: "ordinary", Answered: true, script: func() script {
	return asking(100*time.Millisecond, produce(batchOf(1000)), produce(batchOf(16_000)), fetch(1, 64<<10), metadata(1))
}}

// Hostile are the kinds that send large, slow and malformed requests, or do not read.
var Hostile = []Kind{
	{Name: "large batches", Answered: true, script: func() script {
		return asking(5*time.Second, produce(batchOf(1_000_000)))
	}},
	{Name: "huge requests", script: func() script {
		return asking(5*time.Second, produce(slices.Repeat([][]byte{damaged(batchOf(11 << 20))}, 3)...))
	}},
	{Name: "compression bombs", Answered: true, script: func() script {
		return asking(5*time.Second, produce(compressionBomb(protocol.Zstd)), produce(compressionBomb(protocol.LZ4)),
			produce(compressionBomb(protocol.Gzip)))
	}},
	{Name: "wide requests", script: func() script { return asking(5*time.Second, metadata(20_000), fetch(20_000, 1)) }},
	{Name: "stalled early", script: func() script { return stalling(produce(batchOf(1_000_000))[:100_000], 0) }},
	{Name: "stalled late", script: func() script {
		frame := produce(batchOf(1_000_000))
		return stalling(frame[:len(frame)-1], 0)
	}},
	{Name: "trickling", script: func() script {
		return stalling(produce(batchOf(4 << 20))[:1_200_000], 500*time.Millisecond)
	}},
	{Name: "trickling wide requests", script: func() script {
		frame := produce(append(make([][]byte, 20_000), batchOf(2<<20))...)
		return stalling(frame[:len(frame)-2<<20], 500*time.Millisecond)
	}},
	{Name: "consumers that never read", script: func() script { return neverReading(fetch(1, 50<<20)) }},
	{Name: "unread large responses", script: func() script { return neverReading(metadata(2_000)) }},
	{Name: "producers that never read", script: func() script { return neverReading(produce(make([][]byte, 50)...)) }},
	{Name: "oversized", Closed: true, script: func() script { return stalling(withSize(metadata(1), 1<<30), 0) }},
	{Name: "malformed", Closed: true, script: func() script { return stalling(junk(50_000), 0) }},
	{Name: "large and malformed", script: func() script { return stalling(junk(3<<20), 0) }},
	{Name: "costly to decode", script: func() script {
		return stalling(frameOf(5,
			&kmsg.CreateTopicsRequest{Topics: make([]kmsg.CreateTopicsRequestTopic, 100_000), TimeoutMillis: 1}), 0)
	}},
}

func asking(every time.Duration, frames ...[]byte) script {
	return func(ctx context.Context, c client) (err error) {
		for i := 0; err == nil; i++ {
			if err = c.ask(frames[i%len(frames)]); err == nil {
				pause(ctx, every)
			}
		}
		return err
	}
}

// stalling sends the start of a frame, and then a byte at a time or, with no interval, nothing.
func stalling(start []byte, interval time.Duration) script {
	return func(ctx context.Context, c client) error {
		err := c.send(start)
		if err == nil && interval == 0 {
			return c.awaitEnd()
		}
		for err == nil {
			pause(ctx, interval)
			err = c.send([]byte{0})
		}
		return err
	}
}

// neverReading sends until the broker stops reading, and never reads.
func neverReading(frame []byte) script {
	frames := bytes.Repeat(frame, 1+(16<<10)/len(frame))
	return func(_ context.Context, c client) (err error) {
		for err == nil {
			err = c.send(frames)
		}
		return err
	}
}

// junk sends a valid header and then nonsense.
func junk(size int) []byte {
	frame := slices.Concat(metadata(1)[:15], bytes.Repeat([]byte{0xfe}, size))
	return withSize(frame, len(frame)-4)
}

func withSize(frame []byte, size int) []byte {
	binary.BigEndian.PutUint32(frame, uint32(size))
	return frame
}

func batchOf(valueBytes int) []byte {
	now := time.Now().UnixMilli()
	return protocol.NewBatch(now, protocol.Record{Timestamp: now, Value: make([]byte, valueBytes)})
}

// damaged corrupts a batch, so that the broker has to read all of it but writes nothing to the disk.
func damaged(batch []byte) []byte {
	batch[len(batch)-2]++
	return batch
}

func compressionBomb(codec protocol.Codec) []byte {
	rules := protocol.Rules{Recompress: true, Codec: codec, LogAppendTime: true}
	batch, err := rules.Admit(batchOf(10<<20), protocol.MaxProduceVersion, time.Now().UnixMilli())
	if err != nil {
		panic(err) // the batch is our own
	}
	return batch
}

func produce(batches ...[]byte) []byte {
	topic := kmsg.ProduceRequestTopic{Topic: swarmTopic}
	for _, batch := range batches {
		topic.Partitions = append(topic.Partitions, kmsg.ProduceRequestTopicPartition{Records: batch})
	}
	return frameOf(9, &kmsg.ProduceRequest{Acks: -1, TimeoutMillis: 60_000, Topics: []kmsg.ProduceRequestTopic{topic}})
}

func fetch(partitions int, maxBytes int32) []byte {
	topic := kmsg.FetchRequestTopic{Topic: swarmTopic}
	for i := range int32(partitions) {
		partition := kmsg.NewFetchRequestTopicPartition()
		partition.Partition, partition.PartitionMaxBytes = i, maxBytes
		topic.Partitions = append(topic.Partitions, partition)
	}
	request := kmsg.NewPtrFetchRequest()
	request.SessionEpoch, request.Topics = 0, []kmsg.FetchRequestTopic{topic}
	return frameOf(11, request)
}

func metadata(topics int) []byte {
	request := kmsg.NewPtrMetadataRequest()
	for i := range topics {
		request.Topics = append(request.Topics,
			kmsg.MetadataRequestTopic{Topic: new(fmt.Sprint(strings.Repeat("t", 10), i))})
	}
	return frameOf(9, request)
}
