package metrics

import "skerry/server/internal/admin/monitor"

var (
	forwardUp      = gauge("forward_up", "1 unless the last attempt to reach the upstream failed.", "forward")
	forwardSent    = counter("forward_sent_records_total", "Records that the upstream has committed.", "forward")
	forwardDropped = counter("forward_dropped_records_total",
		"Records that were deleted before they were forwarded.", "forward")
	forwardRecords = gauge("forward_backlog_records",
		"Records that wait to be forwarded, before any filter.", "forward")
	forwardBytes = gauge("forward_backlog_bytes", "Stored size of the records that wait.", "forward")
	forwardAge   = gauge("forward_backlog_age_seconds", "Age of the oldest record in the backlog.", "forward")
	forwardDrain = gauge("forward_until_drained_seconds",
		"Time until the backlog is gone, while it falls.", "forward")
	forwardStuck = gauge("forward_stuck_topics",
		"Topics that cannot be forwarded while others can, up to 10.", "forward")
	forwardSetAside = gauge("forward_set_aside_records",
		"Records in `__skerry_refused`, which an upstream would never take.")

	forwardProven = gauge("forward_proven_timestamp_seconds",
		"When the upstream's positions were last proven to be of this box's records.", "forward")
	forwardUnproven = gauge("forward_proof_failed",
		"1 while forwarded records are missing upstream, or another box has this site's name.", "forward")
)

func writeForwarding(w writer, r *monitor.Reading) {
	if r.Forwarding == nil {
		return
	}
	w.value(forwardSetAside, float64(r.Forwarding.SetAside))
	for _, route := range r.Forwarding.Routes {
		w.flag(forwardUp, route.Problem == "", route.Name)
		w.value(forwardSent, float64(route.SentRecords), route.Name)
		w.value(forwardDropped, float64(route.DroppedRecords), route.Name)
		w.value(forwardRecords, float64(route.BacklogRecords), route.Name)
		w.value(forwardBytes, float64(route.BacklogBytes), route.Name)
		w.value(forwardAge, route.BacklogSeconds, route.Name)
		w.known(forwardDrain, route.SecondsUntilDrained, route.Name)
		w.value(forwardStuck, float64(len(route.Stuck)), route.Name)
		w.flag(forwardUnproven, route.Proof.Problem != "" || route.SharedName, route.Name)
		if at := route.Proof.ProvenAt; at != nil {
			w.value(forwardProven, float64(at.Unix()), route.Name)
		}
	}
}
