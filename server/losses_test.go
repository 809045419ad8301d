package server_test

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
)

func TestAQueuesLossOutlivesARestart(t *testing.T) {
	o := newSiteOperator(t, "")
	o.create(topicSpec("jobs", 1))
	admin := kadm.NewClient(shareClient(t, o.broker))
	_, err := admin.AlterShareGroupOffsets(t.Context(), "workers", kadm.Offsets{"jobs": {0: {Topic: "jobs"}}})
	o.must(err)
	o.expect("produce", o.produceAt("jobs", time.Now(), 1), nil)
	o.expect("trim", o.trim("jobs", 0, 1).ErrorCode, nil)
	for range 2 {
		o.expectSeries(map[string]float64{`findings{rule="queue-lost",severity="warning"}`: 1})
		o.stop()
		o.start()
	}
}

func TestAGroupsLossOutlivesItsReturnAndIsCountedOnce(t *testing.T) {
	o := newSiteOperator(t, "")
	o.create(topicSpec("t", 1))
	for range 6 {
		o.expect("produce", o.produceAt("t", time.Now(), 1), nil)
	}
	o.commitAt("late", "t", 1, 0)
	o.commitAt("prompt", "t", 4, 0)
	o.expect("trim", o.trim("t", 0, 4).ErrorCode, nil)
	for _, offset := range []int64{2, 5, 5, 6} {
		o.commitAt("late", "t", offset, 0)
	}
	o.commitAt("prompt", "t", 6, 0)
	o.commitAt("new", "t", 6, 0)
	for range 2 {
		o.expectSeries(map[string]float64{`findings{rule="group-lost",severity="warning"}`: 1})
		losses := o.damageReport().Losses
		o.expectEqual("losses", len(losses), 1)
		o.expectEqual("records", losses[0].Records, int64(3))
		o.stop()
		o.start()
	}
}
