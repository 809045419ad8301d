package doctor

import (
	"testing"
	"time"

	"skerry/internal/health"
)

func TestLosses(t *testing.T) {
	with := func(key health.LossKey, age time.Duration) *Facts {
		facts := newBox().run(time.Minute, second{}).facts()
		facts.Losses, facts.Survey.Queues =
			[]health.Loss{{LossKey: key, Records: 40, AgeSeconds: age.Seconds()}}, []health.Queue{{Name: "jobs"}}
		return facts
	}
	expect(t, with(health.LossKey{Kind: health.DroppedForRoom, Topic: "t"}, 0), "notice records-dropped",
		"40 records", `"t"`)
	expect(t, with(health.QueueLoss("jobs"), time.Hour), "warning queue-lost", "40 records")
	expect(t, with(health.QueueLoss("jobs"), health.LossWarning), "notice queue-lost", "40 records")
	expect(t, with(health.QueueLoss("deleted"), time.Hour), "")
	skipped := health.LossKey{Kind: health.StateSkipped, Topic: "__transaction_state"}
	expect(t, with(skipped, 0), "warning state-skipped", "__transaction_state", "fenced")

	expired := with(health.LossKey{Kind: health.ExpiredOnArrival, Subject: "1", Topic: "t"}, 0)
	expect(t, expired, "warning forward-retention", "40 records")
	expired.Forwarding = &health.Forwarding{
		Routes: []health.Route{{Name: "1", UpstreamTopics: []health.UpstreamTopic{{Topic: "t", ExpiredRecords: 3}}}},
	}
	expect(t, expired, "warning forward-retention", "3 records")
}
