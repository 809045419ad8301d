package server_test

import (
	"context"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/testkit/s3test"
	"skerry/server"
)

func shareClient(t *testing.T, b *server.Broker, opts ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(opts, kgo.SeedBrokers(b.Addr()), kgo.DefaultProduceTopic("jobs"),
		kgo.FetchMaxWait(100*time.Millisecond))...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return client
}

// takeJobs accepts records until it has seen count, but releases those with the value "again".
func takeJobs(ctx context.Context, t *testing.T, b *server.Broker, count int) (values []string) {
	member := shareClient(t, b, kgo.ShareGroup("workers"), kgo.ConsumeTopics("jobs"))
	defer member.Close()
	for len(values) < count && ctx.Err() == nil {
		for _, r := range member.PollFetches(ctx).Records() {
			values = append(values, string(r.Value))
			if string(r.Value) != "again" || r.DeliveryCount() > 1 {
				r.Ack(kgo.AckAccept)
			}
		}
	}
	return slices.Sorted(slices.Values(values))
}

func TestAQueueIsRestoredFromTheBucket(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	s3 := s3test.Start(t)
	old := startWith(t, tieredOptions(t, s3, "site = 'north-7'"))
	producer := shareClient(t, old.broker)
	admin := kadm.NewClient(producer)
	_, err := admin.CreateTopic(ctx, 1, 1, nil, "jobs")
	old.must(err)
	_, err = admin.AlterShareGroupOffsets(ctx, "workers", kadm.Offsets{"jobs": {0: {Topic: "jobs"}}})
	old.must(err)
	later := kgo.StringRecord("later")
	later.Headers = []kgo.RecordHeader{{Key: "skerry-delay", Value: []byte("3s")}}
	old.must(producer.ProduceSync(ctx, later, kgo.StringRecord("done"), kgo.StringRecord("again")).FirstErr())
	first := takeJobs(ctx, t, old.broker, 2)
	old.must(producer.ProduceSync(ctx, kgo.StringRecord("last")).FirstErr())
	old.until("the upload", func() bool { return old.listOffset("jobs", latestTiered).Offset == 3 })

	options := tieredOptions(t, s3, "")
	_, err = server.Restore(ctx, options, func(string) {})
	old.must(err)
	rest := takeJobs(ctx, t, startWith(t, options).broker, 5-len(first))
	old.expectEqual("the records of both boxes", slices.Sorted(slices.Values(append(first, rest...))),
		[]string{"again", "again", "done", "last", "later"})
}

func TestALostConnectionUsesUpAnAttemptAndARestartDoesNot(t *testing.T) {
	o := newOperator(t, "")
	admin := kadm.NewClient(shareClient(t, o.broker))
	topic, err := admin.CreateTopic(t.Context(), 1, 1, nil, "jobs")
	o.must(err)
	_, err = admin.AlterShareGroupOffsets(t.Context(), "workers", kadm.Offsets{"jobs": {0: {Topic: "jobs"}}})
	o.must(err)
	o.expect("produce", o.produce("jobs", 1), nil)
	deliveries := func(member string) int16 {
		return request[*kmsg.ShareFetchResponse](o, 2, &kmsg.ShareFetchRequest{
			GroupID: new("workers"), MemberID: &member, MaxWaitMillis: 20_000, MaxBytes: 1 << 20, MaxRecords: 1,
			Topics: []kmsg.ShareFetchRequestTopic{
				{TopicID: topic.ID, Partitions: make([]kmsg.ShareFetchRequestTopicPartition, 1)},
			},
		}).Topics[0].Partitions[0].AcquiredRecords[0].DeliveryCount
	}
	o.expectEqual("at first", deliveries("a"), int16(1))
	o.must(o.conn.Close())
	o.conn, err = net.Dial("tcp", o.broker.Addr())
	o.must(err)
	o.expectEqual("after a lost connection", deliveries("b"), int16(2))
	o.must(o.broker.Close())
	o.stop()
	o.start()
	o.expectEqual("after a restart", deliveries("c"), int16(2))
}
