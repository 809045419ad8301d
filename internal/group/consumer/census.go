package consumer

import (
	"maps"
	"slices"

	"skerry/internal/group/classic"
)

// AppendNames appends the id of every group.
func (m *Machine) AppendNames(names []string) []string {
	return slices.AppendSeq(names, maps.Keys(m.groups))
}

// Census counts a group, if it exists.
func (m *Machine) Census(groupID string) (census classic.Census, found bool) {
	g := m.groups[groupID]
	if g == nil {
		return census, false
	}
	census = classic.Census{State: g.name(), Members: len(g.members)}
	if _, stable := m.Settled(groupID); stable {
		for _, member := range g.members {
			census.Add(len(member.assigned))
		}
	}
	return census, true
}
