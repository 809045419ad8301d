package api

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/auth/acl"
	"skerry/internal/broker"
	"skerry/protocol"
)

func TestOnlyDeclaredRightsAreGranted(t *testing.T) {
	var log strings.Builder
	c := &Client{state: &broker.State{Log: slog.New(slog.NewTextHandler(&log, nil))}, meters: new(Meters)}
	undeclaredLog.Reset()
	c.Begin(Routes(&Route{Key: kmsg.Fetch, Rights: []acl.Right{ReadTopic}})[0], protocol.RequestHeader{})
	for right, want := range map[acl.Right]bool{ReadTopic: true, WriteTopic: false} {
		got := [...]bool{c.May(right, "t"), c.MayAny(right), c.Need(right, "t") == nil, c.NeedCached(right, "t") == nil}
		if got != [...]bool{want, want, want, want} {
			t.Errorf("%v: got %v, want all %v", right, got, want)
		}
	}
	if topic, err := c.FindTopic(WriteTopic, []byte("t"), [16]byte{}, false); topic != nil || err == nil {
		t.Errorf("FindTopic returned %v and %v", topic, err)
	}
	if c.NeedToCreate("t") == nil {
		t.Error("creating a topic was allowed")
	}
	if !strings.Contains(log.String(), "api=Fetch") {
		t.Errorf("the log does not name the API: %s", &log)
	}
}
