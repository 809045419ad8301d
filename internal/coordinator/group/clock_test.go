package group

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestSettingTheClockExpiresNoOffsets(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := bootWithTopic(t, 1) // a bubble starts in 2000, which is a clock that has not been set
		must(t, n.commit(nonMember("early"), "t", 1))
		n.store.Clock().Step(30 * 365 * 24 * time.Hour)
		must(t, n.commit(nonMember("late"), "t", 2))
		time.Sleep(time.Hour)
		n.store.Clock().Step(30 * 24 * time.Hour)
		time.Sleep(retention - 2*time.Hour)
		n.wantOffset("early", "t", 1)
		n.wantOffset("late", "t", 2)
		time.Sleep(90 * time.Minute)
		n.wantOffset("early", "t", -1)
		n.wantOffset("late", "t", -1)
	})
}
