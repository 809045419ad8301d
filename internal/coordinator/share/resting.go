package share

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/catalog"
	"skerry/internal/coordinator/share/window"
	"skerry/protocol"
)

// A program that takes a random group id at each start leaves groups behind, and nothing tells those from a queue
// whose workers are down. So when a limit is reached, a group without members rests: its queues are packed into
// its own record, at a few bytes each. It wakes as it was when it is next used.

const (
	// maxRestingBytes is for all resting groups, and follows the memory limit.
	maxRestingBytes = 16 << 20
	restingOverhead = 384
	// maxSwapBytes bounds the one change in which a group rests or wakes.
	maxSwapBytes = 2 << 20
	// A group that is still used at the age of standingAge is standing, and never expires.
	standingAge  = 24 * time.Hour
	startSetting = "share.auto.offset.reset"
)

var errBusy = errors.New("the group cannot rest")

// A life is what a group's own record holds. Its times are stamps of the store's clock.
type life struct {
	createdAt int64 // 0 once the group is standing
	restedAt  int64 // 0 while it is awake
	packed    []byte

	usedAt time.Time // not stored
}

func (l life) rests() bool { return l.restedAt != 0 }

// lives need the coordinator's lock.
type lives struct {
	byID                  map[string]life
	resting, restingBytes int
	sleepers              sleepers
}

func (all *lives) set(id string, l life) {
	all.remove(id)
	all.byID[id] = l
	all.count(id, 1)
}

func (all *lives) remove(id string) {
	all.count(id, -1)
	delete(all.byID, id)
}

func (all *lives) count(id string, sign int) {
	if l := all.byID[id]; l.rests() {
		all.resting += sign
		all.restingBytes += sign * (restingOverhead + len(id) + len(l.packed))
	}
}

func (c *Coordinator) restingLimit() int { return c.store.Scale().Of(maxRestingBytes) }

// isStanding reports whether a group has been used for long, or somebody has set it up.
func (c *Coordinator) isStanding(id string) bool {
	own := c.topics.ConfiguredGroups()[id]
	_, hasStart := own[startSetting]
	return c.lives.byID[id].createdAt == 0 || len(own) > 1 || len(own) == 1 && !hasStart
}

// use readies a group that exists for a client. It needs the lock.
func (c *Coordinator) use(id string) error {
	before := c.lives.byID[id]
	after := life{createdAt: before.createdAt, usedAt: c.now()}
	if before.createdAt != 0 && c.store.Clock().Read().Age(before.createdAt) >= standingAge.Milliseconds() {
		after.createdAt = 0
	}
	return c.wake(id, after)
}

// wake gives a group a life that does not rest, and serves its queues. It needs the lock.
func (c *Coordinator) wake(id string, after life) error {
	before := c.lives.byID[id]
	var woken []replacement
	if before.rests() {
		for _, q := range c.restingQueues(id) {
			woken = append(woken, replacement{new: q})
		}
		if err := c.makeRoom(id, 1, len(woken)); err != nil {
			return err
		}
	}
	if before.rests() || after.createdAt != before.createdAt {
		own := func() (protocol.Record, error) { return groupRecord(id, &after), nil }
		if _, err := c.replaceAtOnce(woken, own); err != nil {
			return c.shell.Unavailable(err)
		}
	}
	c.lives.set(id, after)
	return nil
}

// restingQueues returns a group's packed queues, which are not served. It needs the lock.
func (c *Coordinator) restingQueues(id string) (queues []*queue) {
	policy := policyOf(c.topics.Group(id))
	_ = unpack(c.lives.byID[id].packed, func(p Partition, s state) { // it was checked at start-up
		if topic := c.topics.TopicByID(p.TopicID); topic != nil && c.groups[id][p] == nil {
			s.window.Resume(c.now(), policy)
			queues = append(queues, c.newQueue(id, topic, p, s))
		}
	})
	return queues
}

// makeRoom has others rest until a group can add so many groups and queues. It needs the lock.
func (c *Coordinator) makeRoom(id string, groups, queues int) error {
	groupsFit := func() bool { return groups == 0 || len(c.groups)-c.lives.resting+groups <= c.groupLimit() }
	queuesFit := func() bool { return queues <= 0 || c.queues+queues <= c.queueLimit() }
	if groupsFit() && queuesFit() {
		return nil
	}
	limit := c.restingLimit()
	if c.lives.byID[id].rests() {
		limit += limit / 8 // a group that comes back is served, though new ones are refused
	}
	var idle []string
	if c.lives.restingBytes < limit && queues <= c.queueLimit() {
		idle = c.idleGroups()
	}
	for _, other := range idle {
		if c.lives.restingBytes >= limit || groupsFit() && queuesFit() {
			break
		}
		if other == id || groupsFit() && len(c.groups[other]) == 0 {
			continue
		}
		if err := c.rest(other); err != nil && !errors.Is(err, errBusy) {
			return c.shell.Unavailable(err)
		}
	}
	switch {
	case !groupsFit():
		return protocol.Errorf(kerr.GroupMaxSizeReached,
			"The broker has reached its limit of %d share groups, and no unused one can make room.", c.groupLimit())
	case !queuesFit():
		return protocol.Errorf(kerr.PolicyViolation,
			"The share groups have reached their limit of %d partitions in all.", c.queueLimit())
	}
	return nil
}

