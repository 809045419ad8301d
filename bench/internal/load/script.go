// Package load puts work on a broker over the Kafka protocol, and checks the responses. It does not know which broker
// it talks to.
//
// A [Generator] saturates a broker with Produce requests, and a [Stream] sends at a fixed rate to measure latency.
// Other types drive groups, share groups and transactions. A [Receipt] records what the broker acknowledged, so that
// ReadBack can check that all of it is there.
package load

import (
	"crypto/rand"
	"encoding/binary"
	"hash/crc32"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// The versions that current Java and franz-go clients send.
const (
	produceVersion = 13
	fetchVersion   = 17
)

// Positions in a record batch.
const (
	batchLengthAt   = 8
	batchLengthEnd  = 12
	batchChecksumAt = 17
	batchCheckedAt  = 21
	batchFlagsAt    = 22
	batchProducerAt = 43
	batchEpochAt    = 51
	batchSequenceAt = 53
	batchCountAt    = 57
	batchHeaderSize = 61
)

const (
	zstdCodec         = 4
	transactionalFlag = 0x10
	controlFlag       = 0x20
	// commitMarker is the key of a control record that commits.
	commitMarker = 1
)

// minScriptFrames keeps correlation ids distinct within a window.
const minScriptFrames = 16

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	formatter  = kmsg.NewRequestFormatter(kmsg.FormatterClientID("bench"))
)

// Shape describes a saturating load.
type Shape struct {
	Connections       int
	InFlight          int // requests on each connection
	Partitions        int // a multiple of BatchesPerRequest
	BatchesPerRequest int // each for another partition
	RecordsPerBatch   int
	ValueBytes        int
}

// script is a cycle of Produce requests of equal size that covers every
// partition. A request's correlation id is its place in the cycle.
type script struct {
	Shape
	topic      Topic
	frames     int
	frameBytes int
	batchBytes int
	checksums  []uint32 // of every batch, in order
	// wire holds the cycle and then its first window again, so that any window of requests is one slice, and one write.
	wire []byte
}

func newScript(topic Topic, shape Shape) *script {
	sweep := shape.Partitions / shape.BatchesPerRequest
	s := &script{Shape: shape, topic: topic, frames: (minScriptFrames + sweep - 1) / sweep * sweep}
	for frame := range s.frames {
		s.wire = append(s.wire, formatter.AppendRequest(nil, s.newRequest(frame), int32(frame))...)
	}
	s.frameBytes = len(s.wire) / s.frames
	s.wire = append(s.wire, s.wire[:shape.InFlight*s.frameBytes]...)
	return s
}

func (s *script) newRequest(frame int) *kmsg.ProduceRequest {
	topic := kmsg.ProduceRequestTopic{TopicID: s.topic.ID}
	for i := range s.BatchesPerRequest {
		batch := newBatch(s.RecordsPerBatch, s.ValueBytes)
		s.batchBytes = len(batch)
		s.checksums = append(s.checksums, binary.BigEndian.Uint32(batch[batchChecksumAt:]))
		topic.Partitions = append(topic.Partitions, kmsg.ProduceRequestTopicPartition{
			Partition: int32(s.firstPartition(frame) + i),
			Records:   batch,
		})
	}
	return &kmsg.ProduceRequest{
		Version: produceVersion, Acks: -1, TimeoutMillis: int32(stallTimeout.Milliseconds()),
		Topics: []kmsg.ProduceRequestTopic{topic},
	}
}

// firstPartition is the lowest of the consecutive partitions that a frame writes to.
func (s *Shape) firstPartition(frame int) int {
	return frame * s.BatchesPerRequest % s.Partitions
}

// newBatch makes an uncompressed batch of random values. It has no producer id,
// so it can be sent again and again unchanged.
func newBatch(records, valueBytes int) []byte {
	return encodeBatch(records, nil, func(int) kmsg.Record { return kmsg.Record{Value: randomBytes(valueBytes)} })
}

// encodeBatch compresses the records if it is given an encoder.
func encodeBatch(records int, compressor *zstd.Encoder, makeRecord func(i int) kmsg.Record) []byte {
	now := time.Now().UnixMilli()
	batch := kmsg.RecordBatch{
		PartitionLeaderEpoch: -1, Magic: 2, FirstTimestamp: now, MaxTimestamp: now,
		ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1,
		LastOffsetDelta: int32(records - 1), NumRecords: int32(records),
	}
	var scratch []byte
	for i := range records {
		record := makeRecord(i)
		record.OffsetDelta = int32(i)
		scratch = record.AppendTo(scratch[:0])
		record.Length = int32(len(scratch) - 1) // a length of zero takes one byte
		batch.Records = record.AppendTo(batch.Records)
	}
	if compressor != nil {
		batch.Attributes, batch.Records = zstdCodec, compressor.EncodeAll(batch.Records, nil)
	}
	b := batch.AppendTo(nil)
	binary.BigEndian.PutUint32(b[batchLengthAt:], uint32(len(b)-batchLengthEnd))
	setChecksum(b)
	return b
}

func setChecksum(batch []byte) {
	binary.BigEndian.PutUint32(batch[batchChecksumAt:], crc32.Checksum(batch[batchCheckedAt:], castagnoli))
}

func randomBytes(n int) []byte {
	b := make([]byte, n)
	rand.Read(b)
	return b
}
