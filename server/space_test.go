package server_test

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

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
