package share

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"skerry/internal/base/memory"
	"skerry/internal/coordinator/share/window"
)

// GroupStatus is a share group as it is now.
type GroupStatus struct {
	Members int
	Queues  []QueueStatus // in order of topic and partition
}

// QueueStatus is one partition as one group consumes it.
type QueueStatus struct {
	Partition
	Topic       string
	Start       int64
	LeaderEpoch int32

	// Each unfinished record is in one of these. Depth is those that wait for a
	// consumer, and counts unread offsets, of which some may prove to hold nothing for the group.
	Depth, InFlight, BackingOff, Delayed, DeadWaiting int64
	// Totals are since the broker started.
	Totals window.Totals
	// LettersBlocked says why dead letters wait, and Stalled why other work does.
	LettersBlocked, Stalled string
}

// Lag counts the records that the group has yet to accept or give up.
func (s QueueStatus) Lag() int64 { return s.Depth + s.InFlight + s.BackingOff + s.Delayed }

// Names returns the ids of the share groups to monitor, in order. It leaves out those that are packed and
// short-lived.
func (c *Coordinator) Names() []string {
	c.mu.LockDuringWrite()
	defer c.mu.Unlock()
	return c.groups.monitored()
}

func (reg *registry) monitored() []string {
	leftBehind := func(id string) bool { return reg.infos.byID[id].isPacked() && !reg.isLongLived(id) }
	names := slices.DeleteFunc(slices.Collect(maps.Keys(reg.groups)), leftBehind)
	slices.Sort(names)
	return names
}

// Status returns a share group, if there is one of that id. It does no I/O.
func (c *Coordinator) Status(id string) (group GroupStatus, found bool) {
	_ = c.duringWrite(func(time.Time) error {
		group, found = GroupStatus{Members: c.members.Size(id), Queues: c.groups.statusOf(id)}, c.groups.has(id)
		return nil
	})
	return group, found
}

func (reg *registry) statusOf(id string) (queues []QueueStatus) {
	for _, q := range reg.groups[id] {
		if reg.env.topics.TopicByID(q.TopicID) != nil {
			queues = append(queues, q.status())
		}
	}
	for _, q := range reg.packedQueues(id) {
		q.closed = true // A closed queue takes no hold on the log, and schedules no tasks.
		queues = append(queues, q.status())
	}
	slices.SortFunc(queues, func(a, b QueueStatus) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Index, b.Index))
	})
	return queues
}

func (q *queue) status() QueueStatus {
	bounds := q.log.Bounds()
	q.mu.LockDuringWrite()
	defer q.mu.Unlock()
	if !q.mu.Writing() {
		q.follow(q.env.now(), bounds) // so that a loss shows though nobody consumes
	}
	counts := q.window.Count()
	s := QueueStatus{
		Partition: q.Partition, Topic: q.topic, Start: q.window.Start(), LeaderEpoch: bounds.Epoch,
		Totals: q.window.Totals,
		Depth:  q.window.Unread(bounds.End) + counts.Available, InFlight: counts.InFlight,
		BackingOff: counts.BackingOff, Delayed: q.index.Len(), DeadWaiting: counts.Dead,
	}
	for kind := range taskCount {
		switch failure := q.tasks[kind].failure; {
		case failure == nil || q.dueAt(kind, q.env.now()).IsZero():
		case kind == writeDeadLetters:
			s.LettersBlocked = failure.Error()
		default:
			s.Stalled = failure.Error()
		}
	}
	return s
}

// Usage returns what counts against the limits on share groups and their partitions. It leaves out the groups that
// could be packed to make room.
func (c *Coordinator) Usage() []memory.Usage {
	c.mu.LockDuringWrite()
	defer c.mu.Unlock()
	return c.groups.usage()
}

func (reg *registry) usage() []memory.Usage {
	groups, queues, inUse := 0, 0, reg.groupsInUse()
	for id, l := range reg.infos.byID {
		if !l.isPacked() && (inUse[id] || !reg.canPack(id)) {
			groups, queues = groups+1, queues+len(reg.groups[id])
		}
	}
	return []memory.Usage{
		{Kind: memory.ShareGroups, Held: groups, Limit: reg.groupLimit()},
		{Kind: memory.SharePartitions, Held: queues, Limit: reg.queueLimit()},
		{Kind: memory.RestingShareGroups, Held: reg.infos.packedBytes, Limit: reg.packedLimit()},
	}
}
