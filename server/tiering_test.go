package server_test

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/broker/restore"
	"skerry/internal/health"
	"skerry/internal/testkit/s3test"
	"skerry/protocol"
	"skerry/server"
)

const (
	earliestLocal, latestTiered, earliestPending = -4, -5, -6
	siteBatches                                  = 30
)

// tieredOptions are for a broker with a data directory of its own.
func tieredOptions(t *testing.T, s3 *s3test.Server, top string) server.Options {
	return server.Options{
		Config:  top + "\n" + s3.TOML() + "upload_interval = '100ms'\n",
		DataDir: filepath.Join(t.TempDir(), "data"), Listen: "127.0.0.1:0", Admin: "off",
	}
}

func startWith(t *testing.T, options server.Options) *operator {
	o := &operator{t: t, options: options}
	o.start()
	t.Cleanup(o.stop)
	return o
}

func (o *operator) until(what string, done func() bool) {
	o.t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			o.t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func (o *operator) listOffset(topic string, timestamp int64) kmsg.ListOffsetsResponseTopicPartition {
	o.t.Helper()
	return request[*kmsg.ListOffsetsResponse](o, 11, &kmsg.ListOffsetsRequest{ReplicaID: -1,
		Topics: []kmsg.ListOffsetsRequestTopic{
			{
				Topic: topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{
					{CurrentLeaderEpoch: -1, Timestamp: timestamp},
				},
			},
		}}).Topics[0].Partitions[0]
}

// fetchFrom asks for partition 0 of each topic.
func (o *operator) fetchFrom(offset int64, topics ...string) (partitions []kmsg.FetchResponseTopicPartition) {
	o.t.Helper()
	req := &kmsg.FetchRequest{ReplicaID: -1, MaxWaitMillis: 50_000, MinBytes: 1, MaxBytes: 1 << 20, SessionEpoch: -1}
	for _, topic := range topics {
		req.Topics = append(req.Topics, kmsg.FetchRequestTopic{Topic: topic,
			Partitions: []kmsg.FetchRequestTopicPartition{
				{FetchOffset: offset, PartitionMaxBytes: 1 << 20, CurrentLeaderEpoch: -1},
			}})
	}
	for _, topic := range request[*kmsg.FetchResponse](o, 11, req).Topics {
		partitions = append(partitions, topic.Partitions[0])
	}
	return partitions
}

// fillSite makes a topic whose oldest records are only in the bucket, and returns its bytes.
func (o *operator) fillSite() (written []byte) {
	o.create(topicSpec("events", 1, "local.retention.bytes", "600000"),
		topicSpec("scratch", 1, "remote.storage.enable", "false"))
	o.expect("produce", o.produce("scratch", 3), nil)
	began := time.Now().UnixMilli()
	for i := range int64(siteBatches) {
		batch := protocol.NewBatch(began+i, protocol.Record{Value: []byte(strings.Repeat(fmt.Sprint(i%10), 50_000))})
		request[*kmsg.ProduceResponse](o, 9, &kmsg.ProduceRequest{Acks: -1, Topics: []kmsg.ProduceRequestTopic{
			{Topic: "events", Partitions: []kmsg.ProduceRequestTopicPartition{{Records: batch}}},
		}})
		batch.Stamp(i, 0)
		written = append(written, batch...)
	}
	o.until("the upload", func() bool {
		return o.listOffset("events", latestTiered).Offset == siteBatches-1 &&
			o.listOffset("events", earliestLocal).Offset > siteBatches/2
	})
	return written
}

func (o *operator) expectEvents(want []byte) {
	o.t.Helper()
	var got []byte
	for offset := int64(0); offset < siteBatches; {
		p := o.fetchFrom(offset, "events")[0]
		o.must(kerr.ErrorForCode(p.ErrorCode))
		for rest := protocol.Batch(p.RecordBatches); len(rest) > 0 && offset < siteBatches; rest = rest[rest.Size():] {
			got, offset = append(got, rest[:rest.Size()]...), rest.LastOffset()+1
		}
	}
	if !slices.Equal(got, want) {
		o.t.Fatalf("read %d bytes that differ from the %d written", len(got), len(want))
	}
}

func TestAFetchAcrossTiersDoesNotWaitForTheBucket(t *testing.T) {
	t.Parallel()
	s3 := s3test.Start(t)
	o := startWith(t, tieredOptions(t, s3, ""))
	written := o.fillSite()
	o.expectEqual("the first offset not uploaded", o.listOffset("events", earliestPending).Offset, int64(siteBatches))
	o.expectEqual("tiered offset of a topic that is not", o.listOffset("scratch", latestTiered).Offset, int64(-1))

	mended := make(chan struct{})
	s3.Inject(func(r *http.Request) s3test.Fault {
		select {
		case <-mended:
		case <-r.Context().Done():
		}
		return s3test.Pass
	})
	both := o.fetchFrom(0, "events", "scratch")
	if len(both[0].RecordBatches) > 0 || both[0].ErrorCode != 0 || len(both[1].RecordBatches) == 0 {
		t.Errorf("with a bucket that hangs: %d remote bytes (error %d) and %d local ones",
			len(both[0].RecordBatches), both[0].ErrorCode, len(both[1].RecordBatches))
	}
	close(mended)
	o.expectEvents(written)
	o.expectEqual("seek by time", o.listOffset("events", protocol.Batch(written).MaxTimestamp()+3).Offset, int64(3))
}

func TestRestore(t *testing.T) {
	t.Parallel()
	s3 := s3test.Start(t)
	old := startWith(t, tieredOptions(t, s3, "site = 'north-7'"))
	written := old.fillSite()
	init := &kmsg.InitProducerIDRequest{
		TransactionalID: new("job"), TransactionTimeoutMillis: 600_000, ProducerID: -1, ProducerEpoch: -1,
	}
	request[*kmsg.FindCoordinatorResponse](old, 3,
		&kmsg.FindCoordinatorRequest{CoordinatorKey: "job", CoordinatorType: 1})
	producer := request[*kmsg.InitProducerIDResponse](old, 4, init)
	request[*kmsg.AddPartitionsToTxnResponse](old, 3, &kmsg.AddPartitionsToTxnRequest{
		TransactionalID: "job", ProducerID: producer.ProducerID,
		Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: "events", Partitions: []int32{0}}},
	})
	old.expect("produce", old.produce("events", 1), nil)
	old.until("the upload", func() bool { return old.listOffset("events", latestTiered).Offset == siteBatches })

	options := tieredOptions(t, s3, "")
	restoreInto := func(options server.Options) (*restore.Result, error) {
		return server.Restore(context.Background(), options, func(string) {})
	}
	sites, err := server.Sites(t.Context(), options)
	if err != nil || len(sites) != 1 || sites[0].Name != "north-7" || sites[0].Reaches.IsZero() {
		t.Fatalf("the sites are %+v, %v", sites, err)
	}
	// What an interrupted restore leaves is refused by the broker, and cleared by the next restore.
	old.must(os.MkdirAll(filepath.Join(options.DataDir, "logs", "7"), 0o755))
	if _, err := restoreInto(options); err == nil || !strings.Contains(err.Error(), "not empty") {
		t.Errorf("into a directory with logs: %v", err)
	}
	old.must(os.WriteFile(filepath.Join(options.DataDir, "restoring"), nil, 0o644))
	if _, err := server.Start(options); err == nil || !strings.Contains(err.Error(), "skerry restore") {
		t.Errorf("serving an unfinished restore: %v", err)
	}
	restored, err := restoreInto(options)
	old.must(err)
	if restored.Topics != 2 || restored.AbortedTransactions != 1 ||
		!slices.Equal(restored.UntieredTopics, []string{"scratch"}) || restored.ClusterID != sites[0].ClusterID {
		t.Errorf("restored %+v", restored)
	}

	o := startWith(t, options)
	o.expectEvents(written)
	end := o.listOffset("events", -1)
	if end.Offset != siteBatches+2 || end.LeaderEpoch <= old.listOffset("events", -1).LeaderEpoch {
		t.Errorf("the topic ends at %+v; want an abort marker more, and a higher epoch", end)
	}
	o.expectEqual("the start of a topic that was not uploaded", o.listOffset("scratch", -2).Offset, int64(3))
	commit := request[*kmsg.EndTxnResponse](o, 3,
		&kmsg.EndTxnRequest{TransactionalID: "job", ProducerID: producer.ProducerID, Commit: true})
	o.expect("the old producer's commit", commit.ErrorCode, kerr.InvalidProducerIDMapping)
	o.expect("produce", o.produce("events", 1), nil)
	o.until("an upload to the same site", func() bool {
		return o.listOffset("events", latestTiered).Offset == siteBatches+2
	})
}

