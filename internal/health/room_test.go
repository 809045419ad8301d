package health

import (
	"testing"
	"time"
)

func TestRoomAndClock(t *testing.T) {
	with := func(room Room, clock Clock) *Facts {
		facts := newBox().run(time.Minute, second{}).facts()
		facts.Disk.Room, facts.Clock = &room, &clock
		return facts
	}
	expect(t, with(Room{UsedBytes: 1 << 20, Refusals: 3}, Clock{}), "")
	expect(t, with(Room{Full: true, Refusals: 3, BudgetBytes: 1 << 30}, Clock{}), "critical disk-full", "3 writes have been refused", "disk_budget")
	expect(t, with(Room{Starved: true}, Clock{}), "critical disk-full", "the reserve is spent")
	expect(t, with(Room{}, Clock{Doubt: "unset", Shows: time.Unix(9, 0)}), "warning clock-distrusted", "1970-01-01")
	expect(t, with(Room{}, Clock{Doubt: "jumped", JumpSeconds: -7200}), "notice clock-distrusted", "jumped back")
	expect(t, with(Room{}, Clock{Doubt: "stopped", UncountedSeconds: 7200}), "notice clock-distrusted", "was stopped for", "older")
}
