package uplink

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// finish sends each size at its priority, all at once, and returns the seconds that each took.
func finish(t *testing.T, l *Limiter, sizes []int, priorities []Priority) []int {
	start, took := time.Now(), make([]int, len(sizes))
	var senders sync.WaitGroup
	for i, size := range sizes {
		senders.Go(func() {
			if err := l.Wait(WithPriority(t.Context(), priorities[i]), size); err != nil {
				t.Error(err)
			}
			took[i] = int(time.Since(start).Round(time.Second).Seconds())
		})
	}
	senders.Wait()
	return took
}

func TestHigherPrioritiesGoFirstAndEqualsShare(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := New(1000)
		took := finish(t, l, []int{5000, 20_000, 5000, 3000}, []Priority{Bulk, Normal, Normal, Urgent})
		if got, want := [4]int(took), [4]int{33, 28, 13, 3}; got != want || l.Sent() != 33_000 {
			t.Errorf("took %v s for %d bytes; want %v", got, l.Sent(), want)
		}
	})
}

func TestNoCapNeverWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, l := range []*Limiter{nil, New(0)} {
			if took := finish(t, l, []int{1 << 30}, []Priority{Bulk}); took[0] != 0 {
				t.Errorf("took %d s", took[0])
			}
		}
	})
}

func TestANewCapAppliesToThoseWaiting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := New(1000)
		time.AfterFunc(2*time.Second, func() { l.SetBandwidth(100_000) })
		time.AfterFunc(5*time.Second, func() { l.SetBandwidth(0) })
		if took := finish(t, l, []int{102_000, 1 << 30}, []Priority{Normal, Bulk}); [2]int(took) != [2]int{3, 5} {
			t.Errorf("took %v s", took)
		}
	})
}

func TestASenderThatGivesUpLeavesItsPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := New(1000)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := l.Wait(ctx, 1<<20); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatal(err)
		}
		if took := finish(t, l, []int{2000}, []Priority{Bulk}); took[0] != 2 {
			t.Errorf("took %d s", took[0])
		}
	})
}
