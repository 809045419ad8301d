//go:build conformance

package differential

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// patiently makes a fetch wait for a byte for longer than the client waits for an answer.
func patiently(r *kmsg.FetchRequest) {
	r.MinBytes, r.MaxWaitMillis = 1, int32(2*patience.Milliseconds())
}

// read is ask for a Fetch, where the order of the partitions matters too.
func (c *client) read(name string, request *kmsg.FetchRequest) *kmsg.FetchResponse {
	response := c.ask(name, request).(*kmsg.FetchResponse)
	var order []string
	for _, t := range response.Topics {
		for _, p := range t.Partitions {
			if p.ErrorCode == 0 {
				order = append(order, fmt.Sprint(t.Topic, c.normalID(t.TopicID), p.Partition))
			}
		}
	}
	c.observe(name+": order", order)
	return response
}

func TestFetchReturnsTheWholeBatchAroundAnOffset(t *testing.T) {
	compare(t, apis(kmsg.Fetch), func(c *client) {
		t := c.topic("t", 1)
		c.ask("empty log", fetch(t.p(0)))
		c.fill(t.p(0), values("a", "b", "c"), values("d", "e").compressed(gzipCodec), values("f"))
		for _, round := range []string{"offset ", "after deleting, offset "} {
			for offset := int64(-1); offset <= 7; offset++ {
				c.ask(fmt.Sprint(round, offset), fetch(t.at(0, offset)))
			}
			c.ask("delete", deleteRecords(t.at(0, 4)))
		}
		c.ask("read committed", with(fetch(t.at(0, 4)), func(r *kmsg.FetchRequest) { r.IsolationLevel = 1 }))
		c.ask("read committed at the end", with(fetch(t.at(0, 6)), func(r *kmsg.FetchRequest) { r.IsolationLevel = 1 }))
		c.ask("read committed out of range",
			with(fetch(t.at(0, 9)), func(r *kmsg.FetchRequest) { r.IsolationLevel = 1 }))
	})
}

func TestFetchListsExactlyTheRequestedPartitions(t *testing.T) {
	compare(t, apis(kmsg.Fetch), func(c *client) {
		a, b := c.topic("a", 3), c.topic("b", 1)
		c.fill(a.p(1), values("a"))
		c.read("in the order asked", fetch(b.p(0), a.p(2), a.p(1), a.p(0)))
		c.read("errors have empty records", fetch(a.p(3), a.p(-1), a.p(1), c.missingTopic().p(0)))
		c.read("a topic in two parts", fetch(a.p(0), b.p(0), a.p(1)))
		c.ask("a partition twice", fetch(a.p(1), a.p(0), a.p(1)))
		c.read("nothing", fetch())
	})
}

func TestFirstBatchMayExceedTheByteLimits(t *testing.T) {
	compare(t, apis(kmsg.Fetch), func(c *client) {
		t, b := c.topic("t", 3), values(strings.Repeat("x", 100))
		size := int32(len(b.bytes()))
		c.fill(t.p(1), b, b, b)
		c.fill(t.p(2), b, b)
		for _, limit := range []int32{0, 1, size - 1, size, size + 70, 2 * size, 4 * size} {
			request := fetch(t.p(0), t.p(1), t.p(2))
			request.MaxBytes = limit
			c.ask(fmt.Sprint("response limit ", limit), request)
			request.MaxBytes = 1 << 20
			for i := range request.Topics[0].Partitions {
				request.Topics[0].Partitions[i].PartitionMaxBytes = limit
			}
			c.ask(fmt.Sprint("partition limit ", limit), request)
		}
		c.ask("room for part of a batch",
			with(fetch(t.at(1, 2), t.p(2)), func(r *kmsg.FetchRequest) { r.IsolationLevel, r.MaxBytes = 1, size+70 }))
	})
}

func TestFetchWaitsOnlyWhenItShould(t *testing.T) {
	compare(t, apis(kmsg.Fetch), func(c *client) {
		t := c.topic("t", 2)
		c.ask("no partitions", with(fetch(), patiently))
		c.ask("a partition is out of range", with(fetch(t.p(0), t.at(1, 5)), patiently))
		c.ask("no bytes wanted", with(with(fetch(t.p(0)), patiently), func(r *kmsg.FetchRequest) { r.MinBytes = 0 }))
		c.ask("the wait ends", with(fetch(t.p(0)), func(r *kmsg.FetchRequest) { r.MinBytes, r.MaxWaitMillis = 1, 20 }))

		b := values("a")
		forOne := c.park(with(fetch(t.p(0), t.p(1)), patiently))
		forTwo := c.park(with(with(fetch(t.p(0), t.p(1)), patiently), func(r *kmsg.FetchRequest) {
			r.MinBytes = int32(len(b.bytes()) + 1)
		}))
		c.fill(t.p(1), b)
		forOne.note("woken by data")
		c.fill(t.p(0), b)
		forTwo.note("woken by enough data")

		// Which error it is depends on how far the deletion has come.
		atTheEnd := c.park(with(fetch(t.at(0, 1)), patiently))
		c.ask("the fetch has had time to park",
			with(fetch(t.at(0, 1)), func(r *kmsg.FetchRequest) { r.MinBytes, r.MaxWaitMillis = 1, 300 }))
		c.change("delete", deleteTopics(t.name))
		response, _ := atTheEnd.receive()
		c.observe("woken by deletion with an error",
			response.(*kmsg.FetchResponse).Topics[0].Partitions[0].ErrorCode != 0)
	})
}

