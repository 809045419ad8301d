// Package retry has the pauses between attempts: a sleep that a context can end, and exponential back-off.
// The loop itself stays with the caller, which knows what is worth trying again.
package retry

import (
	"context"
	"math/rand/v2"
	"time"
)

// Sleep returns after d, or as soon as ctx ends. It returns the context's error.
func Sleep(ctx context.Context, d time.Duration) error {
	SleepOrWake(ctx, d, nil)
	return ctx.Err()
}

// SleepOrWake returns after d, when ctx ends, or when it receives from wake. It reports whether wake was the cause.
func SleepOrWake(ctx context.Context, d time.Duration, wake <-chan struct{}) (woken bool) {
	select {
	case <-wake:
		return true
	case <-ctx.Done():
	case <-time.After(d):
	}
	return false
}

// A Backoff gives pauses that begin at Min and double up to Max. It is not safe for concurrent use.
type Backoff struct {
	Min, Max time.Duration
	// Shorten and Lengthen are the largest fractions by which a pause is randomly made shorter or longer.
	// Such jitter keeps the boxes of a fleet from returning together after an outage.
	Shorten, Lengthen float64

	last time.Duration
}

// Next returns the pause before the next attempt.
func (b *Backoff) Next() time.Duration {
	b.last = min(max(2*b.last, b.Min), b.Max)
	jitter := rand.Float64()*(b.Shorten+b.Lengthen) - b.Shorten
	return b.last + time.Duration(jitter*float64(b.last))
}

// Wait sleeps for the next pause. It fails only if ctx ends.
func (b *Backoff) Wait(ctx context.Context) error { return Sleep(ctx, b.Next()) }

// Reset makes the pauses begin at Min again, as they should after a success.
func (b *Backoff) Reset() { b.last = 0 }
