package loglimit

import (
	"testing"
	"time"
)

func TestABurstAndThenOneInEachInterval(t *testing.T) {
	l, start := Limiter{Interval: 5 * time.Minute, Burst: 2}, time.Now()
	for i, step := range []struct {
		minute, skipped int
		ok              bool
	}{{0, 0, true}, {0, 0, true}, {0, 0, false}, {4, 0, false}, {5, 2, true}, {9, 0, false}, {10, 1, true}} {
		skipped, ok := l.AllowAt(start.Add(time.Duration(step.minute) * time.Minute))
		if skipped != step.skipped || ok != step.ok {
			t.Errorf("step %d: got %d, %v, want %+v", i, skipped, ok, step)
		}
	}
}

func TestResetAllowsALineAtOnce(t *testing.T) {
	l := Limiter{Interval: time.Hour}
	if !l.Allow() || l.Allow() {
		t.Fatal("the default burst is not one")
	}
	l.Reset()
	if !l.Allow() {
		t.Error("a line was refused after Reset")
	}
}
