//go:build conformance

package differential

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/snappy/xerial"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestEveryCodecIsStoredAsSent(t *testing.T) {
	compare(t, apis(kmsg.Produce, kmsg.Fetch), func(c *client) {
		p := c.topic("t", 1).p(0)
		mixed := newBatch(
			record(5, strings.Repeat("long ", 9000)), kmsg.Record{}, kmsg.Record{Key: []byte{}, Value: []byte{}},
			kmsg.Record{TimestampDelta64: -7, Headers: []kmsg.Header{{Key: "null"}, {Key: "", Value: []byte("v")}}})
		c.ask("xerial snappy",
			produce(mixed.with(func(b *batch) { b.Attributes, b.Records = snappyCodec, xerial.Encode(nil, b.Records) }).
				bytes(), p))
		for codec := range codecs {
			c.ask(fmt.Sprint("codec ", codec), produce(mixed.compressed(codec).bytes(), p))
		}
		c.ask("read back", fetch(p))
	})
}

func TestProduceAnswersEachPartitionOnItsOwn(t *testing.T) {
	compare(t, apis(kmsg.Produce), func(c *client) {
		t, missing, one := c.topic("t", 2), c.missingTopic(), values("a").bytes()
		c.ask("some unknown", produce(one, t.p(0), t.p(2), t.p(-1), missing.p(0), t.p(1)))
		c.ask("no topics", produce(one))
		c.ask("internal topic", produce(one, c.offsetsTopic().p(0)))
		c.ask("invalid name and no id", produce(one, topic{name: "bad name"}.p(0)))
		for _, acks := range []int16{1, 2, -2} {
			c.ask(fmt.Sprint("acks ", acks),
				with(produce(one, t.p(0), missing.p(0)), func(r *kmsg.ProduceRequest) { r.Acks = acks }))
		}
		c.ask("delete", deleteRecords(t.at(0, 1)))
		c.ask("log start offset", produce(one, t.p(0)))
		c.ask("read back", fetch(t.at(0, 1), t.p(1)))
		c.ask("a partition twice", produce(one, t.p(0), t.p(0)))
		c.ask("after a partition twice", listOffsets(t.at(0, latest)))
	})
}

func (c *client) offsetsTopic() topic {
	t := topic{name: "__consumer_offsets"}
	t.id = c.quietly(metadata(t.name)).(*kmsg.MetadataResponse).Topics[0].TopicID
	return t
}

func TestAcksZeroIsSilentAndClosesOnFailure(t *testing.T) {
	compare(t, apis(kmsg.Produce), func(c *client) {
		t := c.topic("t", 1)
		unacknowledged := func(r *kmsg.ProduceRequest) { r.Acks = 0 }
		c.connection().send(with(produce(values("a").bytes(), t.p(0)), unacknowledged))
		c.ask("the next answer is the next request's", listOffsets(t.at(0, latest)))
		c.ask("one partition fails", with(produce(values("b").bytes(), t.p(0), t.p(1)), unacknowledged))
		c.until("the other partition has its record", func() bool { return c.endOffset(t.p(0)) == 2 })
		c.ask("read back", fetch(t.p(0)))
	})
}

func TestBadBatchesStoreNothing(t *testing.T) {
	compare(t, apis(kmsg.Produce), func(c *client) {
		p, two := c.topic("t", 1).p(0), values("a", "b")
		good := two.bytes()
		send := func(name string, records []byte) { c.ask(name, produce(records, p)) }
		spoil := func(name string, edit func(*batch)) {
			send(name, two.with(edit).bytes())
			send(name+", gzip", two.compressed(gzipCodec).with(edit).bytes())
		}
		send("empty", []byte{})
		send("cut short", good[:len(good)-1])
		send("two batches", slices.Concat(good, good))
		send("bad checksum", slices.Concat(good[:len(good)-2], []byte("xx")))
		send("tiny length", slices.Concat(good[:11], []byte{3}, good[12:]))
		send("no records", newBatch().bytes())
		spoil("magic 1", func(b *batch) { b.Magic = 1 })
		spoil("magic 3", func(b *batch) { b.Magic = 3 })
		spoil("base offset", func(b *batch) { b.FirstOffset = 1 })
		spoil("last offset delta", func(b *batch) { b.LastOffsetDelta++ })
		spoil("fewer records than counted", func(b *batch) { b.NumRecords++; b.LastOffsetDelta++ })
		spoil("more records than counted", func(b *batch) { b.NumRecords--; b.LastOffsetDelta-- })
		spoil("control", func(b *batch) { b.Attributes |= 0x20 })
		spoil("negative sequence", func(b *batch) { b.ProducerID, b.ProducerEpoch = 1<<40, 0 })
		send("wrong record length",
			two.with(func(b *batch) { b.Records = slices.Concat([]byte{b.Records[0] + 2}, b.Records[1:]) }).bytes())
		send("unreadable: wrong offset delta in gzip",
			newBatch(record(0, "a"), kmsg.Record{OffsetDelta: 1}).compressed(gzipCodec).bytes())
		send("unreadable: unknown codec", two.with(func(b *batch) { b.Attributes = 5 }).bytes())
		for codec := gzipCodec; codec <= zstdCodec; codec++ {
			send(fmt.Sprint("unreadable: codec ", codec),
				two.with(func(b *batch) { b.Attributes = int16(codec) }).bytes())
		}
		c.ask("nothing was stored", fetch(p))

		send("Kafka stores it: wrong offset delta", newBatch(record(0, "a"), kmsg.Record{OffsetDelta: 1}).bytes())
		send("Kafka stores it: part of a second batch", slices.Concat(good, good[:30]))
	})
}

