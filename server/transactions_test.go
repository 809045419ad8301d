package server_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"skerry/internal/catalog/topicname"
)

const longTimeoutMillis = 600_000

// inBothFlows gives a test the options of a client that enrols its partitions, and then of one that follows KIP-890.
func inBothFlows(t *testing.T, test func(o *operator, ctx context.Context, flow []kgo.Opt)) {
	t.Helper()
	t.Parallel()
	for name, versions := range map[string]*kversion.Versions{"older": kversion.V2_8_0(), "KIP-890": kversion.Tip()} {
		t.Run(name, func(t *testing.T) {
			o := newOperator(t, noJoinDelay)
			o.create(topicSpec("in", 1), topicSpec("t", 1))
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			test(o, ctx, []kgo.Opt{
				kgo.SeedBrokers(o.broker.Addr()), kgo.MaxVersions(versions), kgo.DefaultProduceTopic("t"),
				kgo.TransactionalID("x"),
			})
			raised := (&transactor{o: o, id: "x"}).describe().ProducerEpoch > 2
			o.expectEqual("each transaction raised the epoch", raised, name == "KIP-890")
		})
	}
}

// committedValues reads "t" with read_committed, up to and including last.
func (o *operator) committedValues(ctx context.Context, last string) (values []string) {
	o.t.Helper()
	consumer, err := kgo.NewClient(kgo.SeedBrokers(o.broker.Addr()), kgo.ConsumeTopics("t"),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	o.must(err)
	defer consumer.Close()
	for !slices.Contains(values, last) {
		fetches := consumer.PollFetches(ctx)
		o.must(fetches.Err())
		fetches.EachRecord(func(r *kgo.Record) { values = append(values, string(r.Value)) })
	}
	return values
}

func TestClientsCommitAbortAndFence(t *testing.T) {
	inBothFlows(t, func(o *operator, ctx context.Context, flow []kgo.Opt) {
		begin := func(client *kgo.Client, value string) *kgo.Client {
			o.must(client.BeginTransaction())
			o.must(client.ProduceSync(ctx, kgo.StringRecord(value)).FirstErr())
			return client
		}
		var clients [2]*kgo.Client
		for i := range clients {
			var err error
			clients[i], err = kgo.NewClient(flow...)
			o.must(err)
			defer clients[i].Close()
		}
		o.must(begin(clients[0], "first").EndTransaction(ctx, kgo.TryCommit))
		o.must(begin(clients[0], "aborted").EndTransaction(ctx, kgo.TryAbort))
		begin(clients[0], "fenced")
		begin(clients[1], "last")
		if err := clients[0].EndTransaction(ctx, kgo.TryCommit); !errors.Is(err, kerr.ProducerFenced) {
			o.t.Errorf("the fenced producer's commit got %v", err)
		}
		o.must(clients[1].EndTransaction(ctx, kgo.TryCommit))
		o.restart()
		o.expectEqual("values", o.committedValues(ctx, "last"), []string{"first", "last"})
	})
}

func TestClientsCopyATopicExactlyOnce(t *testing.T) {
	inBothFlows(t, func(o *operator, ctx context.Context, flow []kgo.Opt) {
		o.expect("the input", o.produce("in", 4), nil)
		session, err := kgo.NewGroupTransactSession(append(flow, kgo.ConsumerGroup("g"), kgo.ConsumeTopics("in"),
			kgo.FetchMaxWait(50*time.Millisecond))...)
		o.must(err)
		defer session.Close()
		for attempt, copied := 0, 0; copied < 4; attempt++ {
			fetches := session.PollRecords(ctx, 1)
			o.must(fetches.Err())
			o.must(session.Begin())
			o.must(session.ProduceSync(ctx, kgo.StringRecord(fmt.Sprint(fetches.Records()[0].Offset))).FirstErr())
			committed, err := session.End(ctx, attempt%3 != 1)
			o.must(err)
			if committed {
				copied++
			}
		}
		o.expectEqual("values", o.committedValues(ctx, "3"), []string{"0", "1", "2", "3"})
		o.expectEqual("offsets", fetchOffsets(o, 8, "g", nil)[0][:4], "0 4 ")
	})
}

func TestTransactionErrorsFollowTheRequestVersion(t *testing.T) {
	o := newOperator(t, "")
	o.create(topicSpec("t", 2))
	old, x := o.transactor("x", longTimeoutMillis), o.transactor("x", longTimeoutMillis)
	other := &transactor{o: o, id: "y", producer: x.producer, epoch: x.epoch}
	for want, codes := range map[*kerr.Error][]int16{
		kerr.InvalidProducerEpoch: {
			old.init(3, 1), old.enrol(1, 0)[0], old.enrolOffsets(1), old.end(1, false),
			old.produce(3, 0), old.produce(12, 0), old.sendOffset(0, old.offsetRequest(1)),
			old.sendOffset(5, old.offsetRequest(1)),
		},
		kerr.ProducerFenced: {
			old.init(4, 1), old.enrol(2, 0)[0], old.enrolOffsets(2), old.end(2, false), old.end(5, false),
		},
		kerr.InvalidProducerIDMapping: {
			other.enrol(0, 0)[0], other.enrolOffsets(0), other.end(0, true), other.produce(12, 0),
		},
		kerr.InvalidTxnState: {
			x.produce(10, 0), x.sendOffset(3, x.offsetRequest(1)), x.end(4, false), x.end(5, true),
		},
		kerr.TransactionAbortable:      {x.produce(11, 0), x.sendOffset(4, x.offsetRequest(1))},
		kerr.InvalidTransactionTimeout: {x.init(0, 0), x.init(5, 900_001)},
		kerr.OperationNotAttempted:     {x.enrol(3, 0, 2)[0]},
		kerr.UnknownTopicOrPartition:   {x.enrol(3, 0, 2)[1]},
		kerr.UnknownTopicID:            {x.sendOffset(6, x.offsetRequest(1))},
	} {
		for i, code := range codes {
			o.expect(i, code, want)
		}
	}
	nameless := x.produceRequest(0)
	nameless.TransactionID = nil
	o.expect("no id", o.store(nameless)[0].ErrorCode, kerr.TransactionalIDAuthorizationFailed)
	nameless.TransactionID = new("")
	o.expect("an empty id", o.store(nameless)[0].ErrorCode, kerr.InvalidRequest)
	o.expectEqual("after the refusals", []any{x.describe().State, o.ends()}, []any{"Empty", [2]int64{}})

	o.expect("a plain record", o.produce("t", 1), nil)
	x.sequences[0] = 1
	o.expect("a second batch before the first", x.produce(12, 0), kerr.OutOfOrderSequenceNumber)
}

func TestOffsetsInATransaction(t *testing.T) {
	o := newOperator(t, noJoinDelay)
	topicID := o.create(topicSpec("t", 1))[0].TopicID
	x := o.transactor("x", longTimeoutMillis)
	for version := range int16(7) {
		req := x.offsetRequest(int64(version))
		req.Topics[0].TopicID = topicID
		if version < 5 {
			o.expect("AddOffsetsToTxn", x.enrolOffsets(version), nil)
		}
		o.expect(version, x.sendOffset(version, req), nil)
		if version == 3 {
			o.restart()
		}
		o.expect("a stable fetch", o.groupOffset(true).ErrorCode, kerr.UnstableOffsetCommit)
		o.expectEqual("the offset before the end", o.groupOffset(false).Offset, int64(version-1))
		o.expect("EndTxn", x.end(min(version, 5), true), nil)
		o.expectEqual("the offset", o.groupOffset(true).Offset, int64(version))
	}

	member := settleGroup(o, "g", "t")
	for _, c := range []struct {
		group, member string
		generation    int32
		want          *kerr.Error
	}{
		{"g", "", -1, nil},
		{"g", member, 1, nil},
		{"g", member, 2, kerr.IllegalGeneration},
		{"g", "other", 1, kerr.UnknownMemberID},
		{"missing", member, 1, kerr.IllegalGeneration},
		{"", "", -1, kerr.InvalidGroupID},
	} {
		req := x.offsetRequest(99)
		req.Group, req.MemberID, req.Generation = c.group, c.member, c.generation
		o.expect(c, x.sendOffset(5, req), c.want)
	}
	o.expect("the abort", x.end(5, false), nil)
	o.restart()
	o.expectEqual("the offset after an abort", o.groupOffset(true).Offset, int64(6))
}

func TestOneRecordEnrolsAllPartitionsOfARequest(t *testing.T) {
	o := newOperator(t, "")
	o.create(topicSpec("t", 4, "skerry.durability", "async"))
	x := o.transactor("x", longTimeoutMillis)
	for _, p := range request[*kmsg.ProduceResponse](o, 12, x.produceRequest(3, 0, 1)).Topics[0].Partitions {
		o.expect(p.Partition, p.ErrorCode, nil)
	}
	o.expectEqual("ends, which are durable although the topic is async", o.ends(), [2]int64{0, 1})
	o.expectEqual("partitions", x.describe().Topics[0].Partitions, []int32{0, 1, 3})
	o.expectEqual("records of state", o.fetch(fetchFrom("__transaction_state", 0))[0].HighWatermark, int64(2))
}

func TestATransactionTimesOut(t *testing.T) {
	o := newOperator(t, "transaction.abort.timed.out.transaction.cleanup.interval.ms = 5")
	o.create(topicSpec("t", 1))
	x := o.transactor("x", 1)
	o.expect("Produce", x.produce(12, 0), nil)
	wait := fetchFrom("t", 0)
	wait.IsolationLevel, wait.MaxWaitMillis = 1, 30_000
	o.expectEqual("aborted", o.fetch(wait)[0].AbortedTransactions,
		[]kmsg.FetchResponseTopicPartitionAbortedTransaction{{ProducerID: x.producer}})
	o.expect("a late write", x.produce(12, 0), kerr.InvalidProducerEpoch)
	o.expect("a late commit", x.end(5, true), kerr.InvalidTxnState)
	o.expect("recovery", x.init(5, longTimeoutMillis), nil)
	o.expect("the next write", x.produce(12, 0), nil)
}

func TestListTransactions(t *testing.T) {
	o := newOperator(t, "")
	o.create(topicSpec("t", 1))
	idle, busy := o.transactor("app-idle", longTimeoutMillis), o.transactor("app-busy", longTimeoutMillis)
	o.expect("Produce", busy.produce(12, 0), nil)
	type filter = kmsg.ListTransactionsRequest
	for want, req := range map[string]filter{
		"app-busy Ongoing app-idle Empty": {DurationFilterMillis: -1, TransactionalIDPattern: new("app|app-.*")},
		"app-busy Ongoing ongoing": {
			DurationFilterMillis: -1, StateFilters: []string{"Ongoing", "ongoing", "PrepareAbort"},
		},
		"app-idle Empty": {DurationFilterMillis: -1, ProducerIDFilters: []int64{idle.producer, -5}},
		"": {
			DurationFilterMillis: longTimeoutMillis, TransactionalIDPattern: new("app-busy|app"),
		},
	} {
		resp := request[*kmsg.ListTransactionsResponse](o, 2, &req)
		slices.SortFunc(resp.TransactionStates, func(a, b kmsg.ListTransactionsResponseTransactionState) int {
			return strings.Compare(a.TransactionalID, b.TransactionalID) // As in Kafka, they come in no order.
		})
		var got []string
		for _, listed := range resp.TransactionStates {
			got = append(got, listed.TransactionalID, listed.TransactionState)
		}
		o.expectEqual("listed, and unknown states", strings.Join(append(got, resp.UnknownStateFilters...), " "), want)
	}
	o.expectEqual("in version 0", len(request[*kmsg.ListTransactionsResponse](o, 0, &filter{}).TransactionStates), 2)
	long := strings.Repeat(".{0,1000}", 100)
	o.expect("a pattern that repeats make long", request[*kmsg.ListTransactionsResponse](o, 2,
		&filter{TransactionalIDPattern: &long}).ErrorCode, kerr.InvalidRegularExpression)
	o.expect("a bad pattern", request[*kmsg.ListTransactionsResponse](o, 2,
		&filter{TransactionalIDPattern: new("(")}).ErrorCode, kerr.InvalidRegularExpression)
	o.expect("an unknown id", (&transactor{o: o, id: "none"}).describe().ErrorCode, kerr.TransactionalIDNotFound)
}

func TestAnOperatorAbortsTheWholeTransaction(t *testing.T) {
	o := newOperator(t, "")
	o.create(topicSpec("t", 2))
	x := o.transactor("x", longTimeoutMillis)
	o.expectEqual("codes", []int16{x.produce(12, 1), x.end(5, true), x.produce(12, 0), x.produce(12, 1)},
		make([]int16, 4))
	type marker = kmsg.WriteTxnMarkersRequestMarker
	write := func(partition int32, m marker) int16 {
		m.ProducerID, m.Topics =
			x.producer, []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: "t", Partitions: []int32{partition}}}
		return request[*kmsg.WriteTxnMarkersResponse](o, 2,
			&kmsg.WriteTxnMarkersRequest{Markers: []marker{m}}).Markers[0].Topics[0].Partitions[0].ErrorCode
	}
	o.expect("an old epoch", write(1, marker{}), kerr.InvalidProducerEpoch)
	o.expect("the same epoch under KIP-890", write(1, marker{ProducerEpoch: 1, TransactionVersion: 2}),
		kerr.InvalidProducerEpoch)
	o.expect("an old coordinator", write(1, marker{ProducerEpoch: 1, CoordinatorEpoch: -1}),
		kerr.TransactionCoordinatorFenced)
	o.expect("no such partition", write(2, marker{ProducerEpoch: 1}), kerr.UnknownTopicOrPartition)
	o.expect("a commit", write(1, marker{ProducerEpoch: 1, Committed: true}), kerr.ClusterAuthorizationFailed)
	o.expectEqual("ends before", o.ends(), [2]int64{0, 1})
	o.expect("the abort", write(1, marker{ProducerEpoch: 1}), nil)
	o.expectEqual("ends of the other partition", o.ends(), [2]int64{2, 2})
	o.expect("the producer's commit", x.end(5, true), kerr.InvalidTxnState)
}

