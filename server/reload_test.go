package server_test

import (
	"bytes"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/health"
	"skerry/server"
)

// A siteOperator runs a broker from a file, and reads its log.
type siteOperator struct {
	*operator
	mu     sync.Mutex
	logged bytes.Buffer
}

func newSiteOperator(t *testing.T, text string) *siteOperator {
	t.Parallel()
	o := &siteOperator{operator: &operator{t: t}}
	o.options = server.Options{
		ConfigFile: filepath.Join(t.TempDir(), "broker.toml"), Listen: "127.0.0.1:0", Admin: "127.0.0.1:0",
		Logger: slog.New(slog.NewTextHandler(o, nil)),
	}
	o.edit(text)
	o.start()
	t.Cleanup(o.stop)
	return o
}

func (o *siteOperator) Write(line []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.logged.Write(line)
}

func (o *siteOperator) hasLogged(text string) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return strings.Contains(o.logged.String(), text)
}

func (o *siteOperator) edit(text string) {
	o.must(os.WriteFile(o.options.ConfigFile, []byte(text), 0o600))
}

func (o *siteOperator) reload(text string) {
	o.t.Helper()
	o.edit(text)
	o.must(o.broker.Reload())
}

func TestReloadReachesEveryUserOfTheSettings(t *testing.T) {
	o := newSiteOperator(t, "")
	o.create(topicSpec("old", 1))
	o.reload(`
[storage]
commit_delay = "1ms"
[kafka]
num.partitions = 3
log.retention.ms = "1h"
group.min.session.timeout.ms = "20m"
transaction.max.timeout.ms = "1s"
max.connections = 1
`)
	o.create(topicSpec("new", -1))
	o.expectEqual("partitions", o.partitionCounts(), map[string]int{"old": 1, "new": 3})
	o.expectEqual("inherited", o.setting("old", "retention.ms"), "3600000 STATIC_BROKER_CONFIG")
	joined := request[*kmsg.JoinGroupResponse](o.operator, 5, joinRequest(5, "g", "old"))
	o.expect("join", joined.ErrorCode, kerr.InvalidSessionTimeout)
	begun := request[*kmsg.InitProducerIDResponse](o.operator, 2,
		&kmsg.InitProducerIDRequest{TransactionalID: new("t"), TransactionTimeoutMillis: 2000})
	o.expect("transaction", begun.ErrorCode, kerr.InvalidTransactionTimeout)
	second, err := net.Dial("tcp", o.broker.Addr())
	o.must(err)
	defer second.Close()
	(&operator{t: t, conn: second}).expectClosed("a connection past the new limit")
	o.expectEqual("asks for a restart", o.hasLogged("restart"), false)

	o.edit("")
	if err := o.broker.Reload(); err == nil || !strings.Contains(err.Error(), "is empty") {
		t.Errorf("reloading an empty file: %v", err)
	}
	o.reload("# the defaults")
	o.expectEqual("after its removal", o.setting("old", "retention.ms"), "604800000 DEFAULT_CONFIG")
}

func TestReloadedRetentionRunsOnItsNewSchedule(t *testing.T) {
	o := newSiteOperator(t, "")
	o.create(topicSpec("events", 1))
	o.expect("produce", o.produce("events", 3), nil)
	o.reload("[kafka]\nlog.retention.ms = 1\nlog.retention.check.interval.ms = 10")
	o.await(kerr.OffsetOutOfRange.Message, func() string {
		if code := o.fetch(fetchFrom("events", 0))[0].ErrorCode; code != 0 {
			return kerr.TypedErrorForCode(code).Message
		}
		return "the records"
	})
}

