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

// A program that takes a random group id at each start leaves groups behind, and they look just like a group whose
// workers are down. So when a limit is reached, a group without members is packed: its queues move into the group's
// own record, at a few bytes each. Its next use unpacks it unchanged.

const (
	// maxPackedBytes limits all packed groups together, and follows the memory limit.
	maxPackedBytes = 16 << 20
	packedOverhead = 384
	// maxPackChangeBytes bounds the one change in which a group is packed or unpacked.
	maxPackChangeBytes = 2 << 20
	// A group that is still used at the age of longLivedAge is long-lived, and never expires.
	longLivedAge = 24 * time.Hour
	startSetting = "share.auto.offset.reset"
)

var errBusy = errors.New("the group cannot be packed")

// A groupInfo is what a group's own record holds. Its times are stamps of the store's clock.
type groupInfo struct {
	createdAt int64 // 0 once the group is long-lived
	packedAt  int64 // 0 unless the group is packed
	packed    []byte

	usedAt time.Time // not stored
}

func (l groupInfo) isPacked() bool { return l.packedAt != 0 }

// groupInfos holds the groupInfo of every group, and totals for the packed ones. It needs the coordinator's lock.
type groupInfos struct {
	byID                      map[string]groupInfo
	packedGroups, packedBytes int
	packedByTopic             packedByTopic
}

func (all *groupInfos) set(id string, l groupInfo) {
	all.remove(id)
	all.byID[id] = l
	all.count(id, 1)
}

func (all *groupInfos) remove(id string) {
	all.count(id, -1)
	delete(all.byID, id)
}

func (all *groupInfos) count(id string, sign int) {
	if l := all.byID[id]; l.isPacked() {
		all.packedGroups += sign
		all.packedBytes += sign * (packedOverhead + len(id) + len(l.packed))
	}
}

func (reg *registry) packedLimit() int { return reg.env.store.Scale().Of(maxPackedBytes) }

// isLongLived reports whether a group has been used for long, or somebody has set it up.
func (reg *registry) isLongLived(id string) bool {
	own := reg.env.topics.ConfiguredGroups()[id]
	_, hasStart := own[startSetting]
	return reg.infos.byID[id].createdAt == 0 || len(own) > 1 || len(own) == 1 && !hasStart
}

// use readies a group that exists for a client.
func (reg *registry) use(id string) error {
	before := reg.infos.byID[id]
	after := groupInfo{createdAt: before.createdAt, usedAt: reg.env.now()}
	if before.createdAt != 0 && reg.env.store.Clock().Read().Age(before.createdAt) >= longLivedAge.Milliseconds() {
		after.createdAt = 0
	}
	return reg.activate(id, after)
}

// activate replaces a group's groupInfo with one that is not packed, and serves the queues that were packed.
func (reg *registry) activate(id string, after groupInfo) error {
	before := reg.infos.byID[id]
	var unpacked []replacement
	if before.isPacked() {
		for _, q := range reg.packedQueues(id) {
			unpacked = append(unpacked, replacement{new: q})
		}
		if err := reg.makeRoom(id, 1, len(unpacked)); err != nil {
			return err
		}
	}
	if before.isPacked() || after.createdAt != before.createdAt {
		own := func() (protocol.Record, error) { return groupRecord(id, &after), nil }
		if _, err := reg.replaceAtomically(unpacked, own); err != nil {
			return reg.env.shell.Unavailable(err)
		}
	}
	reg.infos.set(id, after)
	return nil
}

// packedQueues returns a group's packed queues, which are not served.
func (reg *registry) packedQueues(id string) (queues []*queue) {
	policy := policyOf(reg.env.topics.Group(id))
	_ = unpack(reg.infos.byID[id].packed, func(p Partition, s state) { // it was checked at start-up
		if topic := reg.env.topics.TopicByID(p.TopicID); topic != nil && reg.groups[id][p] == nil {
			s.window.Resume(reg.env.now(), policy)
			queues = append(queues, reg.env.newQueue(id, topic, p, s))
		}
	})
	return queues
}

