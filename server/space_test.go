package server_test

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/health"
	"skerry/internal/testkit/s3test"
	"skerry/protocol"
)

func (o *operator) produceAt(topic string, at time.Time, valueBytes int) int16 {
	o.t.Helper()
	batch := protocol.NewBatch(at.UnixMilli(), protocol.Record{Value: make([]byte, valueBytes)})
	return request[*kmsg.ProduceResponse](o, 9, &kmsg.ProduceRequest{Acks: -1, Topics: []kmsg.ProduceRequestTopic{
		{Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: batch}}},
	}}).Topics[0].Partitions[0].ErrorCode
}

func TestAProducerIsNotBlamedForTheBrokersClock(t *testing.T) {
	o := newSiteOperator(t, "")
	o.create(topicSpec("t", 1))
	o.expect("a day ahead", o.produceAt("t", time.Now().Add(24*time.Hour), 1), kerr.InvalidTimestamp)
	o.expectSeries(map[string]float64{"clock_trusted": 1})

	o.broker.StepClock(-24 * time.Hour)
	o.expect("after a step back", o.produceAt("t", time.Now(), 1), nil)
	o.broker.StepClock(time.Until(time.Unix(48*3600, 0)))
	o.expect("in 1970", o.produceAt("t", time.Now(), 1), nil)
	o.expectSeries(map[string]float64{"clock_trusted": 0, `findings{rule="clock-distrusted",severity="warning"}`: 1})
	o.expectEqual("logged", o.hasLogged("the clock is not set"), true)
}

func (o *operator) fillDisk() {
	o.t.Helper()
	o.create(topicSpec("t", 1))
	o.fillTopic()
}

func (o *operator) fillTopic() {
	o.t.Helper()
	var code int16
	// The store may regain room for a batch after its first refusal, but 68 batches are more than the budget.
	for sent := 0; sent < 64 || code == 0 && sent < 68; sent++ {
		code = o.produceAt("t", time.Now(), 1_000_000)
	}
	o.expect("past the budget", code, kerr.KafkaStorageError)
}

func TestAReloadRaisesTheDiskBudget(t *testing.T) {
	o := newSiteOperator(t, "storage.disk_budget = '64MiB'")
	o.fillDisk()
	used := o.expectSeries(map[string]float64{"disk_full": 1, "disk_budget_bytes": 64 << 20})["disk_used_bytes"]
	if used < 62<<20 || used > 65<<20 {
		t.Errorf("%v bytes are used", used)
	}
	o.reload("storage.disk_budget = 'unlimited'")
	o.expect("without a budget", o.produceAt("t", time.Now(), 1_000_000), nil)
}

func TestAReloadOnAFullDiskStoresItsTopicsInTheReserve(t *testing.T) {
	const budget = "storage.disk_budget = '64MiB'\n"
	o := newSiteOperator(t, budget)
	o.fillDisk()
	o.reload(budget + "[kafka]\nlog.retention.ms = '1h'\n[[topic]]\nname = 'new'\nretention.ms = '30d'")
	o.expectEqual("declared", o.setting("new", "retention.ms"), "2592000000 DYNAMIC_TOPIC_CONFIG")
	o.expectEqual("default", o.setting("t", "retention.ms"), "3600000 STATIC_BROKER_CONFIG")
}

// expectFinding waits for a rule's finding to have some text, since the survey of topics may be a moment old.
func (o *operator) expectFinding(rule, text string) (found health.Finding) {
	o.t.Helper()
	o.until(rule+" to say "+text, func() bool {
		return slices.ContainsFunc(adminJSON[health.Report](o, "/api/status").Findings, func(f health.Finding) bool {
			found = f
			return f.Rule == rule && strings.Contains(fmt.Sprint(f), text)
		})
	})
	return found
}

func TestABudgetBelowTheJournalIsRefusedOrNamed(t *testing.T) {
	o := newSiteOperator(t, "storage.disk_budget = '512MiB'") // The journal takes 64 MiB, and the reserve 20.
	o.create(topicSpec("t", 1), topicSpec("brief", 1, "skerry.disk.full.policy", "drop_oldest"))
	o.expect("before", o.produceAt("brief", time.Now(), 1000), nil)
	o.edit("storage.disk_budget = '64MiB'")
	if err := o.broker.Reload(); err == nil || !strings.Contains(err.Error(), "at least 88MiB") {
		t.Errorf("the reload gave %v", err)
	}
	o.expect("after the refused reload", o.produceAt("t", time.Now(), 1000), nil)

	o.restart()
	o.expectEqual("logged", o.hasLogged("at least 88MiB"), true)
	o.expect("after a restart", o.produceAt("t", time.Now(), 1_000_000), kerr.KafkaStorageError)
	o.expectFinding("disk-full", "at least 88MiB")
	o.expectEqual("the first offset", o.listOffset("brief", -2).Offset, int64(0))
	o.reload("storage.disk_budget = '64MiB'\nstorage.commit_delay = '1ms'")

	o.reload("storage.disk_budget = '88MiB'")
	o.until("producers to be served", func() bool { return o.produceAt("t", time.Now(), 1_000_000) == 0 })
}

func TestDoctorNamesWhatHoldsAFullDisk(t *testing.T) {
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { silent.Close() })
	down := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusServiceUnavailable)
	}))
	t.Cleanup(down.Close)
	const budget = "site = 'north'\nstorage.disk_budget = '64MiB'\n"
	expectHeld := func(o *siteOperator, reason string) {
		advice := o.expectFinding("disk-full", "that waits "+reason).Advice
		o.expectEqual(advice, strings.HasPrefix(advice, "A lower retention frees none"), true)
	}
	t.Run("forwarding", func(t *testing.T) {
		o := newSiteOperator(t, budget+fmt.Sprintf("[[forward]]\nbrokers = [%q]\ntopics = ['t']\n", silent.Addr()))
		o.fillDisk()
		expectHeld(o, "to be forwarded")
		o.reload(budget)
		expectHeld(o, "for a [[forward]] section that is gone")
	})
	t.Run("uploads", func(t *testing.T) {
		o := newSiteOperator(t, budget+s3test.Front(t, down.URL, "edge", "key", "secret").TOML())
		o.fillDisk()
		expectHeld(o, "to be uploaded")
	})
	t.Run("nothing, for a queue that is only behind", func(t *testing.T) {
		o := newSiteOperator(t, budget)
		o.create(topicSpec("t", 1))
		_, err := kadm.NewClient(shareClient(t, o.broker)).
			AlterShareGroupOffsets(t.Context(), "workers", kadm.Offsets{"t": {0: {Topic: "t"}}})
		o.must(err)
		o.fillTopic()
		o.expectFinding("disk-full", "lower their retention")
	})
}
