package server_test

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/protocol"
)

const readUncommitted, readCommitted = 0, 1

func fetchAt(isolation int8, offset int64) *kmsg.FetchRequest {
	req := fetchFrom("t", offset)
	req.IsolationLevel = isolation
	return req
}

// outline gives a partition's ends, the offsets of its batches and where its aborted transactions start.
func outline(p kmsg.FetchResponseTopicPartition) string {
	var offsets, aborted []int64
	for rest := protocol.Batch(p.RecordBatches); len(rest) > 0; rest = rest[rest.Size():] {
		offsets = append(offsets, rest.BaseOffset())
	}
	for _, a := range p.AbortedTransactions {
		aborted = append(aborted, a.FirstOffset)
	}
	return fmt.Sprintf("stable %d of %d, batches %v, aborted %v", p.LastStableOffset, p.HighWatermark, offsets, aborted)
}

func (o *operator) offsetAt(isolation int8, timestamp int64) int64 {
	return request[*kmsg.ListOffsetsResponse](o, 7, &kmsg.ListOffsetsRequest{
		ReplicaID: -1, IsolationLevel: isolation,
		Topics: []kmsg.ListOffsetsRequestTopic{
			{
				Topic: "t", Partitions: []kmsg.ListOffsetsRequestTopicPartition{
					{CurrentLeaderEpoch: -1, Timestamp: timestamp},
				},
			},
		},
	}).Topics[0].Partitions[0].Offset
}

func TestReadCommittedStopsAtOpenTransactionsAndListsAbortedOnes(t *testing.T) {
	o := newOperator(t, "")
	o.create(topicSpec("t", 1))
	aborting, open := o.transactor("aborting", 60_000), o.transactor("open", 60_000)
	o.expect("the record at 0", aborting.produce(12, 0), nil)
	o.store(produceTo("t", -1, batchOf(nil)))
	o.expect("the record at 2", open.produce(12, 0), nil)
	o.expect("the marker at 3", aborting.end(5, false), nil)
	for range 2 {
		o.expectEqual("committed", outline(o.fetch(fetchAt(readCommitted, 1))[0]),
			"stable 2 of 4, batches [1], aborted [0]")
		o.expectEqual("past the stable offset", outline(o.fetch(fetchAt(readCommitted, 3))[0]),
			"stable 2 of 4, batches [], aborted []")
		o.expectEqual("uncommitted", outline(o.fetch(fetchAt(readUncommitted, 1))[0]),
			"stable 2 of 4, batches [1 2 3], aborted []")
		o.expectEqual("the latest offsets", [2]int64{o.offsetAt(readCommitted, -1), o.offsetAt(readUncommitted, -1)},
			[2]int64{2, 4})
		o.restart()
	}

	var producers []string
	for _, p := range request[*kmsg.DescribeProducersResponse](o, 0, &kmsg.DescribeProducersRequest{
		Topics: []kmsg.DescribeProducersRequestTopic{{Topic: "t", Partitions: []int32{0}}},
	}).Topics[0].Partitions[0].ActiveProducers {
		producers = append(producers,
			fmt.Sprint(p.ProducerEpoch, p.LastSequence, p.CoordinatorEpoch, p.CurrentTxnStartOffset))
	}
	o.expectEqual("epoch, sequence, coordinator and start", fmt.Sprintf("%q", producers), `["1 -1 0 -1" "0 0 -1 2"]`)
}

func TestAReadCommittedLongPollEndsWithTheTransaction(t *testing.T) {
	o := newOperator(t, "")
	o.create(topicSpec("t", 1))
	x := o.transactor("x", 60_000)
	o.expect("the first record", x.produce(12, 0), nil)
	o.expectEqual("a lookup by time", [2]int64{o.offsetAt(readCommitted, 0), o.offsetAt(readUncommitted, 0)},
		[2]int64{-1, 0})

	consumer, poll := o.another(), fetchAt(readCommitted, 0)
	poll.MaxWaitMillis = 600_000
	o.must(consumer.send(framed(12, poll)))
	o.expect("the second record", x.produce(12, 0), nil)
	o.expect("the commit", x.end(5, true), nil)
	resp, err := consumer.receive(poll)
	o.must(err)
	o.expectEqual("the answer", outline(resp.(*kmsg.FetchResponse).Topics[0].Partitions[0]),
		"stable 3 of 3, batches [0 1 2], aborted []")
}
