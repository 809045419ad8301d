package metrics

import (
	"skerry/internal/health"
	"skerry/server/internal/admin/monitor"
)

var (
	queueMembers     = gauge("queue_members", "Members of a share group.", "group")
	queueDepth       = gauge("queue_depth_records", "Records that wait for a consumer, before any filter.", "group")
	queueInFlight    = gauge("queue_in_flight_records", "Records that a member holds.", "group")
	queueBackingOff  = gauge("queue_backing_off_records", "Records that wait out their back-off.", "group")
	queueDelayed     = gauge("queue_delayed_records", "Records that wait in the index of delays.", "group")
	queueDeadWaiting = gauge("queue_waiting_dead_letters", "Dead letters that have yet to be written.", "group")
	queueDeadLetters = counter("queue_dead_letters_total", "Dead letters that have been written.", "group")
	queueDelivered   = counter("queue_delivered_records_total", "Records handed out, repeats included.", "group")
	queueRecords     = counter("queue_records_total",
		"What became of records: `accepted`, `released`, `timed_out`, `rejected`, `exhausted`, `expired`, `filtered` "+
			"or `lost`.", "group", "outcome")
)

func writeQueues(w writer, r *monitor.Reading) {
	if r.Survey == nil {
		return
	}
	var rest health.Queue
	for i := range r.Survey.Queues {
		q := &r.Survey.Queues[i]
		if i < maxListed {
			writeQueue(w, label(q.Name), q)
			writeQueueCounters(w, label(q.Name), q)
		} else {
			rest.Add(q.QueueCounts)
			rest.Members += q.Members
		}
	}
	if len(r.Survey.Queues) > maxListed {
		writeQueue(w, others, &rest)
	}
}

func writeQueue(w writer, name string, q *health.Queue) {
	w.value(queueMembers, float64(q.Members), name)
	w.value(queueDepth, float64(q.Depth), name)
	w.value(queueInFlight, float64(q.InFlight), name)
	w.value(queueBackingOff, float64(q.BackingOff), name)
	w.value(queueDelayed, float64(q.Delayed), name)
	w.value(queueDeadWaiting, float64(q.DeadWaiting), name)
}

func writeQueueCounters(w writer, name string, q *health.Queue) {
	w.value(queueDeadLetters, float64(q.DeadLetters), name)
	w.value(queueDelivered, float64(q.Delivered), name)
	for outcome, count := range map[string]int64{
		"accepted": q.Accepted, "released": q.Released, "timed_out": q.TimedOut, "rejected": q.Rejected,
		"exhausted": q.Exhausted, "expired": q.Expired, "filtered": q.Filtered, "lost": q.Lost,
	} {
		w.value(queueRecords, float64(count), name, outcome)
	}
}
