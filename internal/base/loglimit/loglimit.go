// Package loglimit limits how often one kind of line is logged, so that a lasting fault, or a client that
// retries in a loop, cannot fill the log.
package loglimit

import (
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// A Limiter allows a burst of lines, and then one line in each interval. It is safe for concurrent use.
type Limiter struct {
	Interval time.Duration
	Burst    int // Zero counts as one.

	mu      sync.Mutex
	tokens  *rate.Limiter
	skipped int
}

// Allow reports whether a line may be logged now.
func (l *Limiter) Allow() bool {
	_, ok := l.AllowAt(time.Now())
	return ok
}

// AllowAt reports whether a line may be logged at now, and if so, how many were refused since the last one.
func (l *Limiter) AllowAt(now time.Time) (skipped int, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.tokens == nil {
		l.tokens = rate.NewLimiter(rate.Every(l.Interval), max(l.Burst, 1))
	}
	if !l.tokens.AllowN(now, 1) {
		l.skipped++
		return 0, false
	}
	skipped, l.skipped = l.skipped, 0
	return skipped, true
}

// Reset allows a whole burst again, so that a new fault is logged at once.
func (l *Limiter) Reset() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tokens = nil
}
