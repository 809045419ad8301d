package consumer

import "time"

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
