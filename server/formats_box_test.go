package server_test

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"slices"
	"testing"

	"github.com/minio/minio-go/v7"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/testkit/formattest"
	"skerry/internal/testkit/s3test"
	"skerry/protocol"
	"skerry/server"
)

// timeless has nothing expire during a test, however old a fixture is by then.
const timeless = `
[kafka]
log.retention.check.interval.ms = "1d"
offsets.retention.check.interval.ms = "1d"
producer.id.expiration.check.interval.ms = "1d"
transaction.abort.timed.out.transaction.cleanup.interval.ms = "1d"
transaction.remove.expired.transaction.cleanup.interval.ms = "1d"
group.consumer.max.session.timeout.ms = "1d"
group.consumer.session.timeout.ms = "1d"
`

const siteConfig = `
site = "north-7"
[[listener]]
address = "127.0.0.1:0"
[[listener]]
address = "127.0.0.1:0"
sasl = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"]
[security]
acls = true
` + timeless + `
super.users = "User:ANONYMOUS"
connection.failed.authentication.delay.ms = 0
group.initial.rebalance.delay.ms = 0
group.consumer.assignment.interval.ms = 0
log.cleaner.backoff.ms = 50
`

// smallDisk gives a new directory the smallest journal.
const smallDisk = "[storage]\ndisk_budget = '128MiB'\n"

// siteOptions are those of the fixture's box. More keys of [storage], and sections, may follow.
func siteOptions(dir string, s3 *s3test.Server, more string) server.Options {
	return server.Options{
		DataDir: dir, Admin: "127.0.0.1:0",
		Config: siteConfig + s3.TOML() + "upload_interval = '100ms'\n" + smallDisk + more,
	}
}

func officeOptions(dir string, s3 *s3test.Server) server.Options {
	options := siteOptions(dir, s3, "")
	options.ReadOnly = true
	return options
}

func restoredOptions(t *testing.T, f formattest.Fixture) server.Options {
	return siteOptions(f.Unpack(t, formattest.Restored), bucketFrom(t, f, formattest.RestoredBucket), "")
}

func upstreamOptions(dir string) server.Options {
	return server.Options{DataDir: dir, Listen: "127.0.0.1:0", Admin: "off", Config: timeless + smallDisk}
}

func forwardingTo(upstream *operator) string {
	return fmt.Sprintf("[[forward]]\nbrokers = [%q]\ntopics = ['alarms']\nlinger = '1ms'\n", upstream.broker.Addr())
}

// atLogins returns an operator whose further connections go to the listener with SASL.
func (o *operator) atLogins() *operator {
	other := *o
	other.address = o.broker.ListenerAddr(1)
	return &other
}

func bucketClient(t *testing.T, s3 *s3test.Server) *minio.Client {
	client, err := minio.New(s3.Endpoint[len("http://"):], &minio.Options{Region: "us-east-1"})
	if err != nil {
		t.Fatal(err)
	}
	return client
}

// bucketFrom starts an S3 server with the objects of an archive.
func bucketFrom(t *testing.T, f formattest.Fixture, archive string) *s3test.Server {
	s3 := s3test.Start(t)
	client := bucketClient(t, s3)
	f.Walk(t, archive, func(key string, data []byte) { putObject(t, client, s3.Bucket, key, data) })
	return s3
}

func putObject(t *testing.T, client *minio.Client, bucket, key string, data []byte) {
	_, err := client.PutObject(t.Context(), bucket, key, bytes.NewReader(data), int64(len(data)),
		minio.PutObjectOptions{})
	if err != nil {
		t.Fatal(err)
	}
}

func objectsOf(t *testing.T, s3 *s3test.Server) formattest.Files {
	client, files := bucketClient(t, s3), formattest.Files{}
	for listed := range client.ListObjectsIter(t.Context(), s3.Bucket, minio.ListObjectsOptions{Recursive: true}) {
		object, err := client.GetObject(t.Context(), s3.Bucket, listed.Key, minio.GetObjectOptions{})
		if err == nil {
			files[listed.Key], err = io.ReadAll(object)
		}
		if listed.Err != nil || err != nil {
			t.Fatal(listed.Err, err)
		}
	}
	return files
}

