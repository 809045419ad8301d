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