// groupsInUse returns those with a member or a session. It needs the lock.
func (c *Coordinator) groupsInUse() map[string]bool {
	inUse := map[string]bool{}
	for at := range c.sessions.bySeat {
		inUse[at.group] = true
	}
	for id := range c.members.Groups() {
		inUse[id] = true
	}
	return inUse
}

// idleGroups returns those that are awake and not in use: the standing ones last, and otherwise the oldest first.
func (c *Coordinator) idleGroups() []string {
	inUse := c.groupsInUse()
	var passing, standing []string
	for id, l := range c.lives.byID {
		switch {
		case l.rests() || inUse[id]:
		case c.isStanding(id):
			standing = append(standing, id)
		default:
			passing = append(passing, id)
		}
	}
	byUse := func(a, b string) int {
		return cmp.Or(c.lives.byID[a].usedAt.Compare(c.lives.byID[b].usedAt), cmp.Compare(a, b))
	}
	slices.SortFunc(passing, byUse)
	slices.SortFunc(standing, byUse)
	return append(passing, standing...)
}

// canRest reports whether the queue's record is all that there is of it, and no chore is owed.
func (q *queue) canRest() bool {
	q.mu.LockAtOnce()
	defer q.mu.Unlock()
	isCopy := func(s window.Span) bool { return s.Copy.IsSet() }
	return q.index.Len() == 0 && q.siftTo <= q.window.Sifted && q.window.Count().Dead == 0 &&
		!slices.ContainsFunc(q.window.Spans(), isCopy)
}

// canRest needs the lock.
func (c *Coordinator) canRest(id string) bool {
	const recordBytes = 64 // beside the group's id
	for _, q := range c.groups[id] {
		if !q.canRest() {
			return false
		}
	}
	return len(c.groups[id])*(recordBytes+len(id)) <= maxSwapBytes
}

// rest packs a group's queues. It needs the lock.
func (c *Coordinator) rest(id string) error {
	if !c.canRest(id) {
		return errBusy
	}
	queues := slices.Collect(maps.Values(c.groups[id]))
	var ended []replacement
	for _, q := range queues {
		ended = append(ended, replacement{old: q})
	}
	l := life{createdAt: c.lives.byID[id].createdAt, restedAt: c.store.Clock().Now()}
	_, err := c.replaceAtOnce(ended, func() (protocol.Record, error) {
		// The queues may have changed until they were stopped.
		busy := slices.ContainsFunc(queues, func(q *queue) bool { return !q.canRest() })
		if l.packed = pack(queues); busy || len(l.packed) > maxSwapBytes/2 {
			return protocol.Record{}, errBusy
		}
		return groupRecord(id, &l), nil
	})
	if err == nil {
		c.groups[id] = map[Partition]*queue{} // a map never shrinks
		c.lives.set(id, l)
		c.members.Forget(id)
		for _, q := range queues {
			delete(c.lives.sleepers, q.TopicID)
		}
	}
	return err
}

// age notes which groups have become standing, and deletes the others once they have rested for as long as a
// consumer group's offsets are kept. What storage refuses waits for the next round.
func (c *Coordinator) age(ctx context.Context) {
	var expired []string
	_ = c.locked(func(time.Time) error {
		c.lives.sleepers = nil // settings and room may have changed
		for id := range c.groupsInUse() {
			if c.groups[id] != nil {
				_ = c.use(id)
			}
		}
		now, retention := c.store.Clock().Read(), c.topics.Layers().Broker.OffsetsRetention
		for id, l := range c.lives.byID {
			if l.rests() && now.Age(l.restedAt) >= retention.Milliseconds() && !c.isStanding(id) && c.erase(id) == nil {
				expired = append(expired, id)
			}
		}
		return nil
	})
	if len(expired) == 0 {
		return
	}
	c.store.Commit(c.shell.Latest(), nil)
	c.log.Info("expired resting share groups that were used for less than a day", "groups", len(expired))
	c.topics.Edit(ctx, catalog.Commit, len(expired), func(d *catalog.Draft, i int) error {
		if c.Has(expired[i]) {
			return nil
		}
		return d.SetGroupSettings(expired[i], nil)
	})
}
