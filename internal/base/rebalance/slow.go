package rebalance

import (
	"slices"
	"strings"
	"time"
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
		g.explainComeback(e)
	}
}

func (g *group) explainComeback(e *Event) {
	last := g.lastOn(e.Connection)
	if last == nil {
		return
	}
	outlasts := func(from, to time.Time) bool { return to.Sub(from).Milliseconds() >= last.MaxPollMillis }
	// A static member of the classic protocol sends nothing. It may be back before its session has expired.
	switch {
	case last.Cause == Left && last.Reason == "", last.Cause == Paused, last.Cause == SessionExpired &&
		last.InstanceID != "":
		if outlasts(last.Since, last.Time) {
			last.SlowPoll = Inferred
		}
	case e.Cause == Restarted && outlasts(last.Time, e.Time):
		e.SlowPoll = Inferred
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
