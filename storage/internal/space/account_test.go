package space

import "testing"

func TestANewJournalSuitsTheVolume(t *testing.T) {
	for _, c := range []struct{ capacity, budget, want int64 }{
		{128 << 30, 0, 256 << 20}, {2_000_000_000, 0, 128 << 20}, {128 << 30, 256 << 20, 32 << 20},
		{60 << 20, 0, 16 << 20},
	} {
		if got := JournalBytes(Measurement{Total: c.capacity, Free: c.capacity, Budget: c.budget}); got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}

func TestNoRecordsAreDroppedForABudgetThatTheJournalAloneSpends(t *testing.T) {
	for budget, drops := range map[int64]bool{64 << 20: false, 296 << 20: false, 297 << 20: false, 350 << 20: true} {
		a := NewAccount()
		a.Measured(Measurement{Total: 1 << 40, Free: 1 << 39, Used: 400 << 20, Fixed: 296 << 20, Budget: budget})
		if plan := a.Now().Plan(0); plan.DropTo > 0 != drops {
			t.Errorf("with a budget of %d, the plan is %+v", budget, plan)
		}
	}
}
