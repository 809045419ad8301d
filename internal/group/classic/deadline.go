package classic

import (
	"container/heap"
	"time"
)

// NextDeadline returns when Tick may next have work, or the zero time.
func (m *Machine) NextDeadline() time.Time {
	if len(m.alarms) == 0 {
		return time.Time{}
	}
	return m.alarms[0].alarm
}

// Tick acts on one deadline that has passed. It returns nil when none is left.
func (m *Machine) Tick(now time.Time) *Step {
	passed := func(deadline time.Time) bool { return !deadline.IsZero() && !now.Before(deadline) }
	if !passed(m.NextDeadline()) {
		return nil
	}
	g := m.alarms[0]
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
	next := earlier(g.joinDeadline, g.syncDeadline)
	for _, m := range g.members {
		next = earlier(next, m.deadline)
	}
	for _, deadline := range g.pending {
		next = earlier(next, deadline)
	}
	return next
}

// earlier picks between two deadlines, where the zero time means never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// alarms is a heap of the groups that have a deadline, soonest first.
type alarms []*group

// set moves a group's alarm. The zero time cancels it.
func (a *alarms) set(g *group, at time.Time) {
	wasSet := !g.alarm.IsZero()
	g.alarm = at
	switch {
	case wasSet && at.IsZero():
		heap.Remove(a, g.alarmIndex)
	case wasSet:
		heap.Fix(a, g.alarmIndex)
	case !at.IsZero():
		heap.Push(a, g)
	}
}

func (a alarms) Len() int           { return len(a) }
func (a alarms) Less(i, j int) bool { return a[i].alarm.Before(a[j].alarm) }

func (a alarms) Swap(i, j int) {
	a[i], a[j] = a[j], a[i]
	a[i].alarmIndex, a[j].alarmIndex = i, j
}

func (a *alarms) Push(x any) {
	g := x.(*group)
	g.alarmIndex = len(*a)
	*a = append(*a, g)
}

func (a *alarms) Pop() any {
	last := len(*a) - 1
	g := (*a)[last]
	(*a)[last] = nil
	*a = (*a)[:last]
	return g
}
