package server_test

import (
	"encoding/binary"
	"errors"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/server"
)

// expectClosed checks that the broker closes the connection with nothing more to say.
func (o *operator) expectClosed(what string) {
	o.t.Helper()
	if n, err := o.conn.Read(make([]byte, 1)); n > 0 || errors.Is(err, os.ErrDeadlineExceeded) {
		o.t.Errorf("%s: the connection stayed open (%v)", what, err)
	}
}

// frameStart is a frame's size, key and version, with none of the rest.
func frameStart(size uint32, key kmsg.Key, version uint16) []byte {
	be := binary.BigEndian
	return be.AppendUint16(be.AppendUint16(be.AppendUint32(nil, size), uint16(key)), version)
}

func shortened(frame []byte, by int) []byte {
	frame = frame[:len(frame)-by]
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-4))
	return frame
}

func TestABadRequestClosesItsConnectionAlone(t *testing.T) {
	o := newOperator(t, "")
	o.create(topicSpec("t", 2))
	endless := framed(1, &kmsg.MetadataRequest{})
	binary.BigEndian.PutUint32(endless[len(endless)-4:], 1<<30)
	for name, frame := range map[string][]byte{
		"a negative size":                     frameStart(1<<31, kmsg.Metadata, 0),
		"too short for a header":              frameStart(4, kmsg.Metadata, 0),
		"an oversized Produce":                frameStart(101<<20, kmsg.Produce, 9),
		"an oversized Metadata":               frameStart(7<<20, kmsg.Metadata, 9),
		"an unknown key":                      frameStart(100, 999, 0),
		"Produce in an old record format":     frameStart(100, kmsg.Produce, 2),
		"a future version":                    frameStart(100, kmsg.Fetch, 99),
		"HTTP":                                []byte("GET / HTTP/1.1\r\n\r\n"),
		"a billion topics":                    endless,
		"a Fetch cut short":                   shortened(framed(11, fetchFrom("t", 0)), 9),
		"a Produce cut in its last partition": shortened(framed(7, produceTo("t", -1, batchOf(nil), batchOf(nil))), 9),
		"an error with acks=0":                framed(9, produceTo("missing", 0, batchOf(nil))),
	} {
		bad, good := o.another(), &kmsg.MetadataRequest{}
		o.must(bad.send(slices.Concat(framed(1, good), frame)))
		_, err := bad.receive(good)
		o.must(err)
		bad.expectClosed(name)
	}
	o.expectEqual("records stored", o.fetch(fetchFrom("t", 0))[0].HighWatermark, int64(0))
}

func TestConnectionsAreLimited(t *testing.T) {
	o := newOperator(t, `"max.connections" = 2`)
	o.another().partitionCounts()
	extra := o.another()
	o.must(extra.send(nil))
	extra.expectClosed("one too many")
	o.partitionCounts()
}

func TestAnIdleConnectionIsClosed(t *testing.T) {
	o := newOperator(t, `"connections.max.idle.ms" = 500`)
	o.must(o.send(nil)) // which sets the deadline
	o.expectClosed("an idle connection")
}

func TestStalledSendersCannotKeepMemoryFromOthers(t *testing.T) {
	o := newOperator(t, "")
	o.create(topicSpec("t", 1))
	large := produceTo("t", -1, batchOf(noise(1, 1_000_000)))
	for range 20 { // more than the pool for requests holds
		o.must(o.another().send(framed(9, large)[:100_000]))
	}
	o.expect("a small request", o.produce("t", 1), nil)
	o.expect("a large request", o.store(large)[0].ErrorCode, nil)
}

func TestAClientThatReadsLateGetsEveryReply(t *testing.T) {
	o := newOperator(t, "")
	const count = 200
	// Each reply repeats the long name, so that they outgrow the socket's buffers.
	req := produceTo(strings.Repeat("n", 30_000), -1, batchOf(nil))
	sent := make(chan error, 1)
	go func() { sent <- o.send(slices.Repeat(framed(9, req), count)) }()
	o.another().create(topicSpec("t", 1))
	for range count {
		_, err := o.receive(req)
		o.must(err)
	}
	o.must(<-sent)
}

