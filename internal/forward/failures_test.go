package forward_test

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"skerry/internal/forward/setaside"
	"skerry/internal/health"
	"skerry/internal/testkit/badlink"
)

func (n *node) report() (report health.Report) {
	n.t.Helper()
	n.get("/api/status", &report)
	return report
}

func (n *node) awaitBacklog(records int64) {
	n.t.Helper()
	eventually(n.t, fmt.Sprint("a backlog of ", records), func() bool {
		return n.report().Forwarding.Routes[0].BacklogRecords == records
	})
}

func (n *node) awaitFinding(rule, text string) {
	n.t.Helper()
	eventually(n.t, rule+" with "+text, func() bool {
		return slices.ContainsFunc(n.report().Findings, func(f health.Finding) bool {
			return f.Rule == rule && strings.Contains(f.What+strings.Join(f.Evidence, " "), text)
		})
	})
}

func (n *node) trace(topic string, offset int) (trace health.Trace) {
	n.t.Helper()
	n.get(fmt.Sprintf("/api/trace?topic=%s&partition=0&offset=%d", topic, offset), &trace)
	return trace
}

func TestWhatTheUpstreamWillNeverTakeIsSetAside(t *testing.T) {
	centre := startCentre(t, "")
	centre.create("north.events", 1, "max.message.bytes=5000", "cleanup.policy=compact")
	site := startNode(t, `site = "north"`)
	site.create("events", 1, "max.message.bytes=8000000")
	var records []*kgo.Record
	var taken []string
	for i := range 200 {
		r := &kgo.Record{Topic: "events", Key: []byte(strconv.Itoa(i)), Value: []byte(rand.Text() + rand.Text())}
		switch i {
		case 17:
			r.Value = make([]byte, 6000)
			rand.Read(r.Value)
		case 90, 91:
			r.Key = nil
		case 150:
			r.Value = make([]byte, 9<<20)
		default:
			taken = append(taken, string(r.Value))
		}
		records = append(records, r)
	}
	must(t, site.client(kgo.ProducerBatchMaxBytes(16<<20), kgo.ProducerBatchCompression(kgo.ZstdCompression())).
		ProduceSync(t.Context(), records...).FirstErr())
	site.configure(centre.siteConfig("north", `pattern = ".*"`))
	must(t, site.Reload())

	centre.expect("north.events", taken...)
	aside := site.readCount(setaside.Topic, 4)
	same(t, len(aside), 4)
	for i, want := range [][2]string{
		{"17", "MESSAGE_TOO_LARGE"}, {"90", "INVALID_RECORD"}, {"91", "INVALID_RECORD"}, {"150", "its whole batch"},
	} {
		offset, reason := header(aside[i], "skerry-offset"), header(aside[i], "skerry-reason")
		if offset != want[0] || !strings.Contains(reason, want[1]) {
			t.Errorf("offset %s was set aside since %s; want %q", offset, reason, want)
		}
	}
	if !bytes.Equal(aside[0].Value, records[17].Value) {
		t.Error("the record that was set aside has another value")
	}
	site.awaitFinding("forward-set-aside", "4 records")
	same(t, site.trace("events", 17).Upstreams[0].State, health.SetAside)
}

