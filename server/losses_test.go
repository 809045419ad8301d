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