func TestLeaderEpochInRequestsIsChecked(t *testing.T) {
	compare(t, apis(kmsg.Fetch, kmsg.ListOffsets, kmsg.OffsetForLeaderEpoch), func(c *client) {
		t := c.topic("t", 1)
		c.fill(t.p(0), values("a"))
		for _, epoch := range []int32{-2, -1, 0, 1} {
			name := fmt.Sprint("current epoch ", epoch)
			c.ask(name, with(fetch(t.p(0)), func(r *kmsg.FetchRequest) {
				r.Topics[0].Partitions[0].CurrentLeaderEpoch = epoch
			}))
			c.ask(name, with(listOffsets(t.at(0, latest)), func(r *kmsg.ListOffsetsRequest) {
				r.Topics[0].Partitions[0].CurrentLeaderEpoch = epoch
			}))
			c.ask(name, with(endOfEpoch(t.at(0, 0)), func(r *kmsg.OffsetForLeaderEpochRequest) {
				r.Topics[0].Partitions[0].CurrentLeaderEpoch = epoch
			}))
		}
	})
}

func TestFetchReportsADivergingLog(t *testing.T) {
	compare(t, apis(kmsg.Fetch), func(c *client) {
		if c.version(kmsg.Fetch) < 12 {
			return
		}
		t := c.topic("t", 1)
		c.fill(t.p(0), values("a", "b"))
		for _, epoch := range []int32{0, 1} {
			for _, offset := range []int64{1, 2, 5} {
				c.ask(fmt.Sprintf("offset %d after epoch %d", offset, epoch),
					with(fetch(t.at(0, offset)), func(r *kmsg.FetchRequest) {
						r.Topics[0].Partitions[0].LastFetchedEpoch = epoch
					}))
			}
		}
	})
}

// session is a client's side of an incremental fetch session.
type session struct {
	c         *client
	id, epoch int32
}

func (s *session) read(name string, request *kmsg.FetchRequest) {
	request.SessionID, request.SessionEpoch = s.id, s.epoch
	if response := s.c.read(name, request); response.ErrorCode == 0 {
		s.id, s.epoch = response.SessionID, s.epoch+1
	}
}

func TestFetchSessionSendsOnlyWhatChanged(t *testing.T) {
	compare(t, apis(kmsg.Fetch), func(c *client) {
		if c.version(kmsg.Fetch) < 7 {
			return
		}
		t, s := c.topic("t", 3), session{c: c}
		c.fill(t.p(0), values("a"))
		s.read("open", fetch(t.p(0), t.p(1)))
		s.read("unread data comes again", fetch())
		s.read("moved on", fetch(t.at(0, 1)))
		c.fill(t.p(1), values("b", "c"))
		s.read("new data and a new partition", fetch(t.p(2)))
		c.ask("delete", deleteRecords(t.at(0, 1)))
		s.read("new start offset", fetch(t.at(1, 2)))
		s.read("error", fetch(t.at(2, 9)))
		s.read("error again", fetch())
		s.read("forget", with(fetch(), func(r *kmsg.FetchRequest) {
			r.ForgottenTopics = []kmsg.FetchRequestForgottenTopic{
				{Topic: t.name, TopicID: t.id, Partitions: []int32{2, 7}},
			}
		}))
		s.read("unknown topic", fetch(c.missingTopic().p(0)))

		(&session{c, s.id, s.epoch + 1}).read("wrong epoch", fetch())
		(&session{c, s.id ^ 1<<20, 1}).read("unknown session", fetch())
		(&session{c, 0, 1}).read("no session", fetch())
		(&session{c, s.id, -1}).read("close", fetch(t.at(0, 1)))
		s.read("closed", fetch())
		(&session{c: c}).read("open with no partitions", fetch())
	})
}

func TestFetchSessionTakesTurnsAmongPartitions(t *testing.T) {
	compare(t, nil, func(c *client) {
		t, s := c.topic("t", 3), session{c: c}
		s.read("open", fetch(t.p(0), t.p(1), t.p(2)))
		for index := range int32(3) {
			c.fill(t.p(index), values("a"))
		}
		for turn := range 5 {
			s.read(fmt.Sprint("turn ", turn), with(fetch(), func(r *kmsg.FetchRequest) { r.MaxBytes = 1 }))
		}
		c.use(kmsg.Fetch, 12)
		s.read("names in a session of ids", fetch(t.p(0)))
	})
}
