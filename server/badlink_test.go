package server_test

import (
	"fmt"
	"net"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/testkit/badlink"
)

// overLink returns an operator whose connection crosses a link, which has carried a request and is now in the given
// state.
func (o *operator) overLink(state badlink.State) (*operator, *badlink.Link) {
	link, err := badlink.Listen()
	o.must(err)
	o.t.Cleanup(link.Close)
	link.LeadTo(o.broker.Addr())
	far := *o
	far.conn, err = net.Dial("tcp", link.Addr())
	o.must(err)
	o.t.Cleanup(func() { far.conn.Close() })
	far.partitionCounts()
	link.Set(state)
	return &far, link
}

func (o *operator) awaitEnds(stable, end int64) {
	o.t.Helper()
	o.await(fmt.Sprint([2]int64{stable, end}), func() string { return fmt.Sprint(o.ends()) })
}

func (x *transactor) endRequest(commit bool) *kmsg.EndTxnRequest {
	return &kmsg.EndTxnRequest{TransactionalID: x.id, ProducerID: x.producer, ProducerEpoch: x.epoch, Commit: commit}
}

func TestARetryAfterALostReplyChangesNothing(t *testing.T) {
	o := newOperator(t, "")
	o.create(topicSpec("t", 1))
	o.produce("t", 1)
	x := o.transactor("x", 600_000)
	loseReply := func(version int16, req kmsg.Request, stable, end int64) {
		far, link := o.overLink(badlink.State{RepliesStalled: true})
		o.must(far.send(framed(version, req)))
		o.awaitEnds(stable, end)
		link.Set(badlink.State{Down: true})
		o.restart()
	}

	loseReply(12, x.produceRequest(0), 1, 2)
	retry := request[*kmsg.ProduceResponse](o, 12, x.produceRequest(0)).Topics[0].Partitions[0]
	o.expect("the retried write", retry.ErrorCode, nil)
	o.expectEqual("its offset", retry.BaseOffset, int64(1))

	loseReply(5, x.endRequest(true), 3, 3)
	o.expect("the retried commit", x.end(5, true), nil)
	o.expectEqual("the log", outline(o.fetch(fetchAt(readCommitted, 0))[0]),
		"stable 3 of 3, batches [0 1 2], aborted []")
}

func TestLateRequestsOnAnOldConnectionChangeNothing(t *testing.T) {
	o := newOperator(t, "")
	o.create(topicSpec("t", 1))
	x := o.transactor("x", 600_000)
	// holdUp sends a request that the link keeps, and returns the function that lets it arrive.
	holdUp := func(version int16, req kmsg.Request) func() kmsg.Response {
		far, link := o.overLink(badlink.State{Stalled: true})
		o.must(far.send(framed(version, req)))
		return func() kmsg.Response {
			link.Set(badlink.State{})
			resp, err := far.receive(req)
			o.must(err)
			return resp
		}
	}
	written := func(resp kmsg.Response) kmsg.ProduceResponseTopicPartition {
		return resp.(*kmsg.ProduceResponse).Topics[0].Partitions[0]
	}

	overtaken, outlived := holdUp(12, x.produceRequest(0)), holdUp(12, x.produceRequest(0))
	o.expect("the first write", x.produce(12, 0), nil)
	o.expect("the second write", x.produce(12, 0), nil)
	late := written(overtaken())
	o.expect("a write that its retry has overtaken", late.ErrorCode, nil)
	o.expectEqual("its offset", late.BaseOffset, int64(0))

	commit := holdUp(5, x.endRequest(true))
	o.expect("the commit", x.end(5, true), nil)
	o.expect("the next transaction's write", x.produce(12, 0), nil)
	o.expect("a write of the last transaction", written(outlived()).ErrorCode, kerr.InvalidProducerEpoch)
	o.expect("the last transaction's commit", commit().(*kmsg.EndTxnResponse).ErrorCode, kerr.ProducerFenced)
	o.expectEqual("the ends", o.ends(), [2]int64{3, 4})
	o.expect("the abort", x.end(5, false), nil)
	o.expectEqual("the log", outline(o.fetch(fetchAt(readCommitted, 0))[0]),
		"stable 5 of 5, batches [0 1 2 3 4], aborted [3]")
}

// The broker hears nothing more from such a peer, not even that it has gone.
func TestAHalfOpenConnectionHoldsNothingForLong(t *testing.T) {
	o := newSiteOperator(t, "kafka.transaction.abort.timed.out.transaction.cleanup.interval.ms = 50")
	o.create(topicSpec("t", 1))
	far, link := o.overLink(badlink.State{})
	x := far.transactor("x", 500)
	o.expect("a write", x.produce(12, 0), nil)
	link.Set(badlink.State{RepliesStalled: true})
	frame := framed(12, x.produceRequest(0))
	o.must(far.send(frame[:len(frame)-1]))

	o.awaitEnds(2, 2) // the timeout has aborted the transaction
	link.Set(badlink.State{})
	o.reload("kafka.connections.max.idle.ms = 500") // only while no other connection is needed
	far.expectClosed("a connection that fell silent in the middle of a request")
	o.reload("# the defaults")
	o.expectEqual("the log", outline(o.another().fetch(fetchAt(readCommitted, 0))[0]),
		"stable 2 of 2, batches [0 1], aborted [0]")
}
