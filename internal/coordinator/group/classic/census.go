package classic

import (
	"iter"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
)

// A Census counts a group's members for monitoring. Idle and Assigned are counted only in a stable group of
// consumers.
type Census struct {
	State   string
	Members int
	// Idle members have no partition, and Assigned is how many the others have.
	Idle, Assigned int
}

// Add counts a member that has so many partitions.
func (c *Census) Add(partitions int) {
	c.Assigned += partitions
	if partitions == 0 {
		c.Idle++
	}
}

// AppendNames appends the id of every group.
func (m *Machine) AppendNames(names []string) []string {
	return slices.AppendSeq(names, maps.Keys(m.groups))
}

// Census counts a group, if it exists.
func (m *Machine) Census(groupID string) (census Census, found bool) {
	g := m.groups[groupID]
	if g == nil {
		return census, false
	}
	census = Census{State: string(g.state), Members: len(g.members)}
	if g.state == stable && g.protocolType == consumerProtocolType {
		for _, member := range g.members {
			census.Add(countAssigned(member.assignment))
		}
	}
	return census, true
}

// Assigned returns the partitions that a group's members hold. The result may be used after the machine has changed.
func (m *Machine) Assigned(groupID string) iter.Seq2[string, int32] {
	var assignments [][]byte
	if g := m.groups[groupID]; g != nil && g.protocolType == consumerProtocolType {
		for _, member := range g.members {
			assignments = append(assignments, member.assignment)
		}
	}
	return func(yield func(string, int32) bool) {
		for _, assignment := range assignments {
			for topic, indexes := range assignedTopics(assignment) {
				for r := (kbin.Reader{Src: indexes}); len(r.Src) > 0; {
					if !yield(topic, r.Int32()) {
						return
					}
				}
			}
		}
	}
}

func countAssigned(assignment []byte) (partitions int) {
	for _, indexes := range assignedTopics(assignment) {
		partitions += len(indexes) / 4
	}
	return partitions
}

// assignedTopics reads a consumer's assignment in place. A topic's partitions take four bytes each.
func assignedTopics(assignment []byte) iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		r := kbin.Reader{Src: assignment}
		r.Int16()
		for topics := r.ArrayLen(); topics > 0; topics-- {
			topic := r.UnsafeString()
			indexes := r.Span(4 * int(max(r.ArrayLen(), 0)))
			if !r.Ok() || !yield(topic, indexes) {
				return
			}
		}
	}
}
