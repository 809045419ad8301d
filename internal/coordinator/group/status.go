package group

import (
	"iter"
	"time"

	"skerry/internal/base/rebalance"
	"skerry/internal/coordinator/group/classic"
)

// Status is a group as monitoring sees it. It may show what is not yet durable.
type Status struct {
	Type string
	classic.Census
	// Offsets are the committed ones, in order of topic and partition.
	Offsets []Committed
	// Assignments is the partitions that members hold. A leader may assign one twice, or one that does not exist.
	Assignments iter.Seq2[string, int32]
	// Rebalances are those that began after the time asked for.
	Rebalances []rebalance.Rebalance
}

// Committed is a group's offset in one partition.
type Committed struct {
	Topic     string
	Partition int32
	Offset    int64
}

// Names returns the id of every group, in no order.
func (c *Coordinator) Names() []string {
	c.mu.LockDuringWrite()
	defer c.mu.Unlock()
	return c.state.consumer.AppendNames(c.state.classic.AppendNames(nil))
}

// Status fills in a group's status, reusing its list of offsets, and reports whether there is such a group.
func (c *Coordinator) Status(groupID string, since time.Time, status *Status) (found bool) {
	c.mu.LockDuringWrite()
	defer c.mu.Unlock()
	return c.state.status(groupID, since, status)
}

func (s *state) status(groupID string, since time.Time, status *Status) (found bool) {
	*status = Status{Type: "classic", Offsets: status.Offsets[:0]}
	status.Assignments = s.classic.Assigned(groupID)
	if status.Census, found = s.classic.Census(groupID); !found {
		status.Type, status.Assignments = "consumer", s.consumer.Assigned(groupID)
		status.Census, found = s.consumer.Census(groupID)
	}
	for key, position := range s.offsets.All(groupID) {
		status.Offsets = append(status.Offsets, Committed{key.Topic, key.Partition, position.Offset})
	}
	for _, r := range s.history.Report(groupID).Rebalances {
		if r.Started.After(since) {
			status.Rebalances = append(status.Rebalances, r)
		}
	}
	return found
}
