//go:build conformance

package differential

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// compareInBothFlows plays a scenario for each version of TxnOffsetCommit, which transactor matches with the other
// APIs. The rounds take turns, because Kafka checks concurrent writes together and words all its refusals for one's
// version.
func compareInBothFlows(t *testing.T, scenario func(*client)) {
	t.Helper()
	var turn sync.Mutex
	compare(t, apis(kmsg.TxnOffsetCommit), func(c *client) {
		turn.Lock()
		defer turn.Unlock()
		scenario(c)
	})
}

// transactor is a client's side of a transactional producer.
type transactor struct {
	c        *client
	name     string
	id       int64
	epoch    int16
	next     map[partition]int32
	implicit bool // follows KIP-890
}

// transactor starts a producer, with the versions that a client of one age would use together.
func (c *client) transactor(short string) *transactor {
	age := c.version(kmsg.TxnOffsetCommit)
	c.use(kmsg.Produce, 7+age)
	for _, key := range apis(kmsg.InitProducerID, kmsg.AddPartitionsToTxn, kmsg.AddOffsetsToTxn, kmsg.EndTxn) {
		c.use(key, min(age, shared(key).max))
	}
	x := &transactor{c: c, name: c.name(short), implicit: age >= 5}
	x.start("start")
	return x
}

// start notes the first answer that is not CONCURRENT_TRANSACTIONS, which only Kafka gives.
func (x *transactor) start(name string) {
	request := &kmsg.InitProducerIDRequest{
		TransactionalID: &x.name, TransactionTimeoutMillis: 120_000, ProducerID: -1, ProducerEpoch: -1,
	}
	var response *kmsg.InitProducerIDResponse
	x.c.until("the last transaction has ended", func() bool {
		response = x.c.quietly(request).(*kmsg.InitProducerIDResponse)
		return response.ErrorCode != kerr.ConcurrentTransactions.Code
	})
	x.c.must(kerr.ErrorForCode(response.ErrorCode))
	x.id, x.epoch, x.next = response.ProducerID, response.ProducerEpoch, map[partition]int32{}
	x.c.alias("producer", fmt.Sprint(x.id), x.c.normalText(x.name))
	x.c.steps = append(x.c.steps, step{name, api{kmsg.InitProducerID, response.Version}, x.c.describe(response)})
}

func (x transactor) addPartitions(partitions ...partition) *kmsg.AddPartitionsToTxnRequest {
	request := &kmsg.AddPartitionsToTxnRequest{TransactionalID: x.name, ProducerID: x.id, ProducerEpoch: x.epoch}
	batched := kmsg.AddPartitionsToTxnRequestTransaction{
		TransactionalID: x.name, ProducerID: x.id, ProducerEpoch: x.epoch,
	}
	byTopic(partitions, func(t topic, run []partition) {
		added := kmsg.AddPartitionsToTxnRequestTopic{Topic: t.name, Partitions: indexes(run)}
		request.Topics, batched.Topics =
			append(request.Topics, added), append(batched.Topics, kmsg.AddPartitionsToTxnRequestTransactionTopic(added))
	})
	request.Transactions = append(request.Transactions, batched)
	return request
}

func (x transactor) addOffsets(group string) *kmsg.AddOffsetsToTxnRequest {
	return &kmsg.AddOffsetsToTxnRequest{TransactionalID: x.name, ProducerID: x.id, ProducerEpoch: x.epoch, Group: group}
}

func (x transactor) produce(p partition) *kmsg.ProduceRequest {
	b := values(x.c.normalText(x.name)).from(x.id, x.epoch, x.next[p])
	b.Attributes |= 0x10
	return with(produce(b.bytes(), p), func(r *kmsg.ProduceRequest) { r.TransactionID = &x.name })
}

// commit turns a plain commit into one within the transaction.
func (x transactor) commit(plain *kmsg.OffsetCommitRequest) *kmsg.TxnOffsetCommitRequest {
	return &kmsg.TxnOffsetCommitRequest{
		TransactionalID: x.name, ProducerID: x.id, ProducerEpoch: x.epoch,
		Group: plain.Group, Generation: plain.Generation, MemberID: plain.MemberID, InstanceID: plain.InstanceID,
		Topics: each(plain.Topics, func(t kmsg.OffsetCommitRequestTopic) kmsg.TxnOffsetCommitRequestTopic {
			return kmsg.TxnOffsetCommitRequestTopic{
				Topic: t.Topic, TopicID: t.TopicID,
				Partitions: each(t.Partitions,
					func(p kmsg.OffsetCommitRequestTopicPartition) kmsg.TxnOffsetCommitRequestTopicPartition {
						return kmsg.TxnOffsetCommitRequestTopicPartition{
							Partition: p.Partition, Offset: p.Offset, LeaderEpoch: p.LeaderEpoch,
						}
					}),
			}
		}),
	}
}