func TestMaxTimestampIsTakenFromTheRecords(t *testing.T) {
	compare(t, nil, func(c *client) {
		t := c.topic("t", 1)
		for i, claimed := range []int64{-1, then + 9999} {
			for _, codec := range []int{uncompressed, gzipCodec} {
				b := newBatch(record(int64(10*i+codec), "late"), record(-5, "early")).compressed(codec)
				b.MaxTimestamp = claimed
				c.ask("produce", produce(b.bytes(), t.p(0)))
			}
		}
		c.ask("read back", fetch(t.p(0)))
		c.ask("latest timestamp", listOffsets(t.at(0, maxTimestamp)))
	})
}

func TestLogAppendTime(t *testing.T) {
	compare(t, apis(kmsg.Produce), func(c *client) {
		t := c.topic("t", 1, "message.timestamp.type=LogAppendTime")
		farAhead := newBatch(record(1000*time.Hour.Milliseconds(), "a"))
		c.ask("plain", produce(farAhead.bytes(), t.p(0)))
		c.ask("gzip", produce(farAhead.compressed(gzipCodec).bytes(), t.p(0)))
		c.ask("the producer sets the type",
			produce(values("a").with(func(b *batch) { b.Attributes = 0x08 }).bytes(), t.p(0)))
		c.ask("read back", fetch(t.p(0)))
		c.ask("look up", listOffsets(t.at(0, then)))
	})
}

func TestTimestampBounds(t *testing.T) {
	compare(t, apis(kmsg.Produce), func(c *client) {
		hours := time.Hour.Milliseconds()
		usual := c.topic("usual", 1)
		strict := c.topic("strict", 1, fmt.Sprint("message.timestamp.before.max.ms=", 2*hours))
		send := func(name string, records ...kmsg.Record) {
			c.ask(name, produce(newBatch(records...).bytes(), usual.p(0), strict.p(0)))
		}
		send("half an hour ahead", record(3*hours/2, "a"))
		send("two hours ahead", record(0, "good"), record(3*hours, "a"), record(4*hours, "b"))
		send("three hours ago", record(-2*hours, "a"))
		send("no timestamp", record(-1-then, "a"))
	})
}

func TestCompactedTopicRefusesKeylessRecords(t *testing.T) {
	compare(t, apis(kmsg.Produce), func(c *client) {
		p := c.topic("t", 1, "cleanup.policy=compact").p(0)
		for _, codec := range []int{uncompressed, lz4Codec} {
			c.ask("keyless", produce(newBatch(record(0, "a"), kmsg.Record{}, kmsg.Record{}).compressed(codec).bytes(),
				p))
			c.ask("empty key", produce(newBatch(kmsg.Record{Key: []byte{}}).compressed(codec).bytes(), p))
			c.ask("keyless and far ahead",
				produce(newBatch(kmsg.Record{}, record(1<<32, "a")).compressed(codec).bytes(), p))
		}
	})
}

func TestSizeLimitsApplyPerBatchAndPerRecord(t *testing.T) {
	compare(t, apis(kmsg.Produce), func(c *client) {
		fits := values(strings.Repeat("x", 500))
		p := c.topic("t", 1, fmt.Sprint("max.message.bytes=", len(fits.bytes())),
			"max.decompressed.message.bytes=2000").
			p(0)
		c.ask("at the limit", produce(fits.bytes(), p))
		c.ask("a byte over", produce(values(strings.Repeat("x", 501)).bytes(), p))
		for _, size := range []int{1990, 1991, 1992} {
			c.ask(fmt.Sprint("inflates to about ", size),
				produce(values("a", strings.Repeat("x", size)).compressed(gzipCodec).bytes(), p))
		}
		c.ask("over the default", produce(values(strings.Repeat("x", 1_100_000)).bytes(), c.topic("usual", 1).p(0)))
	})
}

