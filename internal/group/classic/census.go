package classic

import (
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
)

// A Census counts a group's members. Idle and Assigned are counted only in a stable group of consumers.
type Census struct {
	State   string
	Members int
	// Idle members have no partition, and Assigned is how many the others have.
	Idle, Assigned int
}

// Add counts a member that has so many partitions.
func (c *Census) Add(partitions int) {
	if c.Assigned += partitions; partitions == 0 {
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

func countAssigned(assignment []byte) (partitions int) {
	r := kbin.Reader{Src: assignment}
	r.Int16()
	for topics := r.ArrayLen(); topics > 0 && r.Ok(); topics-- {
		r.Span(int(r.Int16()))
		n := int(max(r.ArrayLen(), 0))
		r.Span(4 * n)
		partitions += n
	}
	return partitions
}
