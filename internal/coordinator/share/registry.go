package share

import (
	"log/slog"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/catalog"
	"skerry/internal/coordinator"
	"skerry/internal/coordinator/share/membership"
	"skerry/internal/coordinator/share/session"
	"skerry/internal/coordinator/share/window"
	"skerry/protocol"
	"skerry/storage"
)

// A registry holds the share groups and their queues, stores each change to them, and keeps them within their limits.
// Its methods need the coordinator's lock. Those that store something release the lock for the write: see
// coordinator.Lock.
type registry struct {
	env   *queueEnv
	mu    *coordinator.Lock
	names Names
	log   *slog.Logger
	// A group with a member or a session is in use, and is not packed.
	members  *membership.Machine
	sessions *session.Table[Partition]

	groups        map[string]map[Partition]*queue
	infos         groupInfos
	deletedTopics map[deletedTopic]bool
	readers       map[Partition][]*queue // of all groups
	queues        int
	// skipped has the groups whose own record cannot be decoded. That record may have held packed queues, so such a
	// group begins each partition at its start. It is never packed, so that the record stays for the next start-up.
	skipped map[string]bool
}

// find returns nil for a share group, or Kafka's words for why there is none.
func (reg *registry) find(id string) error {
	switch {
	case reg.groups[id] != nil:
		return nil
	case reg.names.Has(id):
		return protocol.Errorf(kerr.GroupIDNotFound, "Group %s is not a share group.", id)
	default:
		return protocol.Errorf(kerr.GroupIDNotFound, "Group %s not found.", id)
	}
}

func (reg *registry) has(id string) bool { return reg.groups[id] != nil }

func (reg *registry) ids() []string { return slices.Sorted(maps.Keys(reg.groups)) }

func (reg *registry) queue(id string, p Partition) *queue { return reg.groups[id][p] }

func (reg *registry) ofGroup(id string) []*queue { return slices.Collect(maps.Values(reg.groups[id])) }

func (reg *registry) ofPartition(p Partition) []*queue { return slices.Clone(reg.readers[p]) }

func (reg *registry) queueLimit() int { return reg.env.store.Scale().Of(maxQueues) }

func (reg *registry) groupLimit() int { return reg.env.store.Scale().Of(maxGroups) }

// create makes a group, or readies one that exists. It needs Prepare and the lock.
func (reg *registry) create(id string) error {
	switch {
	case reg.groups[id] != nil:
		return reg.use(id)
	case id == "" || len(id) > membership.MaxIDBytes:
		return protocol.Errorf(kerr.InvalidGroupID, "The id of a share group must have 1 to %d bytes.",
			membership.MaxIDBytes)
	case !reg.names.Reserve(id):
		return reg.find(id)
	}
	l := groupInfo{createdAt: reg.env.store.Clock().Now(), usedAt: reg.env.now()}
	err := reg.makeRoom(id, 1, 0)
	if err == nil {
		err = reg.writeGroup(id, &l)
	}
	if err != nil {
		reg.names.Unreserve(id)
		return err
	}
	reg.groups[id] = map[Partition]*queue{}
	reg.infos.set(id, l)
	return nil
}

// erase deletes a group that has no members.
func (reg *registry) erase(id string) error {
	if err := reg.drop(id, func(*queue) bool { return true }); err != nil {
		return err
	}
	if err := reg.writeGroup(id, nil); err != nil {
		return err
	}
	delete(reg.groups, id)
	delete(reg.skipped, id)
	maps.DeleteFunc(reg.deletedTopics, func(f deletedTopic, _ bool) bool { return f.group == id })
	reg.infos.remove(id)
	reg.members.Forget(id)
	reg.names.Unreserve(id)
	return nil
}

// drop deletes some of a group's queues.
func (reg *registry) drop(id string, unwanted func(*queue) bool) error {
	var dropped []replacement
	for _, q := range reg.groups[id] {
		if unwanted(q) {
			dropped = append(dropped, replacement{old: q})
		}
	}
	_, err := reg.replace(dropped)
	return err
}

// reset replaces some of a group's queues with empty ones at the given offsets.
func (reg *registry) reset(id string, starts map[Partition]int64) error {
	var all []replacement
	added := 0
	for p, start := range starts {
		r := replacement{old: reg.groups[id][p]}
		if topic := reg.env.topics.TopicByID(p.TopicID); topic != nil && start >= 0 {
			r.new = reg.env.newQueue(id, topic, p,
				state{partitions: int32(len(topic.Partitions)), window: window.New(start)})
		}
		if r.old == nil && r.new != nil {
			added++
		}
		if r != (replacement{}) {
			all = append(all, r)
		}
	}
	if err := reg.makeRoom(id, 0, added); err != nil {
		return err
	}
	_, err := reg.replace(all)
	return err
}

