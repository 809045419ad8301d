package group

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/base/clip"
	"skerry/internal/coordinator/group/classic"
	"skerry/internal/coordinator/group/consumer"
	"skerry/internal/coordinator/group/idle"
	"skerry/internal/coordinator/offsets"
	"skerry/protocol"
	"skerry/storage"
)

// A program that takes a new group id at each start leaves groups behind, which must stay until they expire.
// When memory runs short, one change replaces all records of such a group with a single one, and only an index
// stays in memory. A request that reads the group gets a copy. One that may change it brings its records back.

// maxPagedBytes keeps the change that moves a group within the size of a commit.
const maxPagedBytes = maxCommitBytes / 2

// makeRoom moves groups to the disk while memory is three quarters full, which is below
// the share that doctor warns of. It spares one group, and needs the lock.
func (c *Coordinator) makeRoom(now time.Time, spared string) {
	canLeave := func(id string) bool { return id != spared && c.canPageOut(id) }
	for range groupsAtOnce {
		if !c.crowded() || c.idle.Weight() >= c.store.Scale().Of(maxIdleGroups) || c.logSize() >= c.maxLogBytes {
			return
		}
		id, found := c.leaving.Next(now, canLeave)
		if !found || c.pageOut(now, id) != nil {
			return
		}
	}
}

func (c *Coordinator) logSize() int64 {
	if log := c.shell.Log(); log != nil {
		return log.Size()
	}
	return 0
}

func (c *Coordinator) crowded() bool {
	classicGroups, _ := c.classic.Held()
	consumerGroups, _ := c.consumer.Held()
	bytes, limit := c.offsets.Held()
	return classicGroups+consumerGroups > c.store.Scale().Of(maxGroups)/4*3 || bytes > limit/4*3
}

func (c *Coordinator) canPageOut(groupID string) bool {
	return !c.consumer.HasMembers(groupID) && c.usage(groupID).Abandoned &&
		c.offsets.CanPack(groupID, maxPagedBytes) && !c.isIdle(groupID)
}

func (c *Coordinator) isIdle(groupID string) bool {
	_, found := c.idle.Find(groupID)
	return found
}

func (c *Coordinator) pageOut(now time.Time, groupID string) error {
	u, err := c.deletion(groupID, c.offsets.KeysOfGroup(groupID))
	if err != nil {
		return err
	}
	u.idle = c.pack(c.machines, groupID)
	if err = c.write(now, u); err == nil {
		c.history.Forget(groupID)
	}
	return err
}

// pack returns the record that holds an empty group. It needs the lock.
func (c *Coordinator) pack(from machines, groupID string) *idle.Record {
	r := &idle.Record{Group: groupID, Earliest: from.offsets.Earliest(groupID, from.usage(groupID).EmptySince)}
	add := func(key, value []byte) { r.Membership = append(r.Membership, protocol.Record{Key: key, Value: value}) }
	u := from.creation(groupID)
	r.Type, r.ProtocolType = "consumer", "consumer"
	if u.group != nil {
		r.Type, r.ProtocolType = "classic", u.group.Value.ProtocolType
		add(u.group.Encode())
	}
	for _, part := range u.consumer {
		add(part.Encode())
	}
	for _, packed := range from.offsets.Pack(groupID) {
		block := idle.Block{Packed: packed}
		if topic := c.topics.Topic(packed.Topic); topic != nil {
			block.TopicID = topic.ID
		}
		r.Blocks = append(r.Blocks, block)
	}
	return r
}

// isVoid reports whether a block's topic has been deleted. Damage to the catalog can leave
// offsets in a topic that does not exist. Those have no id, and stay until they expire.
func (c *Coordinator) isVoid(b idle.Block) bool {
	return b.TopicID != [16]byte{} && (c.deleting[b.TopicID] || c.topics.TopicByID(b.TopicID) == nil)
}

// committed returns an idle group's offsets. It needs the lock.
func (c *Coordinator) committed(r *idle.Record) (records []offsets.Record) {
	for _, b := range r.Blocks {
		if c.isVoid(b) {
			continue
		}
		for partition, position := range b.All {
			key := offsets.Key{Group: r.Group, Topic: b.Topic, Partition: partition}
			records = append(records, offsets.Record{Key: key, Position: position, TopicID: b.TopicID})
		}
	}
	return records
}

// unpack returns machines that hold a copy of one idle group. It needs the lock.
func (c *Coordinator) unpack(r *idle.Record) machines {
	m := machines{classic: classic.New(c.classicConfig()), offsets: offsets.New(math.MaxInt)}
	config := c.consumerConfig()
	config.Classic = m.classic
	m.consumer = consumer.New(config)
	m.classic.ApplyOffset(r.Group) // so it exists, whatever else cannot be read
	for _, part := range r.Membership {
		if err := m.replayRecord(part.Key, part.Value, nil); err != nil {
			c.shell.Warn("skipped a part of an idle group", "group", clip.Text(r.Group), "err", err)
		}
	}
	for _, committed := range c.committed(r) {
		m.offsets.Apply(committed)
	}
	return m
}

