package forward_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/health"
	"skerry/internal/testkit/badlink"
	"skerry/internal/testkit/s3test"
)

const uncompressed = "\ncompression = \"none\"\n"

func TestARestoreOfATopicThatIsNewerThanItsLineageRepeatsNothing(t *testing.T) {
	centre, s3 := startCentre(t, ""), s3test.Start(t)
	centre.link.Set(badlink.State{Down: true})
	box := centre.startSite("north", "pattern = \".*\"\n"+s3.TOML()+"upload_interval = '100ms'\n")
	box.create("first", 1) // After noting this one, the box pauses.
	box.create("events", 1)
	box.put("events", "uploaded")
	eventually(t, "the upload", func() bool { return *box.trace("events", 0).InBucket })
	s3.Inject(func(*http.Request) s3test.Fault { return s3test.Unavailable })
	centre.link.Set(badlink.State{})
	centre.expect("north.events", "uploaded")
	must(t, box.Close())
	s3.Inject(nil)

	box.restore()
	box.put("events", "later")
	centre.expect("north.events", "uploaded", "later")
}

// watchRequests shows each request that comes over the link, before the centre has it.
func (c centre) watchRequests(see func(key kmsg.Key, request []byte)) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(c.t, err)
	c.t.Cleanup(func() { listener.Close() })
	c.link.LeadTo(listener.Addr().String())
	relay := func(near net.Conn) {
		defer near.Close()
		far, err := net.Dial("tcp", c.far)
		if err != nil {
			return
		}
		defer far.Close()
		go func() { _, _ = io.Copy(near, far) }()
		for size := uint32(0); binary.Read(near, binary.BigEndian, &size) == nil; {
			request := make([]byte, size)
			if _, err := io.ReadFull(near, request); err != nil {
				return
			}
			see(kmsg.Key(binary.BigEndian.Uint16(request)), request)
			_, _ = far.Write(append(binary.BigEndian.AppendUint32(nil, size), request...))
		}
	}
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			go relay(near)
		}
	}()
}

func TestACommitWithNoAnswerIsRecognizedAfterManyStarts(t *testing.T) {
	centre := startCentre(t, "")
	box := centre.startSite("north", events+uncompressed)
	box.create("events", 1)
	box.put("events", "first")
	box.awaitBacklog(0)
	want := []string{"first"}
	startWithoutLink := func(values []string) {
		centre.link.Set(badlink.State{Down: true})
		for _, value := range values {
			box.restart()
			box.put("events", value)
		}
		want = append(want, values...)
	}
	startWithoutLink(numbered("unanswered ", 3))

	var positioned, stalled atomic.Bool
	centre.watchRequests(func(key kmsg.Key, request []byte) {
		if bytes.Contains(request, []byte("upstream_partition")) {
			positioned.Store(true)
		}
		if key == kmsg.EndTxn && positioned.Load() && !stalled.Swap(true) {
			centre.link.Set(badlink.State{RepliesStalled: true})
		}
	})
	centre.link.Set(badlink.State{})
	centre.expect("north.events", want...)

	startWithoutLink(numbered("later ", 10))
	centre.link.Set(badlink.State{})
	centre.expect("north.events", want...)
}

func TestARecordThatWasSetAsideAndResentIsInAReplacedTopicToo(t *testing.T) {
	centre := startCentre(t, "")
	centre.create("north.events", 1, "max.message.bytes=2000")
	box, large := centre.startSite("north", events+uncompressed), strings.Repeat("x", 3000)
	box.create("events", 1)
	box.put("events", large, "a")
	box.awaitBacklog(0)
	centre.alter("north.events", "max.message.bytes", "10000")
	same(t, box.resend(), health.Resent{Sent: 1})

	_, err := centre.admin().DeleteTopic(t.Context(), "north.events")
	must(t, err)
	centre.create("north.events", 1)
	box.put("events", "b")
	centre.expect("north.events", large, "a", "b")
}

// So many gaps are joined, and then cover records that were sent.
func TestNoneOfManyCopiesOverwritesANewerValueOfItsKey(t *testing.T) {
	centre := startCentre(t, "")
	centre.create("north.events", 1, "cleanup.policy=compact", "max.message.bytes=2000")
	box := centre.startSite("north", events+uncompressed)
	box.create("events", 1, "cleanup.policy=compact")
	const keys = 10
	for i := range keys {
		for _, value := range []string{strings.Repeat("old", 1000), "new"} {
			box.send(&kgo.Record{Topic: "events", Key: fmt.Append(nil, i), Value: []byte(value)})
		}
	}
	box.awaitBacklog(0)
	centre.alter("north.events", "max.message.bytes", "10000")
	same(t, box.resend(), health.Resent{Outdated: keys})
}

// The second box fences the first, whose first try to answer its announcement then fails.
func TestABoxThatJoinsAnIdleOneWithItsNameIsAnswered(t *testing.T) {
	centre := startCentre(t, "")
	first := centre.startSite("north", events)
	first.create("events", 1)
	first.put("events", "a")
	first.awaitBacklog(0)
	second := centre.startSite("north", events)
	second.awaitFinding("forward-shared-name", "Another box")
}