func TestTheAdminPortTellsHealth(t *testing.T) {
	o := newOperator(t, "")
	for path, want := range map[string]int{
		"/healthz": http.StatusOK, "/readyz": http.StatusOK, "/debug/pprof/": http.StatusNotFound,
	} {
		resp, err := http.Get("http://" + o.broker.AdminAddr() + path)
		o.must(err)
		_, _ = io.Copy(io.Discard, resp.Body)
		resp.Body.Close()
		o.expectEqual(path, resp.StatusCode, want)
	}
}

func TestAFailedStartNamesItsCauseAndFreesTheDirectory(t *testing.T) {
	o := newOperator(t, "")
	elsewhere := o.options
	elsewhere.DataDir, elsewhere.Listen = t.TempDir(), o.broker.Addr()
	for want, options := range map[string]server.Options{"another broker": o.options, "--listen": elsewhere} {
		if _, err := server.Start(options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want a mention of %q", err, want)
		}
	}
	elsewhere.Listen = "127.0.0.1:0"
	broker, err := server.Start(elsewhere)
	o.must(err)
	o.must(broker.Close())
}

func TestEmptyingASessionUnderItsLongPollHarmsNobody(t *testing.T) {
	o := newOperator(t, "")
	o.create(topicSpec("t", 1))
	full := fetchFrom("t", 0)
	full.SessionEpoch = 0
	poll := kmsg.NewPtrFetchRequest()
	poll.SessionID, poll.SessionEpoch, poll.MinBytes, poll.MaxWaitMillis =
		request[*kmsg.FetchResponse](o, 12, full).SessionID, 1, 1, 600_000
	first := o.another()
	o.must(first.send(framed(12, poll)))

	next := kmsg.NewPtrFetchRequest()
	next.SessionID, next.SessionEpoch = poll.SessionID, 2
	next.ForgottenTopics = []kmsg.FetchRequestForgottenTopic{{Topic: "t", Partitions: []int32{0}}}
	for request[*kmsg.FetchResponse](o, 12, next).ErrorCode != 0 { // until the poll has begun
	}
	o.store(produceTo("t", -1, batchOf(nil)))
	_, err := first.receive(poll)
	o.must(err)
}

// Each poll would wait for ten minutes, and together they need more memory than there is.
func TestWideLongPollsGiveWayToEachOther(t *testing.T) {
	o := newOperator(t, "")
	o.create(topicSpec("t", 1))
	poll := fetchFrom("t", make([]int64, 30_000)...)
	for i := range poll.Topics[0].Partitions {
		poll.Topics[0].Partitions[i].Partition = 0
	}
	poll.MaxWaitMillis = 600_000
	frame, answered := framed(4, poll), make(chan error, 3)
	for range cap(answered) {
		consumer := o.another()
		o.must(consumer.send(frame))
		go func() {
			_, err := consumer.receive(poll)
			answered <- err
		}()
	}
	o.must(errors.Join(<-answered, <-answered))
}

func TestMembersWaitingToJoinKeepNoMemoryFromProducers(t *testing.T) {
	o := newOperator(t, `"group.initial.rebalance.delay.ms" = 300000`)
	o.create(topicSpec("t", 1))
	join := kmsg.NewPtrJoinGroupRequest()
	join.ProtocolType, join.SessionTimeoutMillis, join.RebalanceTimeoutMillis = "consumer", 600_000, 600_000
	join.Protocols = []kmsg.JoinGroupRequestProtocol{{Name: "range", Metadata: []byte("m")}}
	for i := range 12 { // three times what the pool for requests holds
		join.Group = string(rune('a' + i))
		frame := framed(3, join)
		o.must(o.another().send(shortened(append(frame, make([]byte, 4<<20-len(frame))...), 0)))
	}
	o.expect("a large request", o.store(produceTo("t", -1, batchOf(noise(1, 16_000))))[0].ErrorCode, nil)
}
