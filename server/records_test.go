package server_test

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/protocol"
)

func batchOf(value []byte) protocol.Batch {
	return protocol.NewBatch(time.Now().UnixMilli(), protocol.Record{Value: value})
}

func noise(seed byte, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return data
}

// produceTo gives partition i of a topic the i'th batch.
func produceTo(topic string, acks int16, batches ...protocol.Batch) *kmsg.ProduceRequest {
	t := kmsg.ProduceRequestTopic{Topic: topic}
	for i, b := range batches {
		t.Partitions = append(t.Partitions, kmsg.ProduceRequestTopicPartition{Partition: int32(i), Records: b})
	}
	return &kmsg.ProduceRequest{Acks: acks, Topics: []kmsg.ProduceRequestTopic{t}}
}

func (o *operator) store(req *kmsg.ProduceRequest) []kmsg.ProduceResponseTopicPartition {
	o.t.Helper()
	return request[*kmsg.ProduceResponse](o, 9, req).Topics[0].Partitions
}

// fetchFrom reads partition i of a topic from the i'th offset.
func fetchFrom(topic string, offsets ...int64) *kmsg.FetchRequest {
	req, t := kmsg.NewPtrFetchRequest(), kmsg.FetchRequestTopic{Topic: topic}
	for i, offset := range offsets {
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition, p.FetchOffset, p.PartitionMaxBytes = int32(i), offset, 50<<20
		t.Partitions = append(t.Partitions, p)
	}
	req.Topics, req.MinBytes = []kmsg.FetchRequestTopic{t}, 1
	return req
}

func (o *operator) fetch(req *kmsg.FetchRequest) []kmsg.FetchResponseTopicPartition {
	o.t.Helper()
	return request[*kmsg.FetchResponse](o, 12, req).Topics[0].Partitions
}

func TestPipelinedRequestsShareCommitsAndKeepTheirOrder(t *testing.T) {
	o := newOperator(t, "")
	o.create(topicSpec("t", 1))
	o.store(produceTo("t", -1, batchOf(nil)))
	before := o.commits()

	const count = 300
	produce := produceTo("t", -1, batchOf([]byte("x")))
	silent := produceTo("t", 0, batchOf([]byte("y")))
	fetch := fetchFrom("t", count+1)
	o.must(o.send(slices.Concat(bytes.Repeat(framed(9, produce), count), framed(9, silent), framed(12, fetch))))
	for want := range int64(count) {
		resp, err := o.receive(produce)
		o.must(err)
		o.expectEqual("offset", resp.(*kmsg.ProduceResponse).Topics[0].Partitions[0].BaseOffset, want+1)
	}
	resp, err := o.receive(fetch)
	o.must(err)
	o.expectEqual("the end after the unacknowledged write",
		resp.(*kmsg.FetchResponse).Topics[0].Partitions[0].HighWatermark, int64(count+2))
	if commits := o.commits() - before; commits > count/10 {
		t.Errorf("%d requests took %d commits", count, commits)
	}
}

// The sizes cover each way out: pages in memory, copies from a file, and sendfile.
func TestFetchSplicesRecordsFromMemoryAndFiles(t *testing.T) {
	o := newOperator(t, "")
	sizes := []int{
		10, 900_000, 5000, 31_000, 31_000, 31_000, 31_000, 31_000, 33_000, 0, 1_000_000, 1_000_000, 1_000_000,
		1_000_000, 1_000_000, 70,
	}
	o.create(topicSpec("t", int32(len(sizes)+1)))
	want := make([][]byte, len(sizes)+1)
	for round := range 3 {
		var batches []protocol.Batch
		for i, size := range sizes {
			batches = append(batches, batchOf(noise(byte(i), size)))
		}
		for i, p := range o.store(produceTo("t", -1, batches...)) {
			o.expect(i, p.ErrorCode, nil)
			batches[i].Stamp(int64(round), 0)
			want[i] = append(want[i], batches[i]...)
		}
		for range 2 {
			for i, p := range o.fetch(fetchFrom("t", make([]int64, len(want))...)) {
				if !bytes.Equal(p.RecordBatches, want[i]) || p.RecordBatches == nil {
					t.Fatalf("round %d, partition %d: %d bytes differ from the %d written",
						round, i, len(p.RecordBatches), len(want[i]))
				}
			}
			o.restart()
		}
	}
}

