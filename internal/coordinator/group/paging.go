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
	"skerry/storage"
)

// A program that takes a new group id at each start leaves groups behind, which must stay until they expire. When
// memory runs short, such a group is paged out: one change replaces all its records with a single one, and only an
// index entry stays in memory. The group is then called idle. A request that reads an idle group gets a copy, and one
// that may change it pages it in again.

// maxPagedBytes keeps the change that moves a group within the size of a commit.
const maxPagedBytes = maxCommitBytes / 2

// makeRoom pages groups out while memory is more than three quarters full, which is below the level that doctor warns
// of. It never pages out the group spared.
func (s *state) makeRoom(now time.Time, spared string) {
	canLeave := func(id string) bool { return id != spared && s.canPageOut(id) }
	for range groupsPerLock {
		if !s.crowded() || s.idle.isFull() {
			return
		}
		id, found := s.idle.leaving.Next(now, canLeave)
		if !found || s.pageOut(now, id) != nil {
			return
		}
	}
}

func (s *state) crowded() bool {
	classicGroups, _ := s.classic.Held()
	consumerGroups, _ := s.consumer.Held()
	bytes, limit := s.offsets.Held()
	return classicGroups+consumerGroups > s.store.Scale().Of(maxGroups)/4*3 || bytes > limit/4*3
}

func (s *state) canPageOut(groupID string) bool {
	return !s.consumer.HasMembers(groupID) && s.usage(groupID).Abandoned &&
		s.offsets.CanPack(groupID, maxPagedBytes) && !s.idle.has(groupID)
}

func (s *state) pageOut(now time.Time, groupID string) error {
	u, err := s.deletion(groupID, s.offsets.KeysOfGroup(groupID))
	if err != nil {
		return err
	}
	u.idle = s.idle.pack(s.machines, groupID)
	if err = s.write(now, u); err == nil {
		s.history.Forget(groupID)
	}
	return err
}

// unpack returns machines that hold a copy of one idle group.
func (s *state) unpack(r *idle.Record) machines {
	m := machines{classic: classic.New(s.classicConfig()), offsets: offsets.New(math.MaxInt)}
	config := s.consumerConfig()
	config.Classic = m.classic
	m.consumer = consumer.New(config)
	m.classic.ApplyOffset(r.Group) // The group then exists even if none of its records can be read.
	for _, part := range r.Membership {
		if err := m.replayRecord(part.Key, part.Value, nil); err != nil {
			offset, _ := s.idle.index.Find(r.Group)
			s.shell.Skip(offset, fmt.Errorf("a part of the idle group %q: %w", clip.Text(r.Group), err))
		}
	}
	for _, committed := range s.idle.committed(r) {
		m.offsets.Apply(committed)
	}
	return m
}

// pageIn brings an idle group back.
func (s *state) pageIn(now time.Time, r *idle.Record) error {
	// Existing offsets may be paged in though memory is full, up to twice the limit.
	if bytes, limit := s.offsets.Held(); bytes/2 > limit {
		s.shell.Warn("no room in memory for an idle group", "group", clip.Text(r.Group))
		return kerr.CoordinatorNotAvailable
	}
	// Damage or a restore can cut a move short, and leave a group in both places. What is in memory is no older.
	var u update
	if !s.holds(r.Group) {
		u = s.unpack(r).creation(r.Group)
	}
	for _, committed := range s.idle.committed(r) {
		if _, found := s.offsets.Get(committed.Key); !found {
			u.commits = append(u.commits, committed)
		}
	}
	u.idle = &idle.Record{Group: r.Group, Deleted: true}
	err := s.write(now, u)
	if err == nil {
		s.idle.leaving.Recover(r.Group, now)
	}
	return err
}

// withRecord is like locked, for a request about one group. If the group is idle, decide gets its record. The lock is
// not held while the record is read, so the group may have changed by then, and is looked up again.
func (c *Coordinator) withRecord(
	ctx context.Context, groupID string, decide func(now time.Time, r *idle.Record) error,
) (storage.Seq, error) {
	var r *idle.Record
	for readAt := int64(-1); ; {
		decided := false
		seq, err := c.locked(func(now time.Time) error {
			switch offset, found := c.state.idle.index.Find(groupID); {
			case !found:
				r = nil
			case offset != readAt:
				readAt = offset
				return nil
			case r == nil || r.Group != groupID: // Damage has destroyed the record.
				r = nil
				c.state.idle.index.Remove(groupID)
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
			return 0, c.state.idle.unreadable(fmt.Errorf("offset %d: %w", readAt, err))
		}
	}
}

// changing is like locked, for a request that may create or change a group. It pages the group in first.
func (c *Coordinator) changing(ctx context.Context, groupID string, decide func(time.Time) error) (storage.Seq, error) {
	return c.withRecord(ctx, groupID, func(now time.Time, r *idle.Record) error {
		c.state.makeRoom(now, groupID)
		if r != nil {
			if err := c.state.pageIn(now, r); err != nil {
				return err
			}
		}
		return decide(now)
	})
}

// reading is like locked, for a request that only reads a group. It stores nothing unless the group is split between
// memory and disk, so it works on a full disk.
func (c *Coordinator) reading(ctx context.Context, groupID string, read func(machines)) (storage.Seq, error) {
	return c.withRecord(ctx, groupID, func(now time.Time, r *idle.Record) error {
		switch {
		case r == nil:
			read(c.state.machines)
		case c.state.holds(groupID):
			// Neither place has all of the group, and a consumer that is told of no offset would start afresh.
			if err := c.state.pageIn(now, r); err != nil {
				return err
			}
			read(c.state.machines)
		default:
			read(c.state.unpack(r))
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

// resumePaging ends recovery. It ranks the groups for paging, and pages in those that are split between memory and
// disk. If that fails, the group's next request or its expiry tries again.
func (c *Coordinator) resumePaging() {
	now, reading := time.Now(), c.store.Clock().Read()
	for _, id := range c.Names() {
		c.mu.Lock()
		used := c.state.usage(id).EmptySince
		for _, p := range c.state.offsets.All(id) {
			used = max(used, p.CommittedAt)
		}
		c.state.idle.leaving.Recover(id, now.Add(-time.Duration(reading.Age(used))*time.Millisecond))
		split := c.state.idle.has(id)
		c.mu.Unlock()
		if split {
			_, _ = c.changing(context.Background(), id, func(time.Time) error { return nil })
		}
	}
}
