package group

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/group/classic"
)

// List returns every group, in order of id.
func (c *Coordinator) List(ctx context.Context) (groups []kmsg.ListGroupsResponseGroup, err error) {
	err = c.durably(ctx, func(time.Time) error {
		groups = c.classic.List()
		return nil
	})
	return groups, err
}

// Describe returns the state and members of those of the groups that exist.
func (c *Coordinator) Describe(ctx context.Context, groupIDs []string) (map[string]kmsg.DescribeGroupsResponseGroup, error) {
	groups := map[string]kmsg.DescribeGroupsResponseGroup{}
	return groups, c.durably(ctx, func(time.Time) error {
		for _, id := range groupIDs {
			if _, done := groups[id]; done {
				continue
			}
			if described, found := c.classic.Describe(id); found {
				groups[id] = described
			}
		}
		return nil
	})
}

// Delete deletes empty groups with their offsets, and returns an error or nil for each.
func (c *Coordinator) Delete(ctx context.Context, groupIDs []string) []error {
	errs := make([]error, len(groupIDs))
	err := c.durably(ctx, func(now time.Time) error {
		for i, id := range groupIDs {
			tombstone, err := c.classic.Delete(id)
			if err == nil {
				err = c.write(now, update{tombstones: c.offsets.KeysOfGroup(id), group: &tombstone})
			}
			errs[i] = err
		}
		return nil
	})
	if err != nil {
		for i := range errs {
			errs[i] = err
		}
	}
	return errs
}

// expire deletes the offsets that have outlived their retention, and the empty
// groups that are left with none. What storage refuses waits for the next round.
func (c *Coordinator) expire() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return
	}
	now := time.Now()
	c.retention.Advance(now, now.Sub(c.started))
	var expiredOffsets, expiredGroups int
	for _, g := range c.classic.List() {
		u := c.expiry(g.Group)
		if c.write(now, u) != nil {
			continue
		}
		expiredOffsets += len(u.tombstones)
		if u.group != nil {
			expiredGroups++
		}
	}
	if expiredOffsets+expiredGroups > 0 {
		c.log.Info("expired unused offsets and groups", "offsets", expiredOffsets, "groups", expiredGroups)
	}
	c.expiryTimer.Reset(c.settings.OffsetsRetentionCheckInterval)
}

func (c *Coordinator) expiry(groupID string) update {
	usage := c.classic.Usage(groupID)
	keys, othersRemain := c.offsets.Expired(&c.retention, groupID, usage.EmptySince, usage.InUse)
	u := update{tombstones: keys}
	if usage.Abandoned && !othersRemain {
		u.group = &classic.Record{Group: groupID}
	}
	return u
}