// pageIn brings an idle group back. It needs the lock.
func (c *Coordinator) pageIn(now time.Time, r *idle.Record) error {
	// Offsets that exist can move though memory is full, but not without any bound.
	if bytes, limit := c.offsets.Held(); bytes/2 > limit {
		c.shell.Warn("no room in memory for an idle group", "group", clip.Text(r.Group))
		return kerr.CoordinatorNotAvailable
	}
	// Damage or a restore can cut a move short, and leave a group in both places. What is in memory is no older.
	var u update
	if !c.holds(r.Group) {
		u = c.unpack(r).creation(r.Group)
	}
	for _, committed := range c.committed(r) {
		if _, found := c.offsets.Get(committed.Key); !found {
			u.commits = append(u.commits, committed)
		}
	}
	u.idle = &idle.Record{Group: r.Group, Deleted: true}
	err := c.write(now, u)
	if err == nil {
		c.leaving.Recover(r.Group, now)
	}
	return err
}

// applyIdle takes in the record of the batch at an offset, live and in recovery.
func (c *Coordinator) applyIdle(r *idle.Record, offset int64) {
	if r.Deleted {
		c.idle.Remove(r.Group)
		return
	}
	c.idle.Add(r.Group, offset, r.Weight())
	c.idleEnd = offset + 1
	if c.expiries.Add(offset, r); c.lacksOffsets(r) {
		c.expiries.Hasten(offset)
	}
}

// withRecord is locked for a request about one group. If that is idle, decide gets its record.
// The lock is not held while the record is read, so the group may have changed by then, and is looked up again.
func (c *Coordinator) withRecord(
	ctx context.Context, groupID string, decide func(now time.Time, r *idle.Record) error,
) (storage.Seq, error) {
	var r *idle.Record
	for readAt := int64(-1); ; {
		decided := false
		seq, err := c.locked(func(now time.Time) error {
			switch offset, found := c.idle.Find(groupID); {
			case !found:
				r = nil
			case offset != readAt:
				readAt = offset
				return nil
			case r == nil || r.Group != groupID: // damage has taken it
				r = nil
				c.idle.Remove(groupID)
			}
			decided = true
			return decide(now, r)
		})
		if decided || err != nil {
			return seq, err
		}
		batch, err := c.shell.ReadBatch(ctx, readAt, seq)
		if err == nil {
			r, err = idle.InBatch(batch)
		}
		if err != nil {
			return 0, c.unreadable(fmt.Errorf("offset %d: %w", readAt, err))
		}
	}
}

func (c *Coordinator) unreadable(err error) error {
	c.shell.Warn("cannot read idle groups", "err", err)
	return kerr.CoordinatorNotAvailable
}

// changing is locked for a request that may create or change a group, which is then not idle.
func (c *Coordinator) changing(ctx context.Context, groupID string, decide func(time.Time) error) (storage.Seq, error) {
	return c.withRecord(ctx, groupID, func(now time.Time, r *idle.Record) error {
		c.makeRoom(now, groupID)
		if r != nil {
			if err := c.pageIn(now, r); err != nil {
				return err
			}
		}
		return decide(now)
	})
}

// reading is locked for a request that only reads a group.
// It stores nothing unless the group is in both places, so it works on a full disk.
func (c *Coordinator) reading(ctx context.Context, groupID string, read func(machines)) (storage.Seq, error) {
	return c.withRecord(ctx, groupID, func(now time.Time, r *idle.Record) error {
		switch {
		case r == nil:
			read(c.machines)
		case c.holds(groupID):
			// Neither place has all of the group, and a consumer that is told of no offset would start afresh.
			if err := c.pageIn(now, r); err != nil {
				return err
			}
			read(c.machines)
		default:
			read(c.unpack(r))
		}
		return nil
	})
}

// readEach calls read for each group in turn, and returns once all that it saw is durable.
func (c *Coordinator) readEach(ctx context.Context, groupIDs []string, read func(m machines, id string)) (err error) {
	var seq storage.Seq
	for _, id := range groupIDs {
		if seq, err = c.reading(ctx, id, func(m machines) { read(m, id) }); err != nil {
			return err
		}
	}
	return c.shell.Await(ctx, seq, nil)
}

// resumePaging ends recovery. What it cannot join up now, the group's next request or its expiry does.
func (c *Coordinator) resumePaging() {
	now, reading := time.Now(), c.store.Clock().Read()
	for _, id := range c.Names() {
		c.mu.Lock()
		used := c.usage(id).EmptySince
		for _, p := range c.offsets.All(id) {
			used = max(used, p.CommittedAt)
		}
		c.leaving.Recover(id, now.Add(-time.Duration(reading.Age(used))*time.Millisecond))
		split := c.isIdle(id)
		c.mu.Unlock()
		if split {
			_, _ = c.changing(context.Background(), id, func(time.Time) error { return nil })
		}
	}
}