func TestAWrongPasswordAndEachMissingRightAreNamed(t *testing.T) {
	password := filepath.Join(t.TempDir(), "password")
	must(t, os.WriteFile(password, []byte("the right one\n"), 0o600))
	centre := startCentre(t, fmt.Sprintf(`sasl = ["SCRAM-SHA-256"]
[security]
acls = true
[kafka]
"super.users" = "User:ANONYMOUS"
[[user]]
name = "north"
password_file = %q`, password))
	must(t, os.WriteFile(password, []byte("a wrong one\n"), 0o600))
	site := centre.startSite("north", fmt.Sprintf("pattern = \".*\"\nuser = \"{site}\"\npassword_file = %q", password))
	for _, topic := range []string{"a", "b"} {
		site.create(topic, 1)
		site.put(topic, "1")
	}
	allow := func(rule *kadm.ACLBuilder, operations ...kadm.ACLOperation) {
		_, err := centre.admin().CreateACLs(t.Context(),
			rule.Allow("User:north").ResourcePatternType(kadm.ACLPatternLiteral).Operations(operations...))
		must(t, err)
		site.restart() // instead of waiting out the back-off
	}
	site.awaitFinding("forward-interrupted", "refuses the login")
	must(t, os.WriteFile(password, []byte("the right one\n"), 0o600))
	site.awaitFinding("forward-interrupted", `WRITE on the transactional id "skerry.north.1"`)
	allow(kadm.NewACLs().TransactionalIDs("skerry.north.1"), kadm.OpWrite)
	site.awaitFinding("forward-interrupted", `WRITE on topic "__skerry_positions.north"`)
	allow(kadm.NewACLs().Topics("__skerry_positions.north", "north.a", "north.b"), kadm.OpWrite)
	site.awaitFinding("forward-interrupted",
		`"__skerry_positions.north" is missing, and the user lacks the right CREATE`)
	allow(kadm.NewACLs().Topics("__skerry_positions.north", "north.b"), kadm.OpCreate)
	site.awaitFinding("forward-interrupted", `READ on topic "__skerry_positions.north"`)
	allow(kadm.NewACLs().Topics("__skerry_positions.north"), kadm.OpRead)
	site.awaitFinding("forward-topic-stuck", `"north.a" is missing, and the user lacks the right CREATE`)
	centre.expect("north.b", "1")
	centre.create("north.a", 1)
	site.restart()
	centre.expect("north.a", "1")
}

func TestABrokerDoesNotForwardToItself(t *testing.T) {
	t.Parallel()
	site := startNode(t, "")
	site.configure(fmt.Sprintf("[[forward]]\nbrokers = [%q]\npattern = \".*\"", site.Addr()))
	must(t, site.Reload())
	site.awaitLog("the upstream is this broker itself")
}

func TestPositionsMustNotExpire(t *testing.T) {
	centre := startCentre(t, "")
	centre.create("__skerry_positions.north", 1)
	centre.startSite("north", `pattern = ".*"`).awaitLog("must have cleanup.policy=compact")
}

func TestTheBacklogIsKnownAfterARebootWithNoLink(t *testing.T) {
	centre := startCentre(t, "")
	site := centre.startSite("north", "topics = [\"events\"]")
	site.create("events", 1)
	site.put("events", "a", "b")
	centre.expect("north.events", "a", "b")
	site.awaitBacklog(0)
	centre.link.Set(badlink.State{Down: true})
	site.put("events", "c")
	site.restart()
	site.awaitBacklog(1)
	if route := site.report().Forwarding.Routes[0]; route.BacklogBytes == 0 || route.BacklogSeconds <= 0 {
		t.Errorf("the backlog has no size or no age: %+v", route)
	}
	same(t, site.trace("events", 1).Upstreams,
		[]health.Upstream{{Route: "1", Topic: "north.events", State: health.Sent}})
	same(t, site.trace("events", 2).Upstreams,
		[]health.Upstream{{Route: "1", Topic: "north.events", State: health.Waiting}})
}

func TestALostLinkShowsBeforeTheSessionGivesUp(t *testing.T) {
	centre := startCentre(t, "")
	site := centre.startSite("north", "topics = [\"events\"]")
	site.create("events", 1)
	site.put("events", "a")
	site.awaitBacklog(0)
	centre.link.Set(badlink.State{Down: true})
	site.put("events", "b")
	site.awaitFinding("forward-interrupted", `Forward "1" is sending nothing`)
	if strings.Contains(site.logged(), "does not answer in time") {
		t.Error("it showed only with the timeout")
	}
	centre.link.Set(badlink.State{})
	centre.expect("north.events", "a", "b")
	eventually(t, "the problem to end", func() bool { return site.report().Forwarding.Routes[0].Problem == "" })
}

func TestALostLinkShowsAsSoonForANewTopic(t *testing.T) {
	centre := startCentre(t, "")
	site := centre.startSite("north", "topics = [\"events\", \"alarms\"]")
	site.create("events", 1)
	site.put("events", "a")
	site.awaitBacklog(0)
	centre.link.Set(badlink.State{Down: true})
	site.create("alarms", 1)
	site.put("alarms", "b")
	site.awaitFinding("forward-interrupted", `Forward "1" is sending nothing`)
	if strings.Contains(site.logged(), "forwarding is interrupted") {
		t.Error("it showed only with the timeout")
	}
}