// makeRoom packs other groups until the group id can add so many groups and queues.
func (reg *registry) makeRoom(id string, groups, queues int) error {
	groupsFit := func() bool { return groups == 0 || len(reg.groups)-reg.infos.packedGroups+groups <= reg.groupLimit() }
	queuesFit := func() bool { return queues <= 0 || reg.queues+queues <= reg.queueLimit() }
	if groupsFit() && queuesFit() {
		return nil
	}
	limit := reg.packedLimit()
	if reg.infos.byID[id].isPacked() {
		limit += limit / 8 // a group that comes back is served, though new ones are refused
	}
	var idle []string
	if reg.infos.packedBytes < limit && queues <= reg.queueLimit() {
		idle = reg.unusedGroups()
	}
	for _, other := range idle {
		if reg.infos.packedBytes >= limit || groupsFit() && queuesFit() {
			break
		}
		if other == id || groupsFit() && len(reg.groups[other]) == 0 {
			continue
		}
		if err := reg.packGroup(other); err != nil && !errors.Is(err, errBusy) {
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

// groupsInUse returns the groups that have a member or a session.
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

// unusedGroups returns the groups that are neither packed nor in use, in the order in which to pack them: short-lived
// before long-lived, and then the least recently used first.
func (reg *registry) unusedGroups() []string {
	inUse := reg.groupsInUse()
	var shortLived, longLived []string
	for id, l := range reg.infos.byID {
		switch {
		case l.isPacked() || inUse[id]:
		case reg.isLongLived(id):
			longLived = append(longLived, id)
		default:
			shortLived = append(shortLived, id)
		}
	}
	byUse := func(a, b string) int {
		return cmp.Or(reg.infos.byID[a].usedAt.Compare(reg.infos.byID[b].usedAt), cmp.Compare(a, b))
	}
	slices.SortFunc(shortLived, byUse)
	slices.SortFunc(longLived, byUse)
	return append(shortLived, longLived...)
}

// canPack reports whether the queue's record holds all of its state, and no task is outstanding.
func (q *queue) canPack() bool {
	q.mu.LockDuringWrite()
	defer q.mu.Unlock()
	isCopy := func(s window.Span) bool { return s.Copy.IsSet() }
	return q.index.Len() == 0 && q.indexTo <= q.window.IndexedTo && q.window.Count().Dead == 0 &&
		!slices.ContainsFunc(q.window.Spans(), isCopy)
}

func (reg *registry) canPack(id string) bool {
	const recordBytes = 64 // beside the group's id
	for _, q := range reg.groups[id] {
		if !q.canPack() {
			return false
		}
	}
	return !reg.skipped[id] && len(reg.groups[id])*(recordBytes+len(id)) <= maxPackChangeBytes
}

// packGroup packs a group's queues.
func (reg *registry) packGroup(id string) error {
	if !reg.canPack(id) {
		return errBusy
	}
	queues := reg.ofGroup(id)
	var ended []replacement
	for _, q := range queues {
		ended = append(ended, replacement{old: q})
	}
	l := groupInfo{createdAt: reg.infos.byID[id].createdAt, packedAt: reg.env.store.Clock().Now()}
	_, err := reg.replaceAtomically(ended, func() (protocol.Record, error) {
		// The queues may have changed until they were stopped.
		busy := slices.ContainsFunc(queues, func(q *queue) bool { return !q.canPack() })
		if l.packed = pack(queues); busy || len(l.packed) > maxPackChangeBytes/2 {
			return protocol.Record{}, errBusy
		}
		return groupRecord(id, &l), nil
	})
	if err == nil {
		reg.groups[id] = map[Partition]*queue{} // a map never shrinks
		reg.infos.set(id, l)
		reg.members.Forget(id)
		for _, q := range queues {
			delete(reg.infos.packedByTopic, q.TopicID)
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
	c.log.Info("expired packed share groups that were used for less than a day", "groups", len(expired))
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
	reg.infos.packedByTopic = nil // settings and room may have changed
	for id := range reg.groupsInUse() {
		if reg.groups[id] != nil {
			_ = reg.use(id)
		}
	}
	now, retention := reg.env.store.Clock().Read(), reg.env.topics.Layers().Broker.OffsetsRetention
	for id, l := range reg.infos.byID {
		if l.isPacked() && now.Age(l.packedAt) >= retention.Milliseconds() && !reg.isLongLived(id) &&
			reg.erase(id) == nil {
			expired = append(expired, id)
		}
	}
	return expired
}
