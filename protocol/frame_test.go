package protocol_test

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/protocol"
)

func headerOf(request kmsg.Request) protocol.RequestHeader {
	return protocol.RequestHeader{Key: request.Key(), Version: request.GetVersion()}
}

// everyRequest calls visit with a few random requests of each key and version that kmsg knows.
func everyRequest(each int, visit func(kmsg.Request)) {
	rng := seeded(1)
	for key := range kmsg.Key(kmsg.MaxKey + 1) {
		if key.Request() == nil || key == kmsg.ControlledShutdown { // whose oldest header has no client id
			continue
		}
		for version := range key.Request().MaxVersion() + 1 {
			for range each {
				visit(randomRequest(rng, key, version))
			}
		}
	}
}

func TestParseHeader(t *testing.T) {
	formatter := kmsg.NewRequestFormatter(kmsg.FormatterClientID("client"))
	everyRequest(1, func(request kmsg.Request) {
		frame := formatter.AppendRequest(nil, request, 42)[4:]
		h, body, err := protocol.ParseRequestHeader(frame)
		check(err)
		wantEqual(t, "header", h, protocol.RequestHeader{
			Key: request.Key(), Version: request.GetVersion(), CorrelationID: 42, ClientID: []byte("client"),
		})
		wantEqual(t, "body", body, request.AppendTo([]byte{}))
		for size := range len(frame) - len(body) {
			if _, _, err := protocol.ParseRequestHeader(frame[:size]); !errors.Is(err, io.ErrUnexpectedEOF) {
				t.Fatalf("%d bytes of a header: %v", size, err)
			}
		}
	})
}

func TestParseHeaderOfOddRequests(t *testing.T) {
	tooNewWithTag := []byte("\x00\x12\x00\x63\x00\x00\x00\x01\xff\xff\x01\x05\x02hibody")
	h, body, err := protocol.ParseRequestHeader(tooNewWithTag)
	wantEqual(t, "result", []any{h, string(body), err},
		[]any{protocol.RequestHeader{Key: 18, Version: 99, CorrelationID: 1}, "body", nil})
	wantEqual(t, "allocations",
		testing.AllocsPerRun(10, func() { _, _, err = protocol.ParseRequestHeader(tooNewWithTag) }), 0)

	if _, _, err := protocol.ParseRequestHeader([]byte("GET / HTTP/1.1\r\n\r\n")); err == nil {
		t.Error("an unknown key was accepted")
	}
}

func TestOnlyApiVersionsLacksTheResponseTag(t *testing.T) {
	for resp, header := range map[kmsg.Response]string{
		&kmsg.HeartbeatResponse{Version: 3}:   "\x00\x00\x00\x07",
		&kmsg.HeartbeatResponse{Version: 4}:   "\x00\x00\x00\x07\x00",
		&kmsg.ApiVersionsResponse{Version: 3}: "\x00\x00\x00\x07",
	} {
		rest := resp.AppendTo([]byte(header))
		wantEqual(t, "frame", protocol.AppendResponse([]byte("x"), 7, resp),
			append([]byte{'x', 0, 0, 0, byte(len(rest))}, rest...))
	}
}

// wantCostBounds decodes body if DecodeCost accepts it, and returns the cost.
func wantCostBounds(t *testing.T, h protocol.RequestHeader, body []byte) (int, error) {
	t.Helper()
	cost, err := protocol.DecodeCost(h, body)
	if err != nil {
		return 0, err
	}
	var spent int
	for range 5 { // the runtime's own allocations count too, now and then
		spent = allocated(func() { _, err = protocol.DecodeRequest(h, body) })
		if spent <= cost || err != nil && spent <= cost+1024 {
			return cost, err
		}
	}
	t.Fatalf("%s v%d: allocated %d bytes, over the bound of %d", kmsg.NameForKey(h.Key), h.Version, spent, cost)
	return 0, nil
}

func TestDecodeCostKnowsEveryRequest(t *testing.T) {
	everyRequest(6, func(request kmsg.Request) {
		h, body := headerOf(request), request.AppendTo(nil)
		must(wantCostBounds(t, h, body))
		wantEqual(t, "decoded request", must(protocol.DecodeRequest(h, body)).AppendTo(nil), body)
		if len(body) == 0 {
			return
		}
		if _, err := protocol.DecodeCost(h, body[:len(body)-1]); err == nil {
			t.Fatalf("%T v%d: accepted without its last byte", request, h.Version)
		}
	})
}

func TestLargeRealRequestsAreCheap(t *testing.T) {
	metadata := &kmsg.MetadataRequest{Version: 12}
	for i := range 10_000 {
		metadata.Topics = append(metadata.Topics,
			kmsg.MetadataRequestTopic{Topic: new(fmt.Sprint("site.north.sensor.", i))})
	}
	partitions := slices.Repeat([]kmsg.OffsetCommitRequestTopicPartition{{Metadata: new("")}}, 10_000)
	opaque := make([]byte, 1<<20)
	for request, limit := range map[kmsg.Request]int{
		metadata: 2 << 20,
		&kmsg.OffsetCommitRequest{
			Version: 9, Topics: []kmsg.OffsetCommitRequestTopic{{Partitions: partitions}},
		}: 2 << 20,
		&kmsg.JoinGroupRequest{
			Version: 9, Protocols: []kmsg.JoinGroupRequestProtocol{{Metadata: opaque}},
		}: 2 << 10,
		&kmsg.SyncGroupRequest{
			Version: 5, GroupAssignment: []kmsg.SyncGroupRequestGroupAssignment{{MemberAssignment: opaque}},
		}: 2 << 10,
	} {
		if cost := must(wantCostBounds(t, headerOf(request), request.AppendTo(nil))); cost > limit {
			t.Errorf("%T costs %d bytes, want at most %d", request, cost, limit)
		}
	}
}

func TestAbsurdRequestsAreRefusedWithoutMemory(t *testing.T) {
	tagged := kmsg.MetadataRequestTopic{Topic: new("")}
	tagged.UnknownTags.Set(9, nil)
	for _, request := range []kmsg.Request{
		&kmsg.MetadataRequest{Version: 9, Topics: slices.Repeat([]kmsg.MetadataRequestTopic{tagged}, 50_000)},
		&kmsg.DescribeGroupsRequest{Version: 5, Groups: make([]string, 500_000)},
		&kmsg.MetadataRequest{Version: 99},
		&kmsg.MetadataRequest{Version: -1},
	} {
		h, body := headerOf(request), request.AppendTo(nil)
		if _, err := protocol.DecodeCost(h, body); err == nil {
			t.Errorf("%T v%d was accepted", request, h.Version)
		}
		if spent := allocated(func() { _, _ = protocol.DecodeCost(h, body) }); spent > 16<<10 {
			t.Errorf("%T: the refusal allocated %d bytes", request, spent)
		}
	}
}

// FuzzRequest checks that the bound holds for any frame that is not refused.
func FuzzRequest(f *testing.F) {
	everyRequest(1, func(request kmsg.Request) {
		if request.GetVersion() == request.MaxVersion() {
			f.Add(new(kmsg.RequestFormatter).AppendRequest(nil, request, 1)[4:])
		}
	})
	f.Fuzz(func(t *testing.T, frame []byte) {
		if h, body, err := protocol.ParseRequestHeader(frame); err == nil {
			_, _ = wantCostBounds(t, h, body)
		}
	})
}
