package history

import (
	"slices"
	"strings"
)

// Evidence says how well it is known that a member exceeded max.poll.interval.ms.
type Evidence string

// The kinds of evidence.
const (
	Reported Evidence = "reported" // the client said so
	Inferred Evidence = "inferred" // it behaved as clients do then
)

// javaPollTimeout is in the reason that the Java client gives under the classic protocol.
const javaPollTimeout = "consumer poll timeout has expired"

// explain looks in a new event for signs of a consumer that polls too seldom.
//
// Most clients leave without a word then, just as when they are closed. But a
// slow one has been a member for at least its interval, and comes back on the
// same connection when it polls again.
func (g *group) explain(e *Event) {
	switch {
	case strings.Contains(e.Reason, javaPollTimeout):
		e.SlowPoll = Reported
	case e.Cause == MissedRejoin, e.Cause == MissedRevocation:
		e.SlowPoll = Inferred // it kept up its heartbeats, but did not poll
	case e.Cause == Joined, e.Cause == Restarted:
		if last := g.lastOn(e.Connection); last != nil && last.mayBeSlow(e) {
			last.SlowPoll = Inferred
		}
	}
}

// lastOn returns the latest event of a member on a connection, or nil.
func (g *group) lastOn(connection uint64) *Event {
	for _, r := range slices.Backward(g.rebalances) {
		for i, e := range slices.Backward(r.Events) {
			if connection != 0 && e.Connection == connection {
				return &r.Events[i]
			}
		}
	}
	return nil
}

func (e *Event) mayBeSlow(comeback *Event) bool {
	// A static member sends nothing, and lets its session run out.
	silent := e.Cause == Left && e.Reason == "" || e.Cause == Paused || e.Cause == SessionExpired && comeback.InstanceID != ""
	return silent && e.Time.Sub(e.Since).Milliseconds() >= e.MaxPollMillis
}