func TestReadOnlyBroker(t *testing.T) {
	t.Parallel()
	s3 := s3test.Start(t)
	site := startWith(t, tieredOptions(t, s3, "site = 'north-7'"))
	written := site.fillSite()

	options := tieredOptions(t, s3, "")
	options.ReadOnly, options.Admin = true, "127.0.0.1:0"
	o := startWith(t, options)
	o.until("the topics", func() bool { return o.partitionCounts()["events"] == 1 })
	o.expectEvents(written)
	o.expectEqual("recent records", adminJSON[health.TopicDetail](o, "/api/topic?name=events").RecentRecords, int64(0))
	o.expect("produce", o.produce("events", 1), kerr.PolicyViolation)
	o.expect("create", o.tryCreate(topicSpec("mine", 1))[0].ErrorCode, kerr.PolicyViolation)
	request[*kmsg.FindCoordinatorResponse](o, 3, &kmsg.FindCoordinatorRequest{CoordinatorKey: "office"})
	committed := request[*kmsg.OffsetCommitResponse](o, 7, &kmsg.OffsetCommitRequest{Group: "office", Generation: -1,
		Topics: []kmsg.OffsetCommitRequestTopic{
			{Topic: "events", Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: 7}}},
		}})
	o.expect("commit", committed.Topics[0].Partitions[0].ErrorCode, nil)

	o.restart()
	offsets := request[*kmsg.OffsetFetchResponse](o, 7, &kmsg.OffsetFetchRequest{Group: "office"})
	o.expectEqual("its own offset", offsets.Topics[0].Partitions[0].Offset, int64(7))
	request[*kmsg.DeleteTopicsResponse](site, 5, &kmsg.DeleteTopicsRequest{TopicNames: []string{"scratch"}})
	site.create(topicSpec("scratch", 2))
	site.expect("produce", site.produce("events", 1), nil)
	o.until("the site's changes", func() bool {
		return o.partitionCounts()["scratch"] == 2 && o.listOffset("events", -1).Offset == siteBatches+1
	})

	o.stop()
	options.ReadOnly = false
	if _, err := server.Start(options); err == nil || !strings.Contains(err.Error(), "--read-only") {
		t.Errorf("an ordinary broker on its directory: %v", err)
	}
}
