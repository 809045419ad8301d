//go:build conformance

package differential

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/protocol"
)

// readAll fetches from an offset to the end, a batch at a time.
func (c *client) readAll(p partition, visit func(protocol.Batch)) {
	for end := c.endOffset(p); p.at < end; {
		response := c.quietly(with(fetch(p), func(r *kmsg.FetchRequest) { r.MaxBytes = 1 })).(*kmsg.FetchResponse)
		b := protocol.Batch(response.Topics[0].Partitions[0].RecordBatches)
		if !b.ChecksumOK() {
			c.must(fmt.Errorf("no batch at offset %d: %+v", p.at, response))
		}
		visit(b)
		p.at = b.LastOffset() + 1
	}
}

// keyed returns a batch of "key=value" records. A bare key is a tombstone.
func keyed(records ...string) batch {
	return newBatch(each(records, func(text string) kmsg.Record {
		key, value := setting(text)
		r := kmsg.Record{
			Key: []byte(key), TimestampDelta64: int64(len(text)),
			Headers: []kmsg.Header{{Key: "h", Value: []byte(text)}},
		}
		if value != nil {
			r.Value = []byte(*value)
		}
		return r
	})...)
}

// fillSegment appends batches that fill the first segment, and one that starts the next.
func (c *client) fillSegment(p partition, batches ...batch) {
	c.fill(p, append(batches, values(strings.Repeat("x", 1<<20-200)))...)
}

func TestCompactionKeepsOffsetsCodecsAndProducers(t *testing.T) {
	compare(t, nil, func(c *client) {
		t := c.topic("t", 1, "cleanup.policy=compact", "segment.bytes=1048576", "min.cleanable.dirty.ratio=0")
		c.fillSegment(t.p(0),
			keyed("a=all", "b=gone"),
			keyed("a=first", "c=only the middle stays", "b=last").compressed(gzipCodec),
			keyed("a=a producer's last batch").from(c.producerID(), 0, 0).compressed(lz4Codec),
			keyed("d=buried", "e=untouched").compressed(snappyCodec),
			keyed("a=new", "d", "b=new").compressed(zstdCodec))
		c.until("the log is compacted", func() bool {
			records := c.quietly(fetch(t.p(0))).(*kmsg.FetchResponse).Topics[0].Partitions[0].RecordBatches
			return len(records) > 0 && protocol.Batch(records).BaseOffset() > 0
		})
		for offset := range int64(11) {
			c.ask(fmt.Sprint("compacted, from offset ", offset),
				with(fetch(t.at(0, offset)), func(r *kmsg.FetchRequest) { r.MaxBytes = 1 }))
		}
		for _, timestamp := range []int64{earliest, latest, maxTimestamp, then} {
			c.ask("look up", listOffsets(t.at(0, timestamp)))
		}
		c.ask("producers", describeProducers(t.p(0)))
	})
}

func TestRetentionMovesTheStartOfTheLog(t *testing.T) {
	compare(t, nil, func(c *client) {
		for i, limit := range []string{
			"retention.bytes=1000", fmt.Sprint("retention.ms=", time.Minute.Milliseconds()),
		} {
			t, id := c.topic(fmt.Sprint(i), 1, "segment.bytes=1048576"), c.producerID()
			c.fillSegment(t.p(0), values(strings.Repeat("x", 300), "b").from(id, 0, 0))
			c.change(limit, t.resource().alter(opSet, limit))
			c.until("retention has run", func() bool {
				return c.quietly(listOffsets(t.at(0,
					earliest))).(*kmsg.ListOffsetsResponse).Topics[0].Partitions[0].Offset == int64(2+i)
			})
			c.ask(limit, fetch(t.p(0)))
			c.ask(limit, listOffsets(t.at(0, latest)))
			c.ask(limit, endOfEpoch(t.p(0)))
			c.ask(limit, describeProducers(t.p(0)))
		}
	})
}

// Lag monitors read the offsets topic themselves.
func TestOffsetsTopicIsInKafkasFormat(t *testing.T) {
	compare(t, nil, func(c *client) {
		p, log, g := c.topic("t", 1).at(0, 7), c.offsetsTopic().p(0), c.name("g")
		log.at = c.endOffset(log)
		c.ask("commit", with(commit(g, p), func(r *kmsg.OffsetCommitRequest) {
			r.Topics[0].Partitions[0].Metadata = new("note")
		}))
		m := c.member("g", "m")
		m.enter()
		c.ask("sync", m.sync(m))
		c.ask("leave", m.leave())
		c.ask("delete", &kmsg.DeleteGroupsRequest{Groups: []string{g}})
		c.readAll(log, func(b protocol.Batch) {
			c.must(b.Records(func(r protocol.Record) bool {
				if strings.Contains(string(r.Key), g) {
					c.observeOffsetsRecord(r)
				}
				return true
			}))
		})
	})
}

func (c *client) observeOffsetsRecord(r protocol.Record) {
	var record struct {
		Key, Value interface{ ReadFrom([]byte) error }
	}
	record.Key, record.Value = new(kmsg.OffsetCommitKey), new(kmsg.OffsetCommitValue)
	if r.Key[1] == 2 {
		record.Key, record.Value = new(kmsg.GroupMetadataKey), new(kmsg.GroupMetadataValue)
	}
	c.must(record.Key.ReadFrom(r.Key))
	if r.Value == nil {
		record.Value = nil
	} else {
		c.must(record.Value.ReadFrom(r.Value))
	}
	c.steps = append(c.steps, step{name: "stored", api: noAPI, seen: c.describe(record)})
}

// Here Kafka itself runs on undisturbed, and Skerry must look as if it had too.
func TestKilledSkerryForgetsNothing(t *testing.T) {
	compare(t, nil, func(c *client) {
		t, id, m := c.topic("t", 2, "retention.ms=123456789"), c.producerID(), c.member("g", "m")
		for sequence := range int32(6) {
			c.fill(t.p(0), values(fmt.Sprint(sequence)).from(id, 0, sequence))
		}
		m.enter()
		c.ask("sync", m.sync(m))
		c.ask("commit", m.commit(t.at(0, 3)))
		c.ask("delete", deleteRecords(t.at(0, 1)))
		cluster := *c.quietly(metadata()).(*kmsg.MetadataResponse).ClusterID

		if c.broker.crash != nil {
			c.must(c.broker.crash())
			c.conn = nil
		}
		c.observe("same cluster id", cluster == *c.quietly(metadata()).(*kmsg.MetadataResponse).ClusterID)
		c.observe("a producer id is given out again", c.producerID() == id)
		for sequence := range int32(7) {
			c.ask(fmt.Sprint("sequence ", sequence), produce(values("again").from(id, 0, sequence).bytes(), t.p(0)))
		}
		for _, request := range []kmsg.Request{
			metadata(t.name), t.resource().describe("retention.ms"), fetch(t.at(0, 1), t.p(1)), endOfEpoch(t.p(0)),
			m.heartbeat(), describeGroups(m.group), fetchOffsets(m.group),
		} {
			c.ask("afterwards", request)
		}
	})
}
