package forward_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"skerry/internal/forward/setaside"
	"skerry/internal/health"
)

// act runs one of the admin port's actions to its end.
func (n *node) act(path string, result any) {
	n.t.Helper()
	response, err := http.Post("http://"+n.AdminAddr()+path, "", nil)
	must(n.t, err)
	defer response.Body.Close()
	var step health.Step
	for lines := json.NewDecoder(response.Body); step.Result == nil; {
		must(n.t, lines.Decode(&step))
		if step.Error != "" {
			n.t.Fatal(step.Error)
		}
	}
	must(n.t, json.Unmarshal(step.Result, result))
}

// verify returns each range that is not vouched for, as text.
func (n *node) verify() (ranges []string) {
	n.t.Helper()
	var result health.Verification
	n.act("/api/verify", &result)
	same(n.t, result.Upstream.Problem, "")
	for _, u := range result.Upstream.Unproven {
		ranges = append(ranges,
			fmt.Sprintf("%s/%d %d-%d %s", u.Topic, u.Partition, u.FirstOffset, u.LastOffset, u.Reason))
	}
	return ranges
}

func (n *node) resend() (result health.Resent) {
	n.t.Helper()
	n.act("/api/resend", &result)
	return result
}

func (n *node) alter(topic, name, value string) {
	n.t.Helper()
	changed, err := n.admin().AlterTopicConfigs(n.t.Context(), []kadm.AlterConfig{{Name: name, Value: &value}}, topic)
	must(n.t, err)
	must(n.t, changed[0].Err)
}

func (n *node) deleteBefore(topic string, offset int64) {
	n.t.Helper()
	deleted, err := n.admin().DeleteRecords(n.t.Context(), kadm.Offsets{topic: {0: {Topic: topic, At: offset}}})
	must(n.t, err)
	must(n.t, deleted.Error())
}

func (n *node) send(records ...*kgo.Record) {
	n.t.Helper()
	must(n.t, n.client().ProduceSync(n.t.Context(), records...).FirstErr())
}

func TestVerifyFindsWhatTheUpstreamHasLostAndResendRestoresIt(t *testing.T) {
	centre := startCentre(t, "")
	box := centre.startSite("north", events)
	box.create("events", 1)
	producer := box.client(kgo.TransactionalID("local"))
	must(t, producer.BeginTransaction())
	must(t, producer.ProduceSync(t.Context(), &kgo.Record{Topic: "events", Value: []byte("aborted")}).FirstErr())
	must(t, producer.EndTransaction(t.Context(), kgo.TryAbort))
	box.put("events", "a", "b", "c")
	box.awaitBacklog(0)
	same(t, box.verify(), nil)
	if box.report().Forwarding.Routes[0].Proof.ProvenAt == nil {
		t.Error("the status has no proof")
	}

	centre.deleteBefore("north.events", centre.readCount("north.events", 3)[2].Offset)
	same(t, box.verify(), []string{`events/0 2-3 forward 1: not in upstream topic "north.events"`})
	box.restart()
	box.awaitFinding("forward-unproven", "topic events")
	same(t, []string{box.upstreamState("events", 3), box.upstreamState("events", 4)},
		[]string{health.Passed, health.Sent})

	same(t, box.resend(), health.Resent{Sent: 2})
	centre.expect("north.events", "c", "a", "b")
	same(t, box.verify(), nil)
	same(t, box.hasFinding("forward-unproven"), false)
	same(t, box.resend(), health.Resent{})
}

func TestVerifyTakesManyRoundsAndComparesContent(t *testing.T) {
	centre := startCentre(t, "")
	box := centre.startSite("north", events)
	box.create("events", 1)
	records := make([]*kgo.Record, 70_000)
	for i := range records {
		records[i] = &kgo.Record{Topic: "events", Value: fmt.Append(nil, i)}
	}
	box.send(records...)
	box.awaitBacklog(0)
	same(t, box.verify(), nil)

	// The first record is replaced by one that has its origin and another value.
	first := centre.readCount("north.events", 1)[0]
	centre.deleteBefore("north.events", first.Offset+1)
	centre.send(&kgo.Record{
		Topic: first.Topic, Value: []byte("other"), Timestamp: first.Timestamp, Headers: first.Headers,
	})
	same(t, box.verify(), []string{`events/0 0-0 forward 1: not in upstream topic "north.events"`})
}

func TestVerifyAllowsForTheUpstreamsRetentionAndCompaction(t *testing.T) {
	centre := startCentre(t, "")
	centre.create("north.events", 1, "retention.ms=3600000")
	box := centre.startSite("north", `pattern = ".*"`)
	box.create("events", 1, "retention.ms=3600000")
	box.send(&kgo.Record{Topic: "events", Timestamp: time.Now().Add(-2 * time.Hour)})
	box.put("events", "young")
	box.create("state", 1, "cleanup.policy=compact")
	for _, pair := range []string{"a=1", "gone=1", "gone", "only=1", "a=2"} {
		key, value, set := strings.Cut(pair, "=")
		record := &kgo.Record{Topic: "state", Key: []byte(key)}
		if set {
			record.Value = []byte(value)
		}
		box.send(record)
	}
	box.awaitBacklog(0)
	centre.deleteBefore("north.events", centre.readCount("north.events", 2)[1].Offset)
	same(t, box.upstreamState("events", 0), health.Expired)

	// Compaction would have removed the first three of these, and never the fourth.
	last := centre.readCount("north.state", 5)[4].Offset
	centre.alter("north.state", "cleanup.policy", "compact,delete")
	centre.deleteBefore("north.state", last)
	centre.alter("north.state", "cleanup.policy", "compact")
	same(t, box.verify(), []string{`state/0 3-3 forward 1: not in upstream topic "north.state"`})
}