// Kafka never answers such a request.
func TestNullRecordsAreRefused(t *testing.T) {
	o := newOperator(t, "")
	o.create(topicSpec("t", 2))
	results := o.store(produceTo("t", -1, nil, batchOf([]byte("a"))))
	o.expect("null records", results[0].ErrorCode, kerr.InvalidRecord)
	o.expect("the next partition", results[1].ErrorCode, nil)
}

func TestALargeRequestIsTakenAPartitionAtATime(t *testing.T) {
	o := newOperator(t, "")
	o.create(topicSpec("t", 30))
	batches := slices.Repeat([]protocol.Batch{batchOf(noise(1, 1_000_000))}, 31)
	batches[3] = batchOf(noise(1, 2_000_000))
	batches[5] = slices.Clone(batches[5])
	batches[5][5000] ^= 1
	want := map[int]*kerr.Error{3: kerr.MessageTooLarge, 5: kerr.CorruptMessage, 30: kerr.UnknownTopicOrPartition}
	for i, p := range o.store(produceTo("t", -1, batches...)) {
		o.expect(i, p.ErrorCode, want[i])
	}
	for i, p := range o.fetch(fetchFrom("t", make([]int64, 30)...)) {
		if stored := len(p.RecordBatches) > 0; stored != (want[i] == nil) {
			t.Errorf("partition %d holds %d bytes", i, len(p.RecordBatches))
		}
	}
}

func TestALongPollEndsOnEnoughRecordsOrDeletion(t *testing.T) {
	o := newOperator(t, "")
	o.create(topicSpec("t", 2))
	consumer, poll := o.another(), fetchFrom("t", 0, 0)
	poll.MaxWaitMillis, poll.MinBytes = 600_000, 1500
	polled := func() []kmsg.FetchResponseTopicPartition {
		resp, err := consumer.receive(poll)
		o.must(err)
		return resp.(*kmsg.FetchResponse).Topics[0].Partitions
	}
	o.must(consumer.send(framed(12, poll)))
	o.store(produceTo("t", -1, batchOf(noise(1, 1000))))
	o.store(produceTo("t", -1, batchOf(noise(1, 1000))))
	o.expectEqual("the end", polled()[0].HighWatermark, int64(2))

	poll.Topics[0].Partitions[0].FetchOffset = 2
	o.must(consumer.send(framed(12, poll)))
	request[*kmsg.DeleteTopicsResponse](o, 5, &kmsg.DeleteTopicsRequest{TopicNames: []string{"t"}})
	o.expect("after deletion", polled()[0].ErrorCode, kerr.UnknownTopicOrPartition)
}