func TestTopicCompressionType(t *testing.T) {
	compare(t, nil, func(c *client) {
		sent := newBatch(record(3, strings.Repeat("text ", 500)), record(1, "b"),
			kmsg.Record{Headers: []kmsg.Header{{Key: "h"}}})
		for _, kind := range []string{"uncompressed", "gzip", "snappy", "lz4", "zstd"} {
			p := c.topic(kind, 1, "compression.type="+kind).p(0)
			c.fill(p, sent, sent.compressed(gzipCodec), sent.compressed(zstdCodec).from(c.producerID(), 0, 0))
			c.ask("recompressed to "+kind, fetch(p))
		}
		small := c.topic("small", 1, "compression.type=uncompressed", "max.message.bytes=1000")
		c.ask("too large once inflated", produce(sent.compressed(gzipCodec).bytes(), small.p(0)))
	})
}

func TestInitProducerID(t *testing.T) {
	compare(t, apis(kmsg.InitProducerID), func(c *client) {
		ask := func(name string, id int64, epoch int16) int64 {
			return c.ask(name, &kmsg.InitProducerIDRequest{
				ProducerID: id, ProducerEpoch: epoch,
			}).(*kmsg.InitProducerIDResponse).ProducerID
		}
		first := ask("new", -1, -1)
		c.observe("a producer that starts again keeps its id", ask("again", first, 0) == first)
		ask("id without epoch", first, -1)
		ask("epoch without id", -1, 0)
		c.ask("empty transactional id", with(kmsg.NewPtrInitProducerIDRequest(), func(r *kmsg.InitProducerIDRequest) {
			r.TransactionalID = new("")
		}))
	})
}

func TestLastFiveBatchesAreRecognisedAsDuplicates(t *testing.T) {
	compare(t, apis(kmsg.Produce), func(c *client) {
		p, id := c.topic("t", 1).p(0), c.producerID()
		send := func(name string, sequence int32, b batch) {
			c.ask(fmt.Sprint(name, " at ", sequence), produce(b.from(id, 0, sequence).bytes(), p))
		}
		for _, name := range []string{"first try", "retry"} {
			for i := range int32(7) {
				send(name, 2*i, newBatch(record(int64(i), "a"), record(0, "b")))
			}
		}
		send("shorter retry", 12, values("a"))
		send("overlap", 13, values("a", "b"))
		send("gap", 15, values("a"))
		send("next", 14, values("a"))
		c.ask("read back", fetch(p))
		c.ask("producers", describeProducers(p))
	})
}

func TestProducerEpochsAndSequences(t *testing.T) {
	compare(t, apis(kmsg.Produce), func(c *client) {
		t, id := c.topic("t", 2), c.producerID()
		send := func(name string, id int64, epoch int16, sequence int32) {
			c.ask(name, produce(values("a", "b").from(id, epoch, sequence).bytes(), t.p(0)))
		}
		send("start", id, 1, 0)
		send("lower epoch", id, 0, 2)
		send("higher epoch, not from zero", id, 2, 2)
		send("higher epoch", id, 2, 0)
		send("retry from the fenced epoch", id, 1, 0)

		wrapping := c.producerID()
		send("unknown producer, not from zero", wrapping, 0, math.MaxInt32-2)
		send("across the wrap", wrapping, 0, math.MaxInt32)
		send("retry across the wrap", wrapping, 0, math.MaxInt32)
		send("after the wrap", wrapping, 0, 1)
		c.ask("producers", describeProducers(t.p(0)))

		c.ask("delete", deleteRecords(t.at(0, -1)))
		send("gap after the records were deleted", id, 2, 9)
		c.ask("Kafka stores it: first batch of a partition, not from zero",
			produce(values("a").from(id, 0, 5).bytes(), t.p(1)))
	})
}

func describeProducers(partitions ...partition) *kmsg.DescribeProducersRequest {
	request := new(kmsg.DescribeProducersRequest)
	byTopic(partitions, func(t topic, run []partition) {
		request.Topics = append(request.Topics,
			kmsg.DescribeProducersRequestTopic{Topic: t.name, Partitions: indexes(run)})
	})
	return request
}

func TestDescribeProducers(t *testing.T) {
	compare(t, apis(kmsg.DescribeProducers), func(c *client) {
		t := c.topic("t", 2)
		c.fill(t.p(0), values("a", "b").from(c.producerID(), 3, 0), values("c"),
			newBatch(record(9, "d")).from(c.producerID(), 0, 0))
		c.ask("describe", describeProducers(t.p(0), t.p(1), t.p(2), c.missingTopic().p(0),
			topic{name: "bad name"}.p(0)))
	})
}
