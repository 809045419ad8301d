package server_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/testkit/formattest"
	"skerry/internal/testkit/s3test"
	"skerry/protocol"
)

// A story is what clients do to the site of a fixture. A new kind of stored thing needs a step here.
type story struct {
	*operator
	s3       *s3test.Server
	upstream *operator
	lease    *os.File
	objects  formattest.Files // at the last cut

	lastTime int64
	producer int64 // an idempotent one
	sequence int32
}

// record takes headers as name, value, name, value.
func record(value string, headers ...string) protocol.Record {
	r := protocol.Record{Value: []byte(value)}
	for i := 0; i < len(headers); i += 2 {
		r.Headers = append(r.Headers, protocol.RecordHeader{Key: []byte(headers[i]), Value: []byte(headers[i+1])})
	}
	return r
}

func padded(value string, size int) protocol.Record {
	return record(value + strings.Repeat(" ", size-len(value)))
}

// nextTime is the present, as for markers, but no two batches share one. So a seek by time finds each.
func (s *story) nextTime() int64 {
	s.lastTime = max(s.lastTime, time.Now().UnixMilli()) + 1
	return s.lastTime
}

func (s *story) send(topic string, records ...protocol.Record) int64 {
	s.t.Helper()
	return s.sendBatch(topic, nil, protocol.NewBatch(s.nextTime(), records...))
}

func (o *operator) sendBatch(topic string, transactionalID *string, batch protocol.Batch) int64 {
	o.t.Helper()
	req := produceTo(topic, -1, batch)
	req.TransactionID, req.TimeoutMillis = transactionalID, 60_000
	stored := request[*kmsg.ProduceResponse](o, 12, req).Topics[0].Partitions[0]
	o.must(kerr.ErrorForCode(stored.ErrorCode))
	return stored.BaseOffset
}

func fromProducer(batch protocol.Batch, producer int64, epoch int16, sequence int32) protocol.Batch {
	const checksumAt, checkedFrom, producerAt, epochAt, sequenceAt = 17, 21, 43, 51, 53
	binary.BigEndian.PutUint64(batch[producerAt:], uint64(producer))
	binary.BigEndian.PutUint16(batch[epochAt:], uint16(epoch))
	binary.BigEndian.PutUint32(batch[sequenceAt:], uint32(sequence))
	binary.BigEndian.PutUint32(batch[checksumAt:],
		crc32.Checksum(batch[checkedFrom:], crc32.MakeTable(crc32.Castagnoli)))
	return batch
}

func (o *operator) newProducerID() int64 {
	return request[*kmsg.InitProducerIDResponse](o, 5,
		&kmsg.InitProducerIDRequest{ProducerID: -1, ProducerEpoch: -1}).ProducerID
}

// set takes settings as name, value, name, value.
func (o *operator) set(kind kmsg.ConfigResourceType, name string, settings ...string) {
	o.t.Helper()
	for i := 0; i < len(settings); i += 2 {
		o.must(kerr.ErrorForCode(o.alterConfigs(kind, name, configStep{Name: settings[i], Value: &settings[i+1]})))
	}
}

// prepare makes the topics, and the sealed segments that compaction and repair need.
func (s *story) prepare() {
	const centuries = "9000000000000"
	s.set(kmsg.ConfigResourceTypeBroker, "", "log.retention.ms", "-1", "log.cleaner.delete.retention.ms", centuries,
		"log.message.timestamp.after.max.ms", centuries)
	s.set(kmsg.ConfigResourceTypeBroker, "1", "message.max.bytes", "2000000")
	s.create(
		topicSpec("events", 2), topicSpec("codecs", 1), topicSpec("orders", 1), topicSpec("alarms", 1),
		topicSpec("history", 1, "local.retention.bytes", "300000"), topicSpec("bulk", 1),
		topicSpec("trimmed", 1, "internal.segment.bytes", "1024"), topicSpec("async", 1, "skerry.durability", "async"),
		topicSpec("stamped", 1, "message.timestamp.type", "LogAppendTime"),
	)
	for _, codec := range []string{"gzip", "snappy", "lz4", "zstd"} {
		s.set(kmsg.ConfigResourceTypeTopic, "codecs", "compression.type", codec)
		s.send("codecs", record(codec), record("a second record"))
	}
	for _, run := range []string{"1", "2"} {
		compacted, damaged := "compacted-"+run, "damaged-"+run
		s.create(topicSpec(compacted, 1, "internal.segment.bytes", "1024"),
			topicSpec(damaged, 1, "internal.segment.bytes", "1024", "remote.storage.enable", "false"))
		for _, pair := range [][2]string{
			{"a", "replaced"}, {"b", "deleted"}, {"a", "kept"}, {"b", ""},
			{"c", "in the active segment" + strings.Repeat(" ", 900)},
		} {
			r := protocol.Record{Key: []byte(pair[0])}
			if pair[1] != "" {
				r.Value = []byte(pair[1])
			}
			s.send(compacted, r)
		}
		for _, r := range []protocol.Record{
			record("kept"), record("rots in " + damaged), record("lost too"), padded("in the active segment", 900),
		} {
			s.send(damaged, r)
		}
	}
	s.broker.NoteLoss()
	s.broker.LoseRetention()
	s.producer = s.newProducerID()
	s.send("alarms", record("the first alarm", "level", "high"))
	s.awaitForwarding()
	s.upstream.until("the site's status", func() bool { return s.upstream.listOffset("__skerry_fleet", -1).Offset > 0 })
}

