package classic

import "time"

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