func (x transactor) endRequest(commit bool) *kmsg.EndTxnRequest {
	return &kmsg.EndTxnRequest{TransactionalID: x.name, ProducerID: x.id, ProducerEpoch: x.epoch, Commit: commit}
}

func (x transactor) describe() *kmsg.DescribeTransactionsRequest {
	return &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{x.name}}
}

func (x *transactor) write(p partition) {
	if !x.implicit {
		x.c.ask("enrol", x.addPartitions(p))
	}
	x.c.must(kerr.ErrorForCode(
		x.c.ask("write", x.produce(p)).(*kmsg.ProduceResponse).Topics[0].Partitions[0].ErrorCode))
	x.next[p]++
}

// end also waits for the markers, which Kafka writes after it has answered.
func (x *transactor) end(name string, commit bool) {
	response := x.c.ask(name, x.endRequest(commit)).(*kmsg.EndTxnResponse)
	if response.ErrorCode == 0 && x.implicit {
		x.epoch, x.next = response.ProducerEpoch, map[partition]int32{}
	}
	x.c.until("the markers are written", func() bool {
		return !strings.HasPrefix(
			x.c.quietly(x.describe()).(*kmsg.DescribeTransactionsResponse).TransactionStates[0].State, "Prepare")
	})
}

func committedOnly(r *kmsg.FetchRequest) { r.IsolationLevel = 1 }

func TestReadCommittedStopsAtOpenTransactionsAndListsAbortedOnes(t *testing.T) {
	compareInBothFlows(t, func(c *client) {
		t, a, b := c.topic("t", 1), c.transactor("a"), c.transactor("b")
		look := func(name string) {
			for offset := range c.endOffset(t.p(0)) + 1 {
				c.ask(fmt.Sprint(name, ", committed from ", offset), with(fetch(t.at(0, offset)), committedOnly))
			}
			c.ask(name+", uncommitted", fetch(t.p(0)))
			for _, timestamp := range []int64{latest, then} {
				c.ask(name, with(listOffsets(t.at(0, timestamp)),
					func(r *kmsg.ListOffsetsRequest) { r.IsolationLevel = 1 }))
			}
			c.ask(name, describeProducers(t.p(0)))
			c.ask(name, a.describe())
		}
		a.write(t.p(0))
		c.fill(t.p(0), values("plain"))
		b.write(t.p(0))
		a.write(t.p(0))
		look("both open")
		a.end("abort", false)
		look("one aborted")
		b.end("commit", true)
		a.write(t.p(0))
		a.end("commit", true)
		look("all ended")
	})
}

func TestEndTxnMayBeRepeatedButNotReversed(t *testing.T) {
	compareInBothFlows(t, func(c *client) {
		p, x := c.topic("t", 1).p(0), c.transactor("x")
		x.end("commit nothing", true)
		x.end("abort nothing", false)
		for _, commit := range []bool{true, false} {
			x.write(p)
			before := *x
			x.end(fmt.Sprint("end, commit ", commit), commit)
			c.ask("repeat", before.endRequest(commit))
			c.ask("reverse", before.endRequest(!commit))
			c.ask("a late write", before.produce(p))
		}
		c.ask("unknown transactional id",
			with(x.endRequest(true), func(r *kmsg.EndTxnRequest) { r.TransactionalID = c.name("other") }))
		c.ask("empty transactional id",
			with(x.endRequest(true), func(r *kmsg.EndTxnRequest) { r.TransactionalID = "" }))
		c.ask("another producer id", with(x.endRequest(true), func(r *kmsg.EndTxnRequest) { r.ProducerID += 1 << 30 }))
		c.ask("read back", with(fetch(p), committedOnly))
	})
}

func TestNewProducerAbortsAndFencesTheOld(t *testing.T) {
	compareInBothFlows(t, func(c *client) {
		p, g, x := c.topic("t", 1).p(0), c.name("g"), c.transactor("x")
		x.write(p)
		old := *x
		x.start("start again")
		for _, request := range []kmsg.Request{
			old.produce(p), old.addPartitions(p), old.addOffsets(g), old.commit(commit(g, p)), old.endRequest(true),
		} {
			c.ask("fenced", request)
		}
		c.ask("read back", with(fetch(p), committedOnly))
		again := func(name string, epoch int16, timeoutMillis int32) {
			c.ask(name, &kmsg.InitProducerIDRequest{
				TransactionalID: &x.name, TransactionTimeoutMillis: timeoutMillis, ProducerID: x.id,
				ProducerEpoch: epoch,
			})
		}
		again("no timeout", x.epoch, 0)
		again("too long a timeout", x.epoch, 900_001)
		again("raise the epoch", x.epoch, 60_000)
		again("retry of that", x.epoch, 60_000)
		again("with the old epoch", old.epoch, 60_000)
	})
}

