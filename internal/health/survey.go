package health

import (
	"cmp"
	"slices"

	"skerry/internal/base/rebalance"
)

// Survey is every topic and group at one moment.
type Survey struct {
	Topics []Topic // by name
	Groups []Group // the worst first
	Queues []Queue // the deepest first
}

// Topic is a topic's size and load.
type Topic struct {
	Name       string `json:"name"`
	Internal   bool   `json:"internal,omitempty"`
	Partitions int    `json:"partitions"`
	Load
	// OnlyCompacted means that retention does not apply to it.
	OnlyCompacted bool `json:"-"`
	// HeldBytes are the LocalBytes that retention may not delete, for the reasons in Held.
	HeldBytes int64 `json:"-"`
	Held      Held  `json:"-"`
	// AppendedRecords is the sum of its end offsets.
	AppendedRecords int64 `json:"appended_records"`
	// Hottest is the partition that takes the most records, if any takes some.
	Hottest *Partition `json:"hottest,omitempty"`
}

// TopicDetail is a topic with each of its partitions.
type TopicDetail struct {
	Topic
	ByPartition []Partition `json:"by_partition"`
}

// Load is what a topic or a partition holds and takes in.
type Load struct {
	// LocalBytes are on the disk, and TieredBytes only in the bucket.
	LocalBytes  int64 `json:"local_bytes"`
	TieredBytes int64 `json:"tiered_bytes"`
	// RecentRecords came in the last minute or two, at RecordsPerSecond.
	RecentRecords    int64   `json:"recent_records"`
	RecordsPerSecond float64 `json:"records_per_second"`
}

// Add includes another load in this one.
func (l *Load) Add(other Load) {
	l.LocalBytes += other.LocalBytes
	l.TieredBytes += other.TieredBytes
	l.RecentRecords += other.RecentRecords
	l.RecordsPerSecond += other.RecordsPerSecond
}

// Partition is one partition of a topic.
type Partition struct {
	Partition   int32 `json:"partition"`
	StartOffset int64 `json:"start_offset"`
	EndOffset   int64 `json:"end_offset"`
	Load
}

// Group is a consumer group, and how far it is behind.
type Group struct {
	Name    string `json:"name"`
	Type    string `json:"type"` // "classic" or "consumer"
	State   string `json:"state"`
	Members int    `json:"members"`
	// IdleMembers have no partition, though the group is stable. AssignedPartitions is what the others have.
	IdleMembers        int `json:"idle_members"`
	AssignedPartitions int `json:"assigned_partitions"`
	// Lag has the total records of the group's partitions, and the greatest of their ages and retention shares.
	Lag
	// Worst is the partition that is nearest to losing records, or else furthest behind.
	Worst *Position `json:"worst,omitempty"`
	// RecentRebalances counts the rebalances that began within doctor.RebalanceWindow.
	RecentRebalances int `json:"recent_rebalances"`
	// Rebalances lists the recent rebalances for doctor's rules, if there are enough for a storm.
	Rebalances []rebalance.Rebalance `json:"-"`
}

// GroupDetail is a group with each of its positions, and all the rebalances that are remembered.
type GroupDetail struct {
	Group
	Positions []Position            `json:"by_partition"`
	History   []rebalance.Rebalance `json:"rebalances"` // the oldest first
}

// Lag is how far a reader is behind.
type Lag struct {
	Records int64 `json:"lag_records"`
	// Seconds is how long ago the oldest unread record arrived.
	Seconds *float64 `json:"lag_seconds,omitempty"`
	// RetentionShare is how much of retention.ms or retention.bytes that record has used up. From 1 it may be deleted.
	RetentionShare *float64 `json:"lag_retention_ratio,omitempty"`
	// LostRecords were deleted before they were read.
	LostRecords int64 `json:"lost_records"`
}

// Position is a group's place in one partition.
type Position struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Committed int64  `json:"committed_offset"`
	Lag
	// Limit is the setting that RetentionShare is a share of, and LimitValue is its value.
	Limit      string `json:"limit,omitempty"`
	LimitValue int64  `json:"limit_value,omitempty"`
}

// Add includes another lag in this one.
func (l *Lag) Add(other Lag) {
	l.Records += other.Records
	l.LostRecords += other.LostRecords
	if compareKnown(other.Seconds, l.Seconds) > 0 {
		l.Seconds = other.Seconds
	}
	if compareKnown(other.RetentionShare, l.RetentionShare) > 0 {
		l.RetentionShare = other.RetentionShare
	}
}

// Compare is positive if this lag is the worse one.
func (l Lag) Compare(other Lag) int {
	return cmp.Or(
		cmp.Compare(l.LostRecords, other.LostRecords),
		cmp.Compare(OrZero(l.RetentionShare), OrZero(other.RetentionShare)),
		cmp.Compare(OrZero(l.Seconds), OrZero(other.Seconds)),
		cmp.Compare(l.Records, other.Records),
	)
}

// OrZero returns 0 for an unknown figure. That suits ranking, but a report must not show it.
func OrZero(figure *float64) float64 {
	if figure == nil {
		return 0
	}
	return *figure
}

// compareKnown ranks an unknown figure below any other.
func compareKnown(a, b *float64) int {
	switch {
	case a == nil:
		return -1
	case b == nil:
		return 1
	}
	return cmp.Compare(*a, *b)
}

// Sum gives a Report its sections on topics and groups.
func (s Survey) Sum() (*Topics, *Groups) {
	topics := &Topics{Busiest: []Topic{}}
	for _, t := range s.Topics {
		topics.LocalBytes += t.LocalBytes
		topics.TieredBytes += t.TieredBytes
		if !t.Internal {
			topics.Count++
			topics.Partitions += t.Partitions
			at, _ := slices.BinarySearchFunc(topics.Busiest, t, BusierFirst)
			topics.Busiest = slices.Insert(topics.Busiest, at, t)[:min(len(topics.Busiest)+1, Listed)]
		}
	}
	groups := &Groups{Count: len(s.Groups), Worst: append([]Group{}, s.Groups[:min(len(s.Groups), Listed)]...)}
	for _, g := range s.Groups {
		groups.Members += g.Members
		groups.LagRecords += g.Records
	}
	return topics, groups
}

// BusierFirst orders topics by their load, and then by their size.
func BusierFirst(a, b Topic) int {
	return cmp.Or(cmp.Compare(b.RecentRecords, a.RecentRecords), LargerFirst(a, b))
}

// LargerFirst orders topics by their size.
func LargerFirst(a, b Topic) int {
	return cmp.Or(cmp.Compare(b.LocalBytes+b.TieredBytes, a.LocalBytes+a.TieredBytes), cmp.Compare(a.Name, b.Name))
}

// WorseFirst orders groups by their lag, and then by how often they rebalance.
func WorseFirst(a, b Group) int {
	return cmp.Or(b.Compare(a.Lag), cmp.Compare(b.RecentRebalances, a.RecentRebalances), cmp.Compare(a.Name, b.Name))
}