// awaitUpload returns once the bucket has all that came before the end of a topic.
func (o *operator) awaitUpload(topic string) {
	last := o.listOffset(topic, -1).Offset - 1
	o.until("the upload of "+topic, func() bool { return o.listOffset(topic, latestTiered).Offset == last })
}

// followSite returns once a read-only broker shows the site's topics, and has a group of its own.
func (o *operator) followSite() {
	o.until("the site's topics", func() bool { return o.partitionCounts()["events"] > 0 })
	o.commitAt("reports", "events", 2, 0)
}

// shareMember works on partition 0 of "jobs".
type shareMember struct {
	o     *operator
	group string
	topic [16]byte
	epoch int32
}

func (o *operator) shareMember(group string) *shareMember {
	return &shareMember{
		o: o, group: group, topic: request[*kmsg.MetadataResponse](o, 13, metadataOf("jobs")).Topics[0].TopicID,
	}
}

// take acquires at least so many records, and returns how often each has been delivered, by value.
func (m *shareMember) take(count int) map[string]int16 {
	m.o.t.Helper()
	taken := map[string]int16{}
	m.o.until("records of the queue", func() bool {
		resp := request[*kmsg.ShareFetchResponse](m.o, 2, &kmsg.ShareFetchRequest{
			GroupID: &m.group, MemberID: new("m"), ShareSessionEpoch: m.epoch, MaxWaitMillis: 100, MaxBytes: 1 << 20,
			MaxRecords: 100,
			Topics: []kmsg.ShareFetchRequestTopic{
				{TopicID: m.topic, Partitions: make([]kmsg.ShareFetchRequestTopicPartition, 1)},
			},
		})
		m.o.must(kerr.ErrorForCode(resp.ErrorCode))
		m.epoch++
		for _, t := range resp.Topics {
			values := m.o.valuesByOffset(t.Partitions[0].Records)
			for _, run := range t.Partitions[0].AcquiredRecords {
				for offset := run.FirstOffset; offset <= run.LastOffset; offset++ {
					taken[values[offset]] = run.DeliveryCount
				}
			}
		}
		return len(taken) >= count
	})
	return taken
}

func (m *shareMember) acknowledge(answers map[int64]kgo.AckStatus) {
	var batches []kmsg.ShareAcknowledgeRequestTopicPartitionAcknowledgementBatch
	for _, offset := range slices.Sorted(maps.Keys(answers)) {
		batches = append(batches, kmsg.ShareAcknowledgeRequestTopicPartitionAcknowledgementBatch{
			FirstOffset: offset, LastOffset: offset, AcknowledgeTypes: []int8{int8(answers[offset])},
		})
	}
	resp := request[*kmsg.ShareAcknowledgeResponse](m.o, 2, &kmsg.ShareAcknowledgeRequest{
		GroupID: &m.group, MemberID: new("m"), ShareSessionEpoch: m.epoch,
		Topics: []kmsg.ShareAcknowledgeRequestTopic{
			{
				TopicID: m.topic, Partitions: []kmsg.ShareAcknowledgeRequestTopicPartition{
					{AcknowledgementBatches: batches},
				},
			},
		},
	})
	m.epoch++
	m.o.expect("acknowledge", resp.Topics[0].Partitions[0].ErrorCode, nil)
}

func (o *operator) valuesByOffset(batches protocol.Batch) map[int64]string {
	values := map[int64]string{}
	for ; len(batches) > 0; batches = batches[batches.Size():] {
		o.must(batches[:batches.Size()].Records(func(r protocol.Record) bool {
			values[r.Offset] = string(r.Value)
			return true
		}))
	}
	return values
}
