package consumer

import (
	"iter"
	"maps"
	"slices"

	"skerry/internal/coordinator/group/classic"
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

// Assigned returns the partitions that a group's members hold. The result may be used after the machine has changed.
func (m *Machine) Assigned(groupID string) iter.Seq2[string, int32] {
	var sets []partitions
	if g := m.groups[groupID]; g != nil {
		for _, member := range g.members {
			sets = append(sets, member.assigned)
		}
	}
	topics := m.config.Topics
	return func(yield func(string, int32) bool) {
		for _, set := range sets {
			for _, p := range set {
				if topic, found := topics.Name(p.topic); found && !yield(topic, p.index) {
					return
				}
			}
		}
	}
}
