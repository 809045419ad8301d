package share

import (
	"cmp"
	"context"
	"errors"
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

func (reg *registry) restingLimit() int { return reg.env.store.Scale().Of(maxRestingBytes) }

// isStanding reports whether a group has been used for long, or somebody has set it up.
func (reg *registry) isStanding(id string) bool {
	own := reg.env.topics.ConfiguredGroups()[id]
	_, hasStart := own[startSetting]
	return reg.lives.byID[id].createdAt == 0 || len(own) > 1 || len(own) == 1 && !hasStart
}

// use readies a group that exists for a client.
func (reg *registry) use(id string) error {
	before := reg.lives.byID[id]
	after := life{createdAt: before.createdAt, usedAt: reg.env.now()}
	if before.createdAt != 0 && reg.env.store.Clock().Read().Age(before.createdAt) >= standingAge.Milliseconds() {
		after.createdAt = 0
	}
	return reg.wake(id, after)
}

// wake gives a group a life that does not rest, and serves its queues.
func (reg *registry) wake(id string, after life) error {
	before := reg.lives.byID[id]
	var woken []replacement
	if before.rests() {
		for _, q := range reg.restingQueues(id) {
			woken = append(woken, replacement{new: q})
		}
		if err := reg.makeRoom(id, 1, len(woken)); err != nil {
			return err
		}
	}
	if before.rests() || after.createdAt != before.createdAt {
		own := func() (protocol.Record, error) { return groupRecord(id, &after), nil }
		if _, err := reg.replaceAtOnce(woken, own); err != nil {
			return reg.env.shell.Unavailable(err)
		}
	}
	reg.lives.set(id, after)
	return nil
}

// restingQueues returns a group's packed queues, which are not served.
func (reg *registry) restingQueues(id string) (queues []*queue) {
	policy := policyOf(reg.env.topics.Group(id))
	_ = unpack(reg.lives.byID[id].packed, func(p Partition, s state) { // it was checked at start-up
		if topic := reg.env.topics.TopicByID(p.TopicID); topic != nil && reg.groups[id][p] == nil {
			s.window.Resume(reg.env.now(), policy)
			queues = append(queues, reg.env.newQueue(id, topic, p, s))
		}
	})
	return queues
}

// makeRoom has others rest until a group can add so many groups and queues.
func (reg *registry) makeRoom(id string, groups, queues int) error {
	groupsFit := func() bool { return groups == 0 || len(reg.groups)-reg.lives.resting+groups <= reg.groupLimit() }
	queuesFit := func() bool { return queues <= 0 || reg.queues+queues <= reg.queueLimit() }
	if groupsFit() && queuesFit() {
		return nil
	}
	limit := reg.restingLimit()
	if reg.lives.byID[id].rests() {
		limit += limit / 8 // a group that comes back is served, though new ones are refused
	}
	var idle []string
	if reg.lives.restingBytes < limit && queues <= reg.queueLimit() {
		idle = reg.idleGroups()
	}
	for _, other := range idle {
		if reg.lives.restingBytes >= limit || groupsFit() && queuesFit() {
			break
		}
		if other == id || groupsFit() && len(reg.groups[other]) == 0 {
			continue
		}
		if err := reg.rest(other); err != nil && !errors.Is(err, errBusy) {
			return reg.env.shell.Unavailable(err)
		}
	}
	switch {
	case !groupsFit():
		return protocol.Errorf(kerr.GroupMaxSizeReached,
			"The broker has reached its limit of %d share groups, and no unused one can make room.", reg.groupLimit())
	case !queuesFit():
		return protocol.Errorf(kerr.PolicyViolation,
			"The share groups have reached their limit of %d partitions in all.", reg.queueLimit())
	}
	return nil
}

// groupsInUse returns those with a member or a session.
func (reg *registry) groupsInUse() map[string]bool {
	inUse := map[string]bool{}
	for key := range reg.sessions.Keys() {
		inUse[key.Group] = true
	}
	for id := range reg.members.Groups() {
		inUse[id] = true
	}
	return inUse
}

// idleGroups returns those that are awake and not in use: the standing ones last, and otherwise the oldest first.
func (reg *registry) idleGroups() []string {
	inUse := reg.groupsInUse()
	var passing, standing []string
	for id, l := range reg.lives.byID {
		switch {
		case l.rests() || inUse[id]:
		case reg.isStanding(id):
			standing = append(standing, id)
		default:
			passing = append(passing, id)
		}
	}
	byUse := func(a, b string) int {
		return cmp.Or(reg.lives.byID[a].usedAt.Compare(reg.lives.byID[b].usedAt), cmp.Compare(a, b))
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

func (reg *registry) canRest(id string) bool {
	const recordBytes = 64 // beside the group's id
	for _, q := range reg.groups[id] {
		if !q.canRest() {
			return false
		}
	}
	return len(reg.groups[id])*(recordBytes+len(id)) <= maxSwapBytes
}

// rest packs a group's queues.
func (reg *registry) rest(id string) error {
	if !reg.canRest(id) {
		return errBusy
	}
	queues := reg.ofGroup(id)
	var ended []replacement
	for _, q := range queues {
		ended = append(ended, replacement{old: q})
	}
	l := life{createdAt: reg.lives.byID[id].createdAt, restedAt: reg.env.store.Clock().Now()}
	_, err := reg.replaceAtOnce(ended, func() (protocol.Record, error) {
		// The queues may have changed until they were stopped.
		busy := slices.ContainsFunc(queues, func(q *queue) bool { return !q.canRest() })
		if l.packed = pack(queues); busy || len(l.packed) > maxSwapBytes/2 {
			return protocol.Record{}, errBusy
		}
		return groupRecord(id, &l), nil
	})
	if err == nil {
		reg.groups[id] = map[Partition]*queue{} // a map never shrinks
		reg.lives.set(id, l)
		reg.members.Forget(id)
		for _, q := range queues {
			delete(reg.lives.sleepers, q.TopicID)
		}
	}
	return err
}

// age is the periodic task that expires share groups, with their settings. Whatever storage refuses is tried again at
// the next call.
func (c *Coordinator) age(ctx context.Context) {
	var expired []string
	_ = c.locked(func(time.Time) error {
		expired = c.groups.expire()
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

// expire marks the groups in use that have become long-lived. It deletes the short-lived ones that have been packed
// for as long as a consumer group's offsets are kept, and returns their ids.
func (reg *registry) expire() (expired []string) {
	reg.lives.sleepers = nil // settings and room may have changed
	for id := range reg.groupsInUse() {
		if reg.groups[id] != nil {
			_ = reg.use(id)
		}
	}
	now, retention := reg.env.store.Clock().Read(), reg.env.topics.Layers().Broker.OffsetsRetention
	for id, l := range reg.lives.byID {
		if l.rests() && now.Age(l.restedAt) >= retention.Milliseconds() && !reg.isStanding(id) && reg.erase(id) == nil {
			expired = append(expired, id)
		}
	}
	return expired
}