// As in Kafka, a client may enrol an internal topic, though it cannot write to one. That leaves a marker there.
func TestAMarkerInAnInternalTopicDoesNotStopTheNextStart(t *testing.T) {
	o := newOperator(t, "")
	o.create(topicSpec("t", 1))
	x := o.transactor("x", 60_000)
	o.expect("AddOffsetsToTxn", x.enrolOffsets(3), nil)
	o.expect("TxnOffsetCommit", x.sendOffset(3, x.offsetRequest(7)), nil)
	o.expect("ShareGroupHeartbeat", request[*kmsg.ShareGroupHeartbeatResponse](o, 1, &kmsg.ShareGroupHeartbeatRequest{
		GroupID: "workers", MemberID: "a", SubscribedTopicNames: []string{"t"},
	}).ErrorCode, nil)
	enrol := &kmsg.AddPartitionsToTxnRequest{TransactionalID: x.id, ProducerID: x.producer, ProducerEpoch: x.epoch}
	for _, name := range []string{topicname.Offsets, topicname.Transactions, topicname.Share} {
		enrol.Topics = append(enrol.Topics, kmsg.AddPartitionsToTxnRequestTopic{Topic: name, Partitions: []int32{0}})
	}
	for _, topic := range request[*kmsg.AddPartitionsToTxnResponse](o, 3, enrol).Topics {
		o.expect(topic.Topic, topic.Partitions[0].ErrorCode, nil)
	}
	o.expect("EndTxn", x.end(3, true), nil)

	o.restart()
	o.expectEqual("the group's offset", o.groupOffset(true).Offset, int64(7))
	o.expectEqual("the transaction", x.describe().State, "CompleteCommit")
	o.expectEqual("the groups", len(request[*kmsg.ListGroupsResponse](o, 5, &kmsg.ListGroupsRequest{}).Groups), 2)
}
