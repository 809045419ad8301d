// Package wake lets one goroutine tell another that it has work to do.
package wake

// Signal wakes a goroutine without blocking the sender. Signals that arrive together count as one.
type Signal chan struct{}

// New returns a signal that has not been sent.
func New() Signal { return make(Signal, 1) }

// Send wakes the receiver, now or when it next waits.
func (s Signal) Send() {
	select {
	case s <- struct{}{}:
	default:
	}
}
