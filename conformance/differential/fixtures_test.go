//go:build conformance

package differential

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const timeoutMillis = 100_000

// then is the time of most records: too early to be taken for the broker's clock, and too late for retention.
var then = time.Now().Add(-time.Hour).UnixMilli()

type topic struct {
	name string
	id   [16]byte
}

// partition is a topic's partition, with whatever offset or timestamp a request needs for it.
type partition struct {
	topic
	index int32
	at    int64
}

func (t topic) p(index int32) partition            { return partition{topic: t, index: index} }
func (t topic) at(index int32, at int64) partition { return partition{t, index, at} }

// byTopic calls add for each run of partitions of one topic.
func byTopic(partitions []partition, add func(topic, []partition)) {
	for len(partitions) > 0 {
		n := 1
		for n < len(partitions) && partitions[n].topic == partitions[0].topic {
			n++
		}
		add(partitions[0].topic, partitions[:n])
		partitions = partitions[n:]
	}
}

func each[A, B any](from []A, convert func(A) B) []B {
	to := make([]B, len(from))
	for i, a := range from {
		to[i] = convert(a)
	}
	return to
}

func indexes(partitions []partition) []int32 {
	return each(partitions, func(p partition) int32 { return p.index })
}

// setting splits "name=value". A bare name has a null value.
func setting(text string) (name string, value *string) {
	if name, value, ok := strings.Cut(text, "="); ok {
		return name, &value
	}
	return text, nil
}

func newTopic(name string, partitions int32, settings ...string) kmsg.CreateTopicsRequestTopic {
	return kmsg.CreateTopicsRequestTopic{
		Topic: name, NumPartitions: partitions, ReplicationFactor: 1,
		Configs: each(settings, func(text string) (config kmsg.CreateTopicsRequestTopicConfig) {
			config.Name, config.Value = setting(text)
			return config
		}),
	}
}

func createTopics(topics ...kmsg.CreateTopicsRequestTopic) *kmsg.CreateTopicsRequest {
	return &kmsg.CreateTopicsRequest{Topics: topics, TimeoutMillis: timeoutMillis}
}

func deleteTopics(names ...string) *kmsg.DeleteTopicsRequest {
	return &kmsg.DeleteTopicsRequest{
		TimeoutMillis: timeoutMillis, TopicNames: names,
		Topics: each(names, func(name string) kmsg.DeleteTopicsRequestTopic {
			return kmsg.DeleteTopicsRequestTopic{Topic: &name}
		}),
	}
}

// topic creates a topic that a scenario needs.
func (c *client) topic(short string, partitions int32, settings ...string) topic {
	response := c.quietly(createTopics(newTopic(c.name(short), partitions, settings...))).(*kmsg.CreateTopicsResponse)
	c.must(kerr.ErrorForCode(response.Topics[0].ErrorCode))
	if c.broker.lags {
		c.settle()
	}
	return c.lookUp(short)
}

// lookUp returns a topic with its present id, or with an unknown one if it does not exist.
func (c *client) lookUp(short string) topic {
	defer c.use(kmsg.Metadata, c.version(kmsg.Metadata))
	c.use(kmsg.Metadata, 12)
	t := topic{name: c.name(short)}
	t.id = c.quietly(metadata(t.name)).(*kmsg.MetadataResponse).Topics[0].TopicID
	if t.id == [16]byte{} {
		copy(t.id[:], "unknown "+short)
	}
	c.alias("topic", t.id, fmt.Sprintf("id %d of %s", len(c.aliases), short))
	return t
}

func (c *client) missingTopic() topic { return c.lookUp("missing") }

func metadata(names ...string) *kmsg.MetadataRequest {
	return &kmsg.MetadataRequest{
		Topics: each(names, func(name string) kmsg.MetadataRequestTopic {
			return kmsg.MetadataRequestTopic{Topic: &name}
		}),
	}
}

// record returns a keyed record that is millis later than then.
func record(millis int64, value string) kmsg.Record {
	return kmsg.Record{TimestampDelta64: millis, Key: []byte("key"), Value: []byte(value)}
}

// batch is a record batch that a scenario may still spoil.
type batch struct{ kmsg.RecordBatch }

func newBatch(records ...kmsg.Record) batch {
	b := batch{kmsg.RecordBatch{
		Magic: 2, PartitionLeaderEpoch: -1, ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1,
		FirstTimestamp: then, LastOffsetDelta: int32(len(records) - 1), NumRecords: int32(len(records)),
	}}
	for i, r := range records {
		r.OffsetDelta += int32(i)
		r.Length = int32(len(r.AppendTo(nil)) - 1)
		b.Records = r.AppendTo(b.Records)
		b.MaxTimestamp = max(b.MaxTimestamp, then+r.TimestampDelta64)
	}
	return b
}