func TestWritesOutsideTheTransactionAreRefused(t *testing.T) {
	compareInBothFlows(t, func(c *client) {
		t, x := c.topic("t", 3), c.transactor("x")
		x.write(t.p(0))
		c.ask("not enrolled", x.produce(t.p(1)))
		c.ask("not enrolled", x.commit(commit(c.name("g"), t.p(0))))
		c.ask("no transactional id", with(x.produce(t.p(0)), func(r *kmsg.ProduceRequest) { r.TransactionID = nil }))
		c.ask("another transactional id",
			with(x.produce(t.p(2)), func(r *kmsg.ProduceRequest) { r.TransactionID = new(c.name("other")) }))
		c.ask("not marked as transactional", produce(values("a").from(x.id, x.epoch, 1).bytes(), t.p(0)))
		c.ask("all or none", x.addPartitions(t.p(2), t.p(3)))
		c.ask("verify only", with(x.addPartitions(t.p(0), t.p(2)), func(r *kmsg.AddPartitionsToTxnRequest) {
			r.Transactions[0].VerifyOnly = true
		}))
		c.ask("describe", x.describe())
	})
}

func TestOffsetsInATransactionAreUnstableUntilItEnds(t *testing.T) {
	compareInBothFlows(t, func(c *client) {
		t, m, x := c.topic("t", 2), c.member("g", "m"), c.transactor("x")
		look := func(name string) {
			c.ask(name, fetchOffsets(m.group, t.p(0), t.p(1)))
			c.ask(name+", stable", with(fetchOffsets(m.group, t.p(0), t.p(1)), func(r *kmsg.OffsetFetchRequest) {
				r.RequireStable = true
			}))
		}
		m.enter()
		c.ask("sync", m.sync(m))
		for i, outcome := range []bool{true, false} {
			if !x.implicit {
				c.ask("enrol", x.addOffsets(m.group))
			}
			p := t.at(0, int64(5+i))
			c.ask("commit", x.commit(m.commit(p, t.p(2), c.missingTopic().p(0))))
			c.ask("from outside the group", x.commit(commit(m.group, p)))
			c.ask("wrong generation",
				with(x.commit(m.commit(p)), func(r *kmsg.TxnOffsetCommitRequest) { r.Generation++ }))
			c.ask("unknown member",
				with(x.commit(m.commit(p)), func(r *kmsg.TxnOffsetCommitRequest) { r.MemberID = "nobody" }))
			c.ask("missing group", with(x.commit(m.commit(p)), func(r *kmsg.TxnOffsetCommitRequest) {
				r.Group = c.name(fmt.Sprint("missing", i))
			}))
			look("pending")
			x.end("end", outcome)
			look("ended")
		}
	})
}

func TestListAndDescribeTransactions(t *testing.T) {
	compare(t, apis(kmsg.ListTransactions, kmsg.DescribeTransactions), func(c *client) {
		p, idle, open, done := c.topic("t", 1).p(0), c.transactor("idle"), c.transactor("open"), c.transactor("done")
		open.write(p)
		done.write(p)
		done.end("commit", true)
		c.ask("describe", &kmsg.DescribeTransactionsRequest{
			TransactionalIDs: []string{idle.name, open.name, done.name, c.name("missing"), ""},
		})
		list := func(name string, edit func(*kmsg.ListTransactionsRequest)) {
			c.ask(name, with(kmsg.NewPtrListTransactionsRequest(), edit))
		}
		list("all", func(*kmsg.ListTransactionsRequest) {})
		list("by state", func(r *kmsg.ListTransactionsRequest) {
			r.StateFilters = []string{"Ongoing", "Empty", "ongoing"}
		})
		list("by producer", func(r *kmsg.ListTransactionsRequest) { r.ProducerIDFilters = []int64{done.id} })
		list("by duration", func(r *kmsg.ListTransactionsRequest) { r.DurationFilterMillis = 600_000 })
		for _, pattern := range []string{".*(idle|open)", "open", "", "("} {
			list("by pattern "+pattern, func(r *kmsg.ListTransactionsRequest) { r.TransactionalIDPattern = &pattern })
		}
	})
}

func TestOperatorAbortsATransaction(t *testing.T) {
	compare(t, apis(kmsg.WriteTxnMarkers), func(c *client) {
		c.use(kmsg.TxnOffsetCommit, 3)
		t, x := c.topic("t", 1), c.transactor("x")
		x.write(t.p(0))
		abort := func(name string, index int32) {
			c.ask(name, &kmsg.WriteTxnMarkersRequest{Markers: []kmsg.WriteTxnMarkersRequestMarker{{
				ProducerID: x.id, ProducerEpoch: x.epoch,
				Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: t.name, Partitions: []int32{index}}},
			}}})
		}
		abort("unknown partition", 1)
		abort("abort", 0)
		c.ask("after an operator's abort", with(fetch(t.p(0)), committedOnly))
		c.ask("after an operator's abort", x.describe())
	})
}
