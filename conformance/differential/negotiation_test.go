//go:build conformance

package differential

import (
	"encoding/binary"
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func apiVersions() *kmsg.ApiVersionsRequest {
	return with(kmsg.NewPtrApiVersionsRequest(), func(r *kmsg.ApiVersionsRequest) {
		r.ClientSoftwareName, r.ClientSoftwareVersion = "differential", "1.0-a"
	})
}

func TestApiVersionsMayBeRetriedAfterABadClientName(t *testing.T) {
	compare(t, apis(kmsg.ApiVersions), func(c *client) {
		c.ask("good", apiVersions())
		for _, name := range []string{"", "two words", "-dash", "dot.", "under_score", "x"} {
			c.ask(fmt.Sprintf("name %q", name),
				with(apiVersions(), func(r *kmsg.ApiVersionsRequest) { r.ClientSoftwareName = name }))
			c.ask(fmt.Sprintf("version %q", name),
				with(apiVersions(), func(r *kmsg.ApiVersionsRequest) { r.ClientSoftwareVersion = name }))
		}
		c.use(kmsg.ApiVersions, 0)
		c.ask("again", apiVersions())
	})
}

func TestApiVersionsChecksWhomTheClientExpects(t *testing.T) {
	compare(t, nil, func(c *client) {
		cluster := c.quietly(metadata()).(*kmsg.MetadataResponse).ClusterID
		expect := func(name string, cluster *string, node int32) {
			c.ask(name, with(apiVersions(), func(r *kmsg.ApiVersionsRequest) { r.ClusterID, r.NodeID = cluster, node }))
		}
		expect("both right", cluster, 1)
		expect("only the cluster", cluster, -1)
		expect("only the node", nil, 1)
		expect("another cluster", new("another"), 1)
		expect("another node", cluster, 2)
	})
}

func TestTooNewApiVersionsIsAnsweredInTheOldestLayout(t *testing.T) {
	compare(t, nil, func(c *client) {
		frame := formatter.AppendRequest(nil,
			&kmsg.ApiVersionsRequest{Version: 99, ClientSoftwareName: "not parsed"}, 0)
		c.connection().sendFrame(frame, api{kmsg.ApiVersions, 0}, new(kmsg.ApiVersionsResponse)).note("too new")
		c.ask("the connection is still open", metadata())
	})
}

// Old librdkafka turns features on only if it finds exactly these versions.
func TestVersionsThatOldClientsLookForAreAdvertised(t *testing.T) {
	for _, want := range []api{
		{kmsg.Produce, 0}, {kmsg.Produce, 3}, {kmsg.Produce, 7}, {kmsg.Fetch, 4}, {kmsg.Fetch, 10}, {kmsg.Metadata, 0},
		{kmsg.ListOffsets, 0}, {kmsg.ListOffsets, 1}, {kmsg.InitProducerID, 0}, {kmsg.FindCoordinator, 0},
		{kmsg.JoinGroup, 0},
		{kmsg.SyncGroup, 0}, {kmsg.Heartbeat, 0}, {kmsg.LeaveGroup, 0}, {kmsg.OffsetCommit, 1}, {kmsg.OffsetFetch, 1},
	} {
		if got, ok := skerry.versions[want.key]; !ok || want.version < got.min || want.version > got.max {
			t.Errorf("%s is not advertised", want)
		}
	}
}

// Several clients read only the upper end of a range, and guess the release from it.
func TestEveryAPIReachesKafkasNewestVersion(t *testing.T) {
	for key, ours := range skerry.versions {
		if theirs, ok := kafka.versions[key]; !ok || ours.max != theirs.max || ours.min > theirs.min {
			t.Errorf("%s: Skerry advertises %v, and Kafka %v", key.Name(), ours, theirs)
		}
	}
}

func TestUnservedVersionsCloseTheConnection(t *testing.T) {
	compare(t, nil, func(c *client) {
		p := c.topic("t", 1).p(0)
		for version := range int16(3) {
			c.use(kmsg.Produce, version)
			c.ask("old Produce", produce(values("a").bytes(), p))
		}
		c.use(kmsg.Fetch, 3)
		c.ask("old Fetch", fetch(p))
		for _, key := range advertisedKeys() {
			if key != kmsg.ApiVersions {
				c.use(key, shared(key).max+1)
				c.ask("too new", key.Request())
			}
		}
	})
}

func TestMalformedFramesCloseTheConnection(t *testing.T) {
	compare(t, nil, func(c *client) {
		send := func(name string, spoil func(frame []byte) []byte) {
			frame := formatter.AppendRequest(nil,
				with(metadata("t"), func(r *kmsg.MetadataRequest) { r.Version = 4 }), 0)
			c.dial().sendFrame(spoil(frame), api{kmsg.Metadata, 4}, &kmsg.MetadataResponse{Version: 4}).note(name)
		}
		sized := func(size int, frame []byte) []byte {
			binary.BigEndian.PutUint32(frame, uint32(size))
			return frame
		}
		send("negative size", func(f []byte) []byte { return sized(-1, f) })
		send("huge size", func(f []byte) []byte { return sized(200<<20, f) })
		send("half a header", func(f []byte) []byte { return sized(5, f) })
		send("half a body", func(f []byte) []byte { return sized(len(f)-6, f[:len(f)-2]) })
		send("unknown key", func(f []byte) []byte { f[4] = 0x7f; return f })
		send("huge count", func(f []byte) []byte { f[len(f)-8] = 0x7f; return f })
		send("bytes after the body are ignored", func(f []byte) []byte { return sized(len(f)-2, append(f, 1, 2)) })
	})
}

func TestPipelinedRequestsTakeEffectAndAnswerInOrder(t *testing.T) {
	compare(t, nil, func(c *client) {
		t := c.topic("t", 2)
		conn := c.dial()
		sent := []pending{
			conn.send(with(fetch(t.p(1)), func(r *kmsg.FetchRequest) { r.MinBytes, r.MaxWaitMillis = 1, 100 })),
		}
		for i := range 5 {
			sent = append(sent,
				conn.send(produce(values(fmt.Sprint(i)).bytes(), t.p(0), t.p(1))),
				conn.send(listOffsets(t.at(0, latest))),
				conn.send(produce(values(fmt.Sprint(i)).bytes(), t.p(0))),
				conn.send(fetch(t.p(0))),
				conn.send(commit(c.name("g"), t.at(0, int64(i)))),
				conn.send(fetchOffsets(c.name("g"), t.p(0))))
		}
		for i, request := range sent {
			request.note(fmt.Sprint("request ", i))
		}
	})
}
