package doctor

import (
	"testing"
	"time"

	"skerry/internal/health"
)

func TestRoomAndClock(t *testing.T) {
	with := func(room health.DiskUsage, clock health.Clock) *Facts {
		facts := newBox().run(time.Minute, second{}).facts()
		facts.Disk.Usage, facts.Clock = &room, &clock
		return facts
	}
	expect(t, with(health.DiskUsage{UsedBytes: 1 << 20, Refusals: 3}, health.Clock{}), "")
	expect(t, with(health.DiskUsage{Full: true, Refusals: 3, BudgetBytes: 1 << 30}, health.Clock{}),
		"critical disk-full", "3 writes have been refused", "disk_budget")
	expect(t, with(health.DiskUsage{ReserveUsedUp: true}, health.Clock{}), "critical disk-full",
		"the reserve is used up")
	expect(t, with(health.DiskUsage{}, health.Clock{Doubt: "unset", Shows: time.Unix(9, 0)}),
		"warning clock-distrusted", "1970-01-01")
	expect(t, with(health.DiskUsage{}, health.Clock{Doubt: "jumped", JumpSeconds: -7200}), "notice clock-distrusted",
		"jumped back")
	expect(t, with(health.DiskUsage{}, health.Clock{Doubt: "stopped", UncountedSeconds: 7200}),
		"notice clock-distrusted", "was stopped for", "older")
}
