package records

import (
	"context"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"skerry/cmd/skerry/internal/display"
)

// An outageWatch decides how long to wait for a broker that acknowledges nothing. The Kafka client's own timeout cannot
// be used, because it counts from a record's timestamp, which the input may set in the past.
type outageWatch struct {
	in      io.Reader
	timeout time.Duration
	// progress returns how many records have been acknowledged, and how many wait for that.
	progress func() (stored, waiting int64)
	// refusal returns why the broker refuses the records, or nil if it does not say.
	refusal func() error
	notify  func(message string)

	stalled atomic.Bool
}

func (w *outageWatch) interval() time.Duration { return w.timeout / 10 }

// hold blocks reading while the broker is stalled. `skerry consume` does not commit what is still in the pipe, so those
// records are not lost if this process is killed.
func (w *outageWatch) hold() {
	for w.stalled.Load() {
		time.Sleep(min(w.interval(), 50*time.Millisecond))
	}
}

// givesUp returns true once no more input can come, and records have since waited for
// the timeout with none acknowledged. It returns false when sending ends.
func (w *outageWatch) givesUp(sending, reading context.Context) bool {
	defer w.stalled.Store(false)
	var seen int64
	var told bool
	progressed, lastOpen := time.Now(), time.Now()
	for ticks := time.Tick(w.interval()); ; {
		select {
		case <-sending.Done():
			return false
		case <-ticks:
		}
		now := time.Now()
		stored, waiting := w.progress()
		if stored > seen || waiting == 0 {
			if told && stored > seen {
				w.notify("The broker is acknowledging records again.")
			}
			seen, progressed, told = stored, now, false
		}
		open := reading.Err() == nil && hasWriter(w.in)
		if open {
			lastOpen = now
		}
		idle := now.Sub(progressed)
		w.stalled.Store(idle > w.interval()*3/2)
		switch {
		case idle < w.timeout:
		case now.Sub(lastOpen) >= w.timeout:
			return true
		case open && !told:
			told = true
			w.notify(fmt.Sprintf(
				"The broker has acknowledged nothing for %v. Holding %s, and trying for as long as the input is open.",
				w.timeout, display.Count(waiting, "record")))
			if refused := w.refusal(); refused != nil {
				w.notify(fmt.Sprintf("It refuses them: %v.", refused))
			}
		}
	}
}
