package bucket

import (
	"context"
	"math/rand/v2"
	"time"
)

const (
	backoffMin = 200 * time.Millisecond
	backoffMax = time.Minute
)

// Backoff spaces out attempts. The pauses double, and are random so that the
// boxes of a fleet do not return together after an outage. The zero value is ready.
type Backoff struct{ longest time.Duration }

// Wait pauses before the next attempt. It fails only when the context ends.
func (b *Backoff) Wait(ctx context.Context) error {
	b.longest = min(max(2*b.longest, backoffMin), backoffMax)
	select {
	case <-time.After(b.longest - rand.N(b.longest/2)):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Reset follows a success.
func (b *Backoff) Reset() { b.longest = 0 }
