package coordinator

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestAPeriodicTaskSurvivesReloadsAndEndsWithClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := NewShell(nil, nil, "", nil)
		var calls, ended atomic.Int32
		p := s.Every(time.Minute, func(ctx context.Context) {
			if calls.Add(1) == 3 {
				<-ctx.Done()
				time.Sleep(time.Second)
			}
			ended.Add(1)
		})
		for range 15 {
			time.Sleep(10 * time.Second)
			p.SetInterval(time.Minute)
		}
		if calls.Load() != 2 {
			t.Errorf("%d calls in 150 seconds, want 2", calls.Load())
		}
		time.Sleep(time.Minute)
		p.SetInterval(time.Second) // while the third call is in progress
		time.Sleep(time.Minute)
		s.Close()
		if ended.Load() != 3 {
			t.Errorf("%d calls had ended when Close returned, want 3", ended.Load())
		}
		time.Sleep(time.Hour)
		if calls.Load() != 3 {
			t.Errorf("%d calls in all, want 3", calls.Load())
		}
	})
}
