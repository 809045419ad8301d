package systemd

import (
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// counting returns a manager, and a function that lets time pass and says how often it sent a state meanwhile.
func counting(state string) (m *Manager, sentWithin func(time.Duration) int64) {
	var sent atomic.Int64
	m = &Manager{log: slog.New(slog.DiscardHandler), send: func(text string) {
		if strings.Contains(text, state) {
			sent.Add(1)
		}
	}}
	return m, func(period time.Duration) int64 {
		time.Sleep(period)
		synctest.Wait()
		return sent.Swap(0)
	}
}

func TestTheStartIsExtendedOnlyWhileItUsesTheDisk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var blocks atomic.Int64
		m, sentWithin := counting("EXTEND_TIMEOUT_USEC=120000000")
		m.diskUse = blocks.Load
		go m.Starting(t.Context())
		for range 3 {
			if n := sentWithin(time.Minute); n != 0 {
				t.Errorf("%d extensions without progress", n)
			}
			blocks.Add(8)
			if n := sentWithin(progressInterval); n != 1 {
				t.Errorf("%d extensions after progress, want 1", n)
			}
		}
	})
}

func TestTheWatchdogIsFedOnlyWhileTheBrokerIsAlive(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var alive atomic.Bool
		m, sentWithin := counting("WATCHDOG=1")
		m.watchdog = 2 * time.Minute
		go m.Watch(t.Context(), alive.Load)
		for _, state := range []bool{true, false, true} {
			alive.Store(state)
			if n := sentWithin(10 * time.Second); (n > 0) != state {
				t.Errorf("pinged %d times when alive is %v", n, state)
			}
		}
	})
}