func values(values ...string) batch {
	return newBatch(each(values, func(value string) kmsg.Record { return record(0, value) })...)
}

// codecs are shared: each holds megabytes that outlive several collections, so one for each batch would grow the heap
// without end.
var codecs = each(
	[]kgo.CompressionCodec{
		kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(),
		kgo.ZstdCompression(),
	},
	func(codec kgo.CompressionCodec) kgo.Compressor {
		compressor, err := kgo.DefaultCompressor(codec)
		if err != nil {
			panic(err)
		}
		return compressor
	})

const (
	uncompressed = iota
	gzipCodec
	snappyCodec
	lz4Codec
	zstdCodec
)

func (b batch) compressed(codec int) batch {
	if codec == uncompressed {
		return b
	}
	b.Records, _ = codecs[codec].Compress(new(bytes.Buffer), b.Records)
	b.Attributes |= int16(codec)
	return b
}

func (b batch) from(producerID int64, epoch int16, sequence int32) batch {
	b.ProducerID, b.ProducerEpoch, b.FirstSequence = producerID, epoch, sequence
	return b
}

func (b batch) with(edit func(*batch)) batch {
	edit(&b)
	return b
}

func (b batch) bytes() []byte {
	data := b.AppendTo(nil)
	binary.BigEndian.PutUint32(data[8:], uint32(len(data)-12))
	binary.BigEndian.PutUint32(data[17:], crc32.Checksum(data[21:], crc32.MakeTable(crc32.Castagnoli)))
	return data
}

// produce sends the same records to each of the partitions.
func produce(records []byte, partitions ...partition) *kmsg.ProduceRequest {
	request := &kmsg.ProduceRequest{Acks: -1, TimeoutMillis: timeoutMillis}
	byTopic(partitions, func(t topic, run []partition) {
		request.Topics = append(request.Topics, kmsg.ProduceRequestTopic{
			Topic: t.name, TopicID: t.id,
			Partitions: each(run, func(p partition) kmsg.ProduceRequestTopicPartition {
				return kmsg.ProduceRequestTopicPartition{Partition: p.index, Records: records}
			}),
		})
	})
	return request
}

// fill appends the batches that a scenario needs.
func (c *client) fill(p partition, batches ...batch) {
	for _, b := range batches {
		response := c.quietly(produce(b.bytes(), p)).(*kmsg.ProduceResponse)
		c.must(kerr.ErrorForCode(response.Topics[0].Partitions[0].ErrorCode))
	}
}

func (c *client) producerID() int64 {
	response := c.quietly(kmsg.NewPtrInitProducerIDRequest()).(*kmsg.InitProducerIDResponse)
	c.must(kerr.ErrorForCode(response.ErrorCode))
	c.alias("producer", fmt.Sprint(response.ProducerID), fmt.Sprint("producer ", len(c.aliases)))
	return response.ProducerID
}

// fetch asks for all that the partitions have, at once and without a session.
func fetch(partitions ...partition) *kmsg.FetchRequest {
	request := kmsg.NewPtrFetchRequest()
	byTopic(partitions, func(t topic, run []partition) {
		request.Topics = append(request.Topics, kmsg.FetchRequestTopic{
			Topic: t.name, TopicID: t.id,
			Partitions: each(run, func(p partition) kmsg.FetchRequestTopicPartition {
				wanted := kmsg.NewFetchRequestTopicPartition()
				wanted.Partition, wanted.FetchOffset, wanted.PartitionMaxBytes = p.index, p.at, 1<<20
				return wanted
			}),
		})
	})
	return request
}

func deleteRecords(partitions ...partition) *kmsg.DeleteRecordsRequest {
	request := &kmsg.DeleteRecordsRequest{TimeoutMillis: timeoutMillis}
	byTopic(partitions, func(t topic, run []partition) {
		request.Topics = append(request.Topics, kmsg.DeleteRecordsRequestTopic{
			Topic: t.name,
			Partitions: each(run, func(p partition) kmsg.DeleteRecordsRequestTopicPartition {
				return kmsg.DeleteRecordsRequestTopicPartition{Partition: p.index, Offset: p.at}
			}),
		})
	})
	return request
}

// with edits a request in the place where it is used.
func with[T any](request *T, edit func(*T)) *T {
	edit(request)
	return request
}
