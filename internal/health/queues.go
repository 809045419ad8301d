package health

import (
	"cmp"
)

// Queues sums up the share groups.
type Queues struct {
	Count int `json:"count"`
	QueueCounts
}

// QueueCounts are the records of one or more share partitions.
type QueueCounts struct {
	// Each unfinished record is counted in exactly one of these five fields.
	Depth       int64 `json:"depth_records"` // waiting for a consumer
	InFlight    int64 `json:"in_flight_records"`
	BackingOff  int64 `json:"backing_off_records"`
	Delayed     int64 `json:"delayed_records"`
	DeadWaiting int64 `json:"waiting_dead_letters"`

	// The fields below are totals since the broker started or the group was reset.
	Delivered   int64 `json:"delivered_records"`
	Accepted    int64 `json:"accepted_records"`
	Released    int64 `json:"released_records"`
	TimedOut    int64 `json:"timed_out_records"`
	Rejected    int64 `json:"rejected_records"`
	Exhausted   int64 `json:"exhausted_records"`
	Expired     int64 `json:"expired_records"`
	Filtered    int64 `json:"filtered_records"`
	Lost        int64 `json:"lost_records"`
	DeadLetters int64 `json:"dead_letters"`
}

// Add adds other to c.
func (c *QueueCounts) Add(other QueueCounts) {
	c.Depth += other.Depth
	c.InFlight += other.InFlight
	c.BackingOff += other.BackingOff
	c.Delayed += other.Delayed
	c.DeadWaiting += other.DeadWaiting
	c.Delivered += other.Delivered
	c.Accepted += other.Accepted
	c.Released += other.Released
	c.TimedOut += other.TimedOut
	c.Rejected += other.Rejected
	c.Exhausted += other.Exhausted
	c.Expired += other.Expired
	c.Filtered += other.Filtered
	c.Lost += other.Lost
	c.DeadLetters += other.DeadLetters
}

// Queue is one share group.
type Queue struct {
	Name    string `json:"name"`
	Members int    `json:"members"`
	QueueCounts
	DeadLetterTopic string `json:"dead_letter_topic,omitempty"`
	// LettersBlocked says why dead letters cannot be written. Stalled says why delayed or timed-out records cannot be
	// released.
	LettersBlocked string `json:"dead_letter_problem,omitempty"`
	Stalled        string `json:"problem,omitempty"`
}

// QueueDetail is a share group with its partitions.
type QueueDetail struct {
	Queue
	Partitions []QueuePartition `json:"by_partition"`
}

// QueuePartition is a partition that a share group has begun on.
type QueuePartition struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Start     int64  `json:"start_offset"`
	QueueCounts
}

// DeeperFirst orders share groups by their depth.
func DeeperFirst(a, b Queue) int {
	return cmp.Or(cmp.Compare(b.Depth, a.Depth), cmp.Compare(a.Name, b.Name))
}

// SumQueues returns nil if there are no share groups.
func (s *Survey) SumQueues() *Queues {
	if len(s.Queues) == 0 {
		return nil
	}
	sum := &Queues{Count: len(s.Queues)}
	for i := range s.Queues {
		sum.Add(s.Queues[i].QueueCounts)
	}
	return sum
}
