package memory

import "testing"

func TestLimitsFollowTheMemoryLimit(t *testing.T) {
	for scale, want := range map[Scale]int{
		{}: 1000, Divide(128 << 20).Scale: 1000, Divide(64 << 20).Scale: 500, Divide(1 << 30).Scale: 8000,
	} {
		if got := scale.Of(1000); got != want {
			t.Errorf("%v: got %d, want %d", scale, got, want)
		}
	}
}

func TestTheHeapGrowsAtOnceAndShrinksLate(t *testing.T) {
	plan, extra := Divide(128<<20), int64(0)
	for _, step := range []struct{ overMiB, wantMiB int64 }{
		{-10, 0}, {0, 0}, {1, 4}, {30, 32}, {22, 32}, {19, 20}, {-5, 0},
	} {
		if extra = plan.extraHeap(plan.Heap+step.overMiB<<20, extra); extra != step.wantMiB<<20 {
			t.Errorf("at %d MiB over its share, the heap gets %d MiB more, want %d",
				step.overMiB, extra>>20, step.wantMiB)
		}
	}
}
