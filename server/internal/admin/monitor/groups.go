package monitor

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	"skerry/internal/base/clock"
	"skerry/internal/base/lag"
	"skerry/internal/base/rebalance"
	"skerry/internal/broker"
	"skerry/internal/catalog"
	"skerry/internal/coordinator/group"
	"skerry/internal/health"
	"skerry/internal/health/doctor"
	"skerry/storage"
)

const (
	// The age of an unread record may take a read of the disk. A survey spends at most lookUpBudget
	// on such reads, and caches up to maxUnread results, so that the next survey gets further.
	lookUpBudget = 100 * time.Millisecond
	maxUnread    = 16_384
)

type place struct {
	log    storage.LogID
	offset int64
}

// unreadCache is not changed once it is shared.
type unreadCache map[place]storage.Unread

// lags works out how far groups are behind.
type lags struct {
	state        *broker.State
	now          time.Time
	clock        clock.Reading // shared, so that a group visited later does not seem further behind
	spent        time.Duration
	known, found unreadCache
	status       group.Status
	read         []readPartition
	listed       map[*storage.Log]bool // the logs that are in the read field
}

func (s *surveyor) newLags() *lags {
	return &lags{
		state: s.state, now: time.Now(), clock: s.state.Store.Clock().Read(),
		known: *s.unread.Load(), found: unreadCache{}, listed: map[*storage.Log]bool{},
	}
}

// describe sums up a group, and passes each of its positions to visit, which may be nil.
func (l *lags) describe(name string, visit func(health.Position)) (g health.Group, found bool) {
	status := &l.status
	if !l.state.Groups.Status(name, l.now.Add(-doctor.RebalanceWindow), status) {
		return g, false
	}
	g = health.Group{
		Name: name, Type: status.Type, State: status.State, Members: status.Members,
		IdleMembers: status.Idle, AssignedPartitions: status.Assigned, RecentRebalances: len(status.Rebalances),
	}
	if g.RecentRebalances >= doctor.LeastStorm {
		g.Rebalances = status.Rebalances
	}
	var worst health.Position
	for _, r := range l.partitionsRead() {
		p := l.position(r)
		g.Add(p.Lag)
		if p.Compare(worst.Lag) > 0 {
			worst = p
		}
		if visit != nil {
			visit(p)
		}
	}
	if worst.Topic != "" {
		g.Worst = new(worst)
	}
	if g.Records > 0 && worst.Seconds == nil { // the age is known only for partitions that have no lag
		g.Seconds, g.RetentionShare = nil, nil
	}
	return g, true
}

// zero is shared by all the figures that are known to be zero.
var zero = new(0.0)

// A readPartition is one that counts towards a group's lag.
type readPartition struct {
	topic *catalog.Topic
	index int32
	lag.Partition
}

// partitionsRead returns the partitions of the group in l.status, in order. The next call reuses the list.
func (l *lags) partitionsRead() []readPartition {
	read := l.read[:0]
	clear(l.listed)
	var topic *catalog.Topic
	add := func(name string, index int32, p lag.Partition) {
		if topic == nil || topic.Name != name {
			topic = l.state.Catalog.Topic(name)
		}
		if log := topic.Partition(index); log != nil && p.Counts() && !l.listed[log] {
			l.listed[log] = true
			read = append(read, readPartition{topic, index, p})
		}
	}
	for _, c := range l.status.Offsets {
		add(c.Topic, c.Partition, lag.Partition{Committed: c.Offset})
	}
	for name, index := range l.status.Assignments {
		add(name, index, lag.Partition{Committed: lag.NoCommit, Held: true})
	}
	slices.SortFunc(read, func(a, b readPartition) int {
		return cmp.Or(strings.Compare(a.topic.Name, b.topic.Name), cmp.Compare(a.index, b.index))
	})
	l.read = read
	return read
}

func (l *lags) position(r readPartition) health.Position {
	log := r.topic.Partition(r.index)
	bounds, config := log.Bounds(), &r.topic.Log
	r.Start, r.End = bounds.Start, bounds.End
	p := health.Position{Topic: r.topic.Name, Partition: r.index, Committed: r.Committed}
	p.Records, p.LostRecords = r.Records(), r.Lost()
	var first storage.Unread
	if p.Records > 0 {
		var known bool
		if first, known = l.firstUnread(log, r.Next()); !known {
			return p
		}
	}
	if first == (storage.Unread{}) {
		p.Seconds = zero
		if config.Delete && (config.RetentionMillis >= 0 || config.RetentionBytes >= 0) {
			p.RetentionShare = zero
		}
		return p
	}
	bytes, waited, segmentAge := log.Backlog(first, l.clock)
	p.Seconds = new(float64(waited) / 1000)
	// Retention goes by the records' own timestamps, which may be older than their arrival.
	noteRetentionUse(&p, config.Delete, "retention.ms", max(waited, segmentAge), config.RetentionMillis)
	noteRetentionUse(&p, config.Delete, "retention.bytes", bytes, config.RetentionBytes)
	return p
}

// noteRetentionUse records how much of a retention limit is used, unless another limit is nearer.
func noteRetentionUse(p *health.Position, deletes bool, limit string, used, value int64) {
	share := math.Max(float64(used), 0) / math.Max(float64(value), 1)
	if deletes && value >= 0 && (p.RetentionShare == nil || share > *p.RetentionShare) {
		p.RetentionShare, p.Limit, p.LimitValue = &share, limit, value
	}
}

// firstUnread returns the zero value if only markers are left to read.
func (l *lags) firstUnread(log *storage.Log, offset int64) (first storage.Unread, known bool) {
	at := place{log.ID(), offset}
	if first, known = l.found[at]; known {
		return first, true
	}
	if first, known = l.known[at]; !known {
		if l.spent >= lookUpBudget {
			return first, false
		}
		began := time.Now()
		var err error
		first, known, err = log.FirstUnread(offset)
		l.spent += time.Since(began)
		if !known {
			return storage.Unread{}, err == nil
		}
	}
	if len(l.found) < maxUnread {
		l.found[at] = first
	}
	return first, true
}

// Group describes a group with each of its positions and its rebalances, if it exists.
func (m *Monitor) Group(name string) (detail health.GroupDetail, found bool) {
	detail.Positions = []health.Position{}
	detail.Group, found = m.surveyor.newLags().describe(name, func(p health.Position) {
		detail.Positions = append(detail.Positions, p)
	})
	report, _ := m.Rebalances(name)
	detail.History = report.Rebalances
	return detail, found
}

// Rebalances is the part of Group that takes no read of the disk.
func (m *Monitor) Rebalances(name string) (rebalance.Report, bool) {
	return m.State.Groups.Rebalances(name)
}
