package metrics

import (
	"skerry/internal/health"
	"skerry/server/internal/admin/monitor"
)

var (
	groupCount     = gauge("groups", "Consumer groups.")
	groupMembers   = gauge("group_members", "Members of a group.", "group")
	groupLag       = gauge("group_lag_records", "Records after a group's committed offsets.", "group")
	groupLagTime   = gauge("group_lag_seconds", "How long ago a group's oldest unread record arrived.", "group")
	groupRetention = gauge("group_lag_retention_ratio",
		"The most that an unread record has used of `retention.ms` or `retention.bytes`. From 1 it may be deleted.",
		"group")
	groupLost = gauge("group_lost_records", "Records that were deleted before the group read them. "+
		"It is 0 again once the group commits past them.", "group")
	groupRebalances = gauge("group_recent_rebalances",
		"Rebalances in the last 10 minutes, up to 20 for a group.", "group")
)

func writeGroups(w writer, r *monitor.Reading) {
	if r.Survey == nil {
		return
	}
	w.value(groupCount, float64(r.Groups.Count))
	var rest health.Group
	for i := range r.Survey.Groups {
		g := &r.Survey.Groups[i]
		if i < maxListed {
			writeGroup(w, label(g.Name), g)
		} else {
			rest.Add(g.Lag)
			rest.Members += g.Members
			rest.RecentRebalances += g.RecentRebalances
		}
	}
	if r.Groups.Count > maxListed {
		writeGroup(w, others, &rest)
	}
}

func writeGroup(w writer, name string, g *health.Group) {
	w.value(groupMembers, float64(g.Members), name)
	w.value(groupLag, float64(g.Records), name)
	w.known(groupLagTime, g.Seconds, name)
	w.known(groupRetention, g.RetentionShare, name)
	w.value(groupLost, float64(g.LostRecords), name)
	w.value(groupRebalances, float64(g.RecentRebalances), name)
}