func TestAFetchSessionSendsOnlyNewsAndTakesTurns(t *testing.T) {
	o := newOperator(t, `"max.incremental.fetch.session.cache.slots" = 1`)
	o.create(topicSpec("t", 3))
	full := fetchFrom("t", 0, 0, 0)
	full.SessionEpoch = 0
	id := request[*kmsg.FetchResponse](o, 12, full).SessionID
	o.expectEqual("the id of a session too many", request[*kmsg.FetchResponse](o, 12, full).SessionID, int32(0))

	next := kmsg.NewPtrFetchRequest()
	next.SessionID, next.SessionEpoch, next.MaxBytes = id, 0, 1
	withRecords := func() (named int, served []int32) {
		next.SessionEpoch++
		resp := request[*kmsg.FetchResponse](o, 12, next)
		o.expect("the session", resp.ErrorCode, nil)
		for _, topic := range resp.Topics {
			for _, p := range topic.Partitions {
				named++
				if len(p.RecordBatches) > 0 {
					served = append(served, p.Partition)
				}
			}
		}
		return named, served
	}
	if named, _ := withRecords(); named != 0 {
		t.Errorf("%d partitions were named with no news", named)
	}
	o.store(produceTo("t", -1, batchOf(nil), batchOf(nil)))
	for _, want := range []int32{0, 1, 0} {
		_, served := withRecords()
		o.expectEqual("the partition served", served, []int32{want})
	}
	next.ForgottenTopics = []kmsg.FetchRequestForgottenTopic{{Topic: "t", Partitions: []int32{1}}}
	_, served := withRecords()
	o.expectEqual("the partition left", served, []int32{0})

	o.expect("a repeated epoch", request[*kmsg.FetchResponse](o, 12, next).ErrorCode, kerr.InvalidFetchSessionEpoch)
	next.SessionID++
	o.expect("another id", request[*kmsg.FetchResponse](o, 12, next).ErrorCode, kerr.FetchSessionIDNotFound)
}

func TestAnAsyncTopicAnswersBeforeItsCommitAndShowsOnlyWhatIsDurable(t *testing.T) {
	o := newOperator(t, "")
	o.create(topicSpec("t", 1, "skerry.durability", "async"))
	o.store(produceTo("t", -1, batchOf(nil)))
	const count = 100
	before := o.commits()
	for range count {
		o.store(produceTo("t", -1, batchOf(nil)))
	}
	poll := fetchFrom("t", count)
	poll.MaxWaitMillis = 600_000
	o.expectEqual("the end", o.fetch(poll)[0].HighWatermark, int64(count+1))
	if commits := o.commits() - before; commits > count/2 {
		t.Errorf("%d requests, one at a time, took %d commits", count, commits)
	}
}

func TestTheSteadyProducePathAllocatesNothing(t *testing.T) {
	o := startOperator(t, "") // alone, as allocations are counted for the whole process
	o.create(topicSpec("t", 1))
	frame := framed(9, produceTo("t", -1, batchOf(noise(1, 200))))
	o.store(produceTo("t", -1, batchOf(noise(1, 500_000))))
	reply := make([]byte, 1024)
	// The runs are many so that preparing the new journal, in the background, rounds down to nothing.
	if allocations := testing.AllocsPerRun(3000, func() {
		_, err := o.conn.Write(frame)
		o.must(err)
		_, err = o.conn.Read(reply)
		o.must(err)
	}); allocations > 0 {
		t.Errorf("%v allocations for each request", allocations)
	}
}

// Java's consumer throws on any partition error but a few, and old clients know fewer still.
func TestDamagedRecordsGetAnErrorThatConsumersRetry(t *testing.T) {
	o := newOperator(t, "")
	o.create(topicSpec("t", 1))
	o.store(produceTo("t", -1, batchOf(noise(1, 100_000))))
	o.stop()
	segments, err := filepath.Glob(filepath.Join(o.options.DataDir, "logs", "*", "*.log"))
	o.must(err)
	o.must(os.Truncate(slices.Max(segments), 50_000)) // the catalog's sorts first
	// With nowhere to keep the damaged bytes, the broker leaves the segment as it is.
	o.must(os.WriteFile(filepath.Join(o.options.DataDir, "damaged"), nil, 0o600))
	o.start()
	for version, want := range map[int16]*kerr.Error{5: kerr.NotLeaderForPartition, 12: kerr.KafkaStorageError} {
		p := request[*kmsg.FetchResponse](o, version, fetchFrom("t", 0)).Topics[0].Partitions[0]
		o.expect(version, p.ErrorCode, want)
		o.expectEqual("the records", p.RecordBatches, []byte{})
		o.expectWarning("read-failed", "KAFKA_STORAGE_ERROR to its Fetch request")
	}
}