func TestWhatWasSetAsideIsSentAgainWithOneCommand(t *testing.T) {
	centre := startCentre(t, "")
	centre.create("north.events", 1, "cleanup.policy=compact", "max.message.bytes=2000")
	box := centre.startSite("north", events+"\ncompression = \"none\"")
	box.create("events", 1)
	dated := time.Now().Add(-time.Minute).Truncate(time.Millisecond)
	large := strings.Repeat("x", 3000)
	box.send(
		&kgo.Record{Topic: "events", Value: []byte("a"), Timestamp: dated, Headers: []kgo.RecordHeader{{Key: "h"}}},
		&kgo.Record{Topic: "events", Key: []byte("large"), Value: []byte(large)},
		&kgo.Record{Topic: "events", Value: []byte("b")},
		&kgo.Record{Topic: "events", Key: []byte("k"), Value: []byte("taken")},
	)
	centre.expect("north.events", "taken")
	box.awaitBacklog(0)
	same(t, box.verify(), []string{"events/0 0-2 forward 1: set aside in __skerry_refused"})
	same(t, box.resend().Refused, 3)

	centre.alter("north.events", "cleanup.policy", "delete")
	result := box.resend()
	if result.Sent != 2 || result.Refused != 1 || !strings.Contains(result.Reason, "MESSAGE_TOO_LARGE") {
		t.Errorf("got %+v", result)
	}
	centre.alter("north.events", "max.message.bytes", "10000")
	same(t, box.resend(), health.Resent{Sent: 1})
	centre.expect("north.events", "taken", "a", "b", large)
	same(t, box.verify(), nil)
	same(t, box.report().Forwarding.SetAside, 0)
	box.restart()
	eventually(t, "the trace to say so", func() bool { return box.upstreamState("events", 1) == health.Sent })
}

func TestACopyDoesNotOverwriteANewerValueOfItsKey(t *testing.T) {
	centre := startCentre(t, "")
	centre.create("north.events", 1, "cleanup.policy=compact", "max.message.bytes=2000")
	box := centre.startSite("north", events+"\ncompression = \"none\"")
	box.create("events", 1, "cleanup.policy=compact")
	large := strings.Repeat("x", 3000)
	for _, pair := range [][2]string{{"k", large + "old"}, {"k", "new"}, {"other", large}} {
		box.send(&kgo.Record{Topic: "events", Key: []byte(pair[0]), Value: []byte(pair[1])})
	}
	box.awaitBacklog(0)
	same(t, len(box.verify()), 2)
	centre.alter("north.events", "max.message.bytes", "10000")
	same(t, box.resend(), health.Resent{Sent: 1, Outdated: 1})
	centre.expect("north.events", "new", large)
	same(t, box.verify(), nil)
}

func TestARecordThatWasGivenUpIsNeverTracedAsSent(t *testing.T) {
	centre := startCentre(t, "")
	centre.create("north.events", 1, "cleanup.policy=compact")
	box := centre.startSite("north", events)
	box.create("events", 1, "cleanup.policy=delete")
	box.put("events", "no key")
	box.awaitBacklog(0)
	_, err := box.admin().DeleteTopic(t.Context(), setaside.Topic)
	must(t, err)
	box.restart()
	same(t, box.upstreamState("events", 0), health.Passed)
	same(t, box.verify(), []string{`events/0 0-0 forward 1: not in upstream topic "north.events"`})
	same(t, box.hasFinding("forward-unproven"), false)
}

func TestOldRecordsAreSentAgain(t *testing.T) {
	centre := startCentre(t, "")
	box := centre.startSite("north", events)
	box.create("events", 1)
	box.send(&kgo.Record{Topic: "events", Value: []byte("old"), Timestamp: time.Now().Add(-48 * time.Hour)})
	box.put("events", "young")
	box.awaitBacklog(0)
	centre.deleteBefore("north.events", centre.readCount("north.events", 2)[1].Offset)
	same(t, len(box.verify()), 1)
	same(t, box.resend(), health.Resent{Sent: 1})
	centre.expect("north.events", "young", "old")
}

func TestVerifyNoticesThatTheUpstreamsRetentionWasShortened(t *testing.T) {
	centre := startCentre(t, "")
	box := centre.startSite("north", events)
	box.create("events", 1)
	box.send(&kgo.Record{Topic: "events", Value: []byte("old"), Timestamp: time.Now().Add(-2 * time.Hour)})
	box.put("events", "young")
	box.awaitBacklog(0)
	centre.deleteBefore("north.events", centre.readCount("north.events", 2)[1].Offset)
	centre.alter("north.events", "retention.ms", "3600000")
	same(t, box.verify(),
		[]string{`events/0 0-0 forward 1: deleted by upstream topic "north.events", which keeps less than its source`})
	box.awaitFinding("forward-retention", "its retention.ms is 3600000")

	centre.alter("north.events", "retention.ms", "-1")
	same(t, box.verify(), []string{`events/0 0-0 forward 1: not in upstream topic "north.events"`})
	same(t, box.resend(), health.Resent{Sent: 1})
	same(t, box.verify(), nil)
	same(t, box.hasFinding("forward-retention"), false)
}
