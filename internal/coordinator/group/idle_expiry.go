package group

import (
	"cmp"
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/coordinator"
	"skerry/internal/coordinator/group/idle"
	"skerry/internal/coordinator/offsets"
)

// ListIdle visits the groups on the disk that are not among those listed, once each, until visit returns false.
// After List, it also finds those that have moved since, in either direction.
func (c *Coordinator) ListIdle(
	ctx context.Context, listed []kmsg.ListGroupsResponseGroup, visit func(kmsg.ListGroupsResponseGroup) bool,
) error {
	var end int64
	var held []kmsg.ListGroupsResponseGroup
	err := c.durably(ctx, func(time.Time) error {
		held = append(c.state.classic.List(), c.state.consumer.List()...)
		if c.state.idle.index.Weight() > 0 {
			end = c.state.idle.end
		}
		return nil
	})
	if err != nil {
		return err
	}
	seen := make(map[string]bool, len(listed))
	for _, g := range listed {
		seen[g.Group] = true
	}
	for _, g := range held {
		if !seen[g.Group] && !visit(g) {
			return nil
		}
		seen[g.Group] = true
	}
	if end == 0 {
		return nil
	}
	err = c.state.idle.scan(0, end, func(r *idle.Record, offset int64) error {
		c.mu.LockDuringWrite()
		latest, isIdle := c.state.idle.index.Find(r.Group)
		moved := latest >= end || !isIdle && c.state.holds(r.Group)
		c.mu.Unlock()
		if seen[r.Group] || !moved && (!isIdle || latest != offset) {
			return ctx.Err()
		}
		if moved {
			seen[r.Group] = true
		}
		g := kmsg.ListGroupsResponseGroup{
			Group: r.Group, ProtocolType: r.ProtocolType, GroupState: "Empty", GroupType: r.Type,
		}
		if !visit(g) {
			return coordinator.ErrStopScan
		}
		return ctx.Err()
	})
	if err != nil {
		return c.state.idle.unreadable(err)
	}
	return c.durably(ctx, func(time.Time) error { return nil })
}

// expireIdle expires the offsets of idle groups, and the groups that are left with none. It reads only the ranges of
// the log that are due.
func (c *Coordinator) expireIdle(ctx context.Context) (expiredOffsets, expiredGroups int) {
	var starts []int64
	err := c.durably(ctx, func(time.Time) error {
		starts = c.state.idle.expiries.TakeDue(c.state.retention())
		return nil
	})
	visit := func(r *idle.Record, offset int64) error {
		_, err := c.locked(func(now time.Time) error {
			n, gone, err := c.state.expireRecord(now, r, offset)
			expiredOffsets += n
			if gone {
				expiredGroups++
			}
			return err
		})
		return err
	}
	for _, start := range starts {
		failure := err
		if failure == nil {
			failure = c.state.idle.scan(start, start+idle.RangeOffsets, visit)
		}
		if failure != nil {
			_, closed := c.locked(func(time.Time) error {
				c.shell.Warn("cannot expire idle groups; it will be tried again", "err", failure)
				c.state.idle.expiries.Hasten(start)
				return nil
			})
			err = cmp.Or(err, closed)
		}
	}
	return expiredOffsets, expiredGroups
}

// expireRecord expires the offsets of the idle group whose record is at an offset, unless that record has been
// superseded.
func (s *state) expireRecord(now time.Time, r *idle.Record, offset int64) (expired int, gone bool, err error) {
	if latest, found := s.idle.index.Find(r.Group); !found || latest != offset {
		return 0, false, nil
	}
	if s.holds(r.Group) {
		return 0, false, s.pageIn(now, r) // The group is split between memory and disk, and must expire as a whole.
	}
	retention := s.retention()
	if !retention.Reached(r.Earliest) && !s.idle.lacksOffsets(r) {
		s.idle.expiries.Add(offset, r)
		return 0, false, nil
	}
	m := s.unpack(r)
	usage := m.usage(r.Group)
	keys, othersRemain := m.offsets.Expired(retention, r.Group, usage.EmptySince, usage.InUse)
	remaining := &idle.Record{Group: r.Group, Deleted: true}
	if othersRemain {
		for _, key := range keys {
			m.offsets.Apply(offsets.Tombstone(key))
		}
		remaining = s.idle.pack(m, r.Group)
		if len(keys) == 0 {
			s.idle.expiries.Add(offset, remaining)
			return 0, false, nil
		}
	}
	if err := s.write(now, update{idle: remaining}); err != nil {
		return 0, false, err
	}
	return len(keys), !othersRemain, nil
}
