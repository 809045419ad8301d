// Package lag defines how far a consumer group is behind, for the broker's monitoring and for the command line.
package lag

// NoCommit is the committed offset of a group that has none in a partition.
const NoCommit = -1

// A Partition is one partition as one group sees it.
type Partition struct {
	Start, End int64 // the log's first offset, and the one after its last
	Committed  int64 // negative if there is none
	Held       bool  // It is assigned to a member of the group.
}

// Counts reports whether the group reads the partition. A group's lag is the sum over the partitions that count.
func (p Partition) Counts() bool { return p.Held || p.Committed >= 0 }

// Next is the first offset that waits to be read. Without a commit, that is the log's start.
func (p Partition) Next() int64 { return max(p.Committed, p.Start) }

// Records is how many offsets wait to be read, leaving out those that retention has deleted.
func (p Partition) Records() int64 { return max(p.End-p.Next(), 0) }

// Lost is how many offsets after the commit have been deleted.
func (p Partition) Lost() int64 {
	if p.Committed < 0 {
		return 0
	}
	return max(p.Start-p.Committed, 0)
}
