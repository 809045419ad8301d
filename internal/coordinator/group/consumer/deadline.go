package consumer

import (
	"time"

	"skerry/internal/base/rebalance"
)

// retryDelay is the wait before another try at an eviction that could not be stored.
const retryDelay = time.Second

// A deadline evicts a member when it passes.
type deadline struct {
	group  *group
	member string
	cause  rebalance.Cause
}

// The kinds of deadline are named by what missing them means.
const (
	sessionDeadline = rebalance.SessionExpired
	revokeDeadline  = rebalance.MissedRevocation
	joinDeadline    = rebalance.MissedRejoin // of a classic member
	syncDeadline    = rebalance.MissedSync   // of a classic member
)

func (d *draft) setDeadline(id string, kind rebalance.Cause, wait time.Duration) {
	d.later(func(g *group) { d.machine.alarms.Set(deadline{g, id, kind}, d.now.Add(wait)) })
}

func (d *draft) cancelDeadline(id string, kind rebalance.Cause) {
	d.later(func(g *group) { d.machine.alarms.Set(deadline{g, id, kind}, time.Time{}) })
}

// forget drops the soft state of a member that has gone.
func (m *Machine) forget(g *group, id string) {
	delete(g.arrivals, id)
	for _, kind := range []rebalance.Cause{sessionDeadline, revokeDeadline, joinDeadline, syncDeadline} {
		m.alarms.Set(deadline{g, id, kind}, time.Time{})
	}
}

// NextDeadline returns when Tick next has work, or the zero time.
func (m *Machine) NextDeadline() time.Time { return m.alarms.Next() }

// Tick acts on one deadline that has passed. It returns nil when none is left.
func (m *Machine) Tick(now time.Time) *Step {
	missed, due := m.alarms.Due(now)
	if !due {
		return nil
	}
	m.alarms.Set(missed, now.Add(retryDelay)) // This deadline remains only if storage refuses the step.
	d := m.begin(now, missed.group.id)
	late := d.member(missed.member)
	d.note(missed.cause, late, "")
	d.evict(late)
	return d.step()
}

// Resume ends recovery. Every member gets a whole session in which to show that it is alive.
func (m *Machine) Resume(now time.Time) {
	for _, g := range m.groups {
		for _, member := range g.members {
			m.resume(now, g, member)
		}
	}
}

func (m *Machine) resume(now time.Time, g *group, member *member) {
	g.arrivals[member.id] = arrival{at: now}
	m.keepAlive(now, g, member)
	if member.isModern() && member.phase == revoking && member.epoch != pauseEpoch {
		m.alarms.Set(deadline{g, member.id, revokeDeadline}, now.Add(millis(member.rebalanceTimeoutMillis)))
	}
}

func (m *Machine) keepAlive(now time.Time, g *group, member *member) {
	session := m.config.Timing(g.id).SessionTimeout
	if member.isClassic() {
		session = millis(member.classic.sessionTimeoutMillis)
	}
	m.alarms.Set(deadline{g, member.id, sessionDeadline}, now.Add(session))
}

// RenewSession starts a member's session again, if there is such a member.
func (m *Machine) RenewSession(now time.Time, groupID, memberID string) {
	g := m.groups[groupID]
	if g == nil {
		return
	}
	if member := g.member(memberID); member != nil {
		m.keepAlive(now, g, member)
	}
}
