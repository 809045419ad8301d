package retry

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestBackoffDoublesUpToMaxAndResets(t *testing.T) {
	b := Backoff{Min: 3, Max: 20}
	for range 2 {
		for i, want := range []time.Duration{3, 6, 12, 20, 20} {
			if got := b.Next(); got != want {
				t.Errorf("pause %d is %v, want %v", i, got, want)
			}
		}
		b.Reset()
	}
}

func TestJitterCoversItsRange(t *testing.T) {
	b := Backoff{Min: time.Second, Max: time.Second, Shorten: 0.5, Lengthen: 0.25}
	least, most := time.Hour, time.Duration(0)
	for range 1000 {
		pause := b.Next()
		least, most = min(least, pause), max(most, pause)
	}
	const ms = time.Millisecond
	if least < 500*ms || least > 600*ms || most < 1150*ms || most > 1250*ms {
		t.Errorf("the pauses range from %v to %v", least, most)
	}
}

func TestSleepEndsForEachCause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		start, wake := time.Now(), make(chan struct{}, 1)
		wake <- struct{}{}
		if !SleepOrWake(ctx, time.Hour, wake) || SleepOrWake(ctx, time.Second, wake) {
			t.Error("only the first sleep should have been woken")
		}
		if err := Sleep(ctx, time.Second); err != nil || time.Since(start) != 2*time.Second {
			t.Errorf("got %v after %v", err, time.Since(start))
		}
		if err := Sleep(ctx, time.Hour); err == nil || time.Since(start) != time.Minute {
			t.Errorf("got %v after %v", err, time.Since(start))
		}
	})
}
