package classic

import (
	"time"

	"skerry/internal/base/alarm"
)

// NextDeadline returns when Tick may next have work, or the zero time.
func (m *Machine) NextDeadline() time.Time { return m.alarms.Next() }

// Tick acts on one deadline that has passed. It returns nil when none is left.
func (m *Machine) Tick(now time.Time) *Step {
	passed := func(deadline time.Time) bool { return !deadline.IsZero() && !now.Before(deadline) }
	g, due := m.alarms.Due(now)
	if !due {
		return nil
	}
	s := m.begin(now, g.id)
	switch silent := g.first(func(m *member) bool { return passed(m.deadline) }); {
	case silent != nil:
		s.sessionDeadlinePassed(silent)
	case passed(g.joinDeadline):
		s.joinDeadlinePassed()
	case passed(g.syncDeadline):
		s.syncDeadlinePassed()
	default:
		for id, deadline := range g.pending {
			if passed(deadline) {
				g.takePending(id)
			}
		}
		s.completeJoinIfReady()
	}
	return s
}

func (g *group) nextDeadline() time.Time {
	next := alarm.Earlier(g.joinDeadline, g.syncDeadline)
	for _, m := range g.members {
		next = alarm.Earlier(next, m.deadline)
	}
	for _, deadline := range g.pending {
		next = alarm.Earlier(next, deadline)
	}
	return next
}

// RenewSession starts a member's session again, if there is such a member and its session is running.
func (m *Machine) RenewSession(now time.Time, groupID, memberID string) {
	g := m.groups[groupID]
	if g == nil {
		return
	}
	if member := g.byID[memberID]; member != nil && !member.isNew && !member.deadline.IsZero() {
		member.keepAlive(now)
	}
}
