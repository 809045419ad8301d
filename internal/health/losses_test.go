package health

import (
	"testing"
	"time"
)

func TestLosses(t *testing.T) {
	with := func(key LossKey, age time.Duration) *Facts {
		facts := newBox().run(time.Minute, second{}).facts()
		facts.Losses, facts.Survey.Queues = []Loss{{key, 40, age.Seconds()}}, []Queue{{Name: "jobs"}}
		return facts
	}
	expect(t, with(LossKey{Kind: DroppedForRoom, Topic: "t"}, 0), "notice records-dropped", "40 records", `"t"`)
	expect(t, with(QueueLoss("jobs"), time.Hour), "warning queue-lost", "40 records")
	expect(t, with(QueueLoss("jobs"), LossWarning), "notice queue-lost", "40 records")
	expect(t, with(QueueLoss("deleted"), time.Hour), "")

	expired := with(LossKey{Kind: ExpiredOnArrival, Subject: "1", Topic: "t"}, 0)
	expect(t, expired, "warning forward-retention", "40 records")
	expired.Forwarding = &Forwarding{Routes: []Route{{Name: "1", UpstreamTopics: []UpstreamTopic{{Topic: "t", ExpiredRecords: 3}}}}}
	expect(t, expired, "warning forward-retention", "3 records")
}