func TestReloadNamesWhatNeedsARestart(t *testing.T) {
	o := newSiteOperator(t, "")
	o.reload("memory_limit = '128MiB'") // the default, spelt out
	o.expectEqual("asks for a restart", o.hasLogged("restart"), false)
	o.reload("memory_limit = '1GiB'\n[kafka]\nnode.id = 7\nbroker.rack = 'north'")
	o.expectEqual("names the keys", o.hasLogged("keys=kafka.node.id,memory_limit\n"), true)
	self := request[*kmsg.MetadataResponse](o.operator, 9, metadataOf()).Brokers[0]
	o.expectEqual("id and rack", []any{self.NodeID, *self.Rack}, []any{int32(1), "north"})

	asksForRestart := func(f health.Finding) bool { return f.Rule == "restart-needed" }
	report := adminJSON[health.Report](o.operator, "/api/status")
	o.expectEqual("the report's keys", report.Broker.RestartKeys, []string{"kafka.node.id", "memory_limit"})
	o.expectEqual("a finding", slices.ContainsFunc(report.Findings, asksForRestart), true)
	o.reload("# as it was")
	report = adminJSON[health.Report](o.operator, "/api/status")
	o.expectEqual("a finding once they are taken back", slices.ContainsFunc(report.Findings, asksForRestart), false)
}

func TestABadReloadChangesNothing(t *testing.T) {
	const good = "[kafka]\nlog.retention.ms = 5000\n[[topic]]\nname = 'fine'\n"
	o := newSiteOperator(t, "")
	o.create(topicSpec("a.b", 1))
	for bad, cause := range map[string]string{
		"[[topic]]\nname = 'a_b'": "collides with existing topic: a.b",
		"[storage]\nio = 'fast'":  "broker.toml:6: storage.io",
	} {
		o.edit(good + bad)
		if err := o.broker.Reload(); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("reloading %q: %v, want %q", bad, err, cause)
		}
		o.expectEqual("topics", o.partitionCounts(), map[string]int{"a.b": 1})
		o.expectEqual("retention", o.setting("a.b", "retention.ms"), "604800000 DEFAULT_CONFIG")
	}

	o.edit(good + "[[topic]]\nname = 'a_b'")
	o.restart()
	o.expectEqual("topics after a start with one that cannot be made", o.partitionCounts(),
		map[string]int{"a.b": 1, "fine": 1})
	o.expectEqual("says why", o.hasLogged("collides with existing topic"), true)
}

func TestDeclaredTopicsAreCreatedAndUpdatedButNeverDeleted(t *testing.T) {
	o := newSiteOperator(t,
		"[kafka]\nnum.partitions = 2\n[[topic]]\nname = 'events'\nretention.ms = '1d'\nsegment.bytes = '2MiB'")
	o.expectEqual("at the start", o.partitionCounts(), map[string]int{"events": 2})
	o.expect("produce", o.produce("events", 3), nil)

	o.reload("[[topic]]\nname = 'events'\npartitions = 4\nretention.ms = '2d'\n[[topic]]\nname = 'state'\n" +
		"cleanup.policy = ['compact']")
	want := map[string]int{"events": 4, "state": 1}
	o.expectEqual("after a reload", o.partitionCounts(), want)
	o.expectEqual("changed", o.setting("events", "retention.ms"), "172800000 DYNAMIC_TOPIC_CONFIG")
	o.expectEqual("no longer named", o.setting("events", "segment.bytes"), "2097152 DYNAMIC_TOPIC_CONFIG")
	o.expectEqual("a list", o.setting("state", "cleanup.policy"), "compact DYNAMIC_TOPIC_CONFIG")

	o.edit("[[topic]]\nname = 'events'\npartitions = 1\nretention.ms = '2d'")
	o.restart()
	before := o.commits()
	o.must(o.broker.Reload())
	o.expectEqual("commits for a reload that changes nothing", o.commits(), before)
	o.expectEqual("with less declared", o.partitionCounts(), want)
	o.expectEqual("warns", o.hasLogged("more partitions than are declared"), true)
	o.expectEqual("records", o.fetch(fetchFrom("events", 0))[0].HighWatermark, int64(3))
}

func TestReloadChangesWhatNewConnectionsAreTold(t *testing.T) {
	o := newSiteOperator(t, "")
	o.reload("[[listener]]\nadvertise = 'north-7.example:19092'")
	self := request[*kmsg.MetadataResponse](o.another(), 9, metadataOf()).Brokers[0]
	o.expectEqual("address", []any{self.Host, self.Port}, []any{"north-7.example", int32(19092)})
}