// begin returns a group's queue on a partition, and creates one at the offset start if there is none.
func (reg *registry) begin(id string, topic *catalog.Topic, index int32, start int64) (*queue, error) {
	if err := reg.find(id); err != nil {
		return nil, err
	}
	if err := reg.use(id); err != nil {
		return nil, err
	}
	if reg.env.topics.TopicByID(topic.ID) == nil { // Its queues may have been dropped already, and this one would stay.
		return nil, kerr.UnknownTopicID
	}
	if err := reg.beginIfRecreated(id, topic); err != nil {
		return nil, err
	}
	p := Partition{topic.ID, index}
	if q := reg.groups[id][p]; q != nil {
		return q, nil
	}
	if err := reg.makeRoom(id, 0, 1); err != nil {
		return nil, err
	}
	// A group wants all the records of a partition that was added while it consumed the topic.
	first := reg.groups[id][Partition{topic.ID, 0}]
	if reg.skipped[id] || first != nil && index >= first.partitionsAtStart() {
		start = topic.Partition(index).Bounds().Start
	}
	q := reg.env.newQueue(id, topic, p, state{partitions: int32(len(topic.Partitions)), window: window.New(start)})
	_, err := reg.replace([]replacement{{new: q}})
	return q, err
}

// dropDeletedTopics drops the queues of deleted topics. Ids are never reused, so it need not be part of the deletion.
func (reg *registry) dropDeletedTopics() {
	deleted := func(q *queue) bool {
		gone := reg.env.topics.TopicByID(q.TopicID) == nil
		if gone {
			reg.noteDeletedTopic(q)
		}
		return gone
	}
	for id := range reg.groups {
		_ = reg.drop(id, deleted) // A failure is retried at the next deletion or start-up.
	}
}

// add starts to serve a queue whose record is stored.
func (reg *registry) add(q *queue) {
	reg.groups[q.group][q.Partition] = q
	reg.readers[q.Partition] = append(reg.readers[q.Partition], q)
	reg.queues++
	q.mu.Lock()
	defer q.mu.Unlock()
	q.changed()
}

func (reg *registry) remove(q *queue) {
	delete(reg.groups[q.group], q.Partition)
	reg.readers[q.Partition] = slices.DeleteFunc(reg.readers[q.Partition],
		func(other *queue) bool { return other == q })
	if len(reg.readers[q.Partition]) == 0 {
		delete(reg.readers, q.Partition)
	}
	reg.queues--
}

// A replacement ends a queue, begins one, or both.
type replacement struct{ old, new *queue }

// replace makes replacements, each with the deletion of the old index. Up to
// a few hundred are atomic together.
func (reg *registry) replace(all []replacement) (seq storage.Seq, err error) {
	for chunk := range slices.Chunk(all, 256) {
		if seq, err = reg.replaceAtomically(chunk, nil); err != nil {
			return 0, reg.env.shell.Unavailable(err)
		}
		reg.logDiscards(chunk)
	}
	return seq, nil
}

// replaceAtomically makes replacements in one change. If own is set, it is called once the old
// queues have stopped, and adds their group's record.
func (reg *registry) replaceAtomically(all []replacement, own func() (protocol.Record, error)) (storage.Seq, error) {
	seq, err := reg.writeReplacements(all, own)
	if err != nil {
		return 0, err
	}
	for _, r := range all {
		if r.old != nil {
			reg.remove(r.old)
		}
		if r.new != nil {
			reg.add(r.new)
		}
	}
	return seq, nil
}

// writeReplacements closes the old queues, and stores the replacements. It releases the coordinator's lock meanwhile,
// since it may wait both for its own write and for those in progress on the old queues.
func (reg *registry) writeReplacements(
	chunk []replacement, own func() (protocol.Record, error),
) (seq storage.Seq, err error) {
	reg.mu.BeginWrite()
	defer reg.mu.EndWrite()
	var change storage.Change
	var records []protocol.Record
	for _, r := range chunk {
		for _, id := range r.old.setClosed(true) {
			change.Delete(reg.env.store.Log(id))
		}
		if r.new == nil {
			records = append(records, r.old.record(nil))
		} else {
			records = append(records, r.new.record(&r.new.state))
		}
	}
	if own != nil {
		var r protocol.Record
		r, err = own()
		records = append(records, r)
	}
	if err == nil {
		seq, err = reg.env.shell.Append(&change, records...)
	}
	if err != nil {
		for _, r := range chunk {
			r.old.setClosed(false)
		}
	}
	return seq, err
}

// writeGroup stores a group's record, or for nil that it is gone.
func (reg *registry) writeGroup(id string, l *groupInfo) error {
	reg.mu.BeginWrite()
	_, err := reg.env.shell.Append(new(storage.Change), groupRecord(id, l))
	reg.mu.EndWrite()
	if err != nil {
		return reg.env.shell.Unavailable(err)
	}
	return nil
}