func (s *story) awaitForwarding() {
	last := fmt.Sprint(s.listOffset("alarms", -1).Offset)
	s.upstream.await(last, func() string { return fmt.Sprint(len(s.upstream.forwarded())) })
}

// forwarded returns the values of the committed alarms that an upstream has.
func (o *operator) forwarded() (values []string) {
	const topic = "north-7.alarms"
	if o.partitionCounts()[topic] == 0 {
		return nil
	}
	stable := o.seek(topic, 0, 1, -1)
	batches, _ := o.readAll(topic, 0)
	for _, b := range batches {
		if !b.IsControl() && b.LastOffset() < stable {
			o.must(b.Records(func(r protocol.Record) bool { values = append(values, string(r.Value)); return true }))
		}
	}
	return values
}

// changeLogs does to logs all that the journal has an entry for.
func (s *story) changeLogs(run string) {
	s.create(topicSpec("deleted", 1))
	s.send("async", record("in run "+run))
	for range 2 {
		full := record("value", "header", "one", "header", "two")
		full.Key = []byte("key")
		s.sendBatch("events", nil,
			fromProducer(protocol.NewBatch(s.nextTime(), full, protocol.Record{}), s.producer, 0, s.sequence))
		s.sequence += 2
	}
	for range 2 {
		s.send("trimmed", padded("trimmed", 600))
	}
	s.expect("trim", s.trim("trimmed", 0, s.send("trimmed", record("kept in run "+run))).ErrorCode, nil)
	s.commitAt("offsets-only", "events", int64(s.sequence), 0)

	s.set(kmsg.ConfigResourceTypeTopic, "compacted-"+run, "cleanup.policy", "compact")
	s.until("compaction", func() bool {
		return s.valuesByOffset(s.fetchFrom(0, "compacted-"+run)[0].RecordBatches)[0] == ""
	})
	_, _ = s.another().try(12, fetchFrom("damaged-"+run, 0)) // it fails, and so finds the damage
	s.until("the repair", func() bool {
		d := s.damageReport().Damage
		return d != nil && fmt.Sprint(d.Losses) == run
	})
	s.fillBucket(run)
	s.send("deleted", record("deleted with its topic"))
	s.awaitUpload("deleted")
	s.expect("delete", request[*kmsg.DeleteTopicsResponse](s.operator, 5,
		&kmsg.DeleteTopicsRequest{TopicNames: []string{"deleted"}}).Topics[0].ErrorCode, nil)
}

// fillBucket has records leave the disk in pieces, with an aborted transaction among them.
func (s *story) fillBucket(run string) {
	x := s.transactor("aborts-in-history", 60_000)
	x.send("history", s.nextTime(), "aborted in run "+run)
	s.expect("abort", x.end(5, false), nil)
	sizes := []int{100_000, 200_000, 200_000}
	if run == "1" {
		sizes = []int{70_000, 70_000, 70_000, 1_050_000, 200_000, 200_000} // the largest is an object of its own
	}
	var last int64
	for _, size := range sizes {
		last = s.send("history", padded("history of run "+run, size))
		s.awaitUpload("history")
	}
	s.until("records to leave the disk", func() bool { return s.listOffset("history", earliestLocal).Offset >= last-1 })
	if run == "1" {
		for range 17 { // one range more than a checkpoint keeps, for an index file
			s.send("bulk", padded("bulk", 66_000))
		}
	} else {
		s.send("bulk", padded("a run, which only the segment has", 1_050_000)) // and an object that no page hides
	}
}

// stepClock dates two records a day apart, with no time between them.
func (s *story) stepClock() {
	s.broker.Clock().Step(-24 * time.Hour)
	s.broker.Clock().Read()
	s.send("stamped", record("while the clock was a day behind"))
	s.broker.Clock().Step(24 * time.Hour)
	s.broker.Clock().Read()
	s.send("stamped", record("once it was set"))
	history := s.broker.Clock().Save()
	s.until("the journal to have the jump", func() bool {
		return slices.ContainsFunc(slices.Collect(maps.Values(s.snapshot())), func(file []byte) bool {
			return bytes.Contains(file, history[:len(history)/2]) // its end moves with the time
		})
	})
}
