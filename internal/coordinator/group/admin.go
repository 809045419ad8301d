package group

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// groupsPerLock bounds the groups that are handled in one hold of the lock, so that heartbeats and commits can get
// the lock in between.
const groupsPerLock = 64

// List returns the groups in memory, in order of id. ListIdle has the others.
func (c *Coordinator) List(ctx context.Context) (groups []kmsg.ListGroupsResponseGroup, err error) {
	err = c.durably(ctx, func(time.Time) error {
		groups = append(c.state.classic.List(), c.state.consumer.List()...)
		return nil
	})
	slices.SortFunc(groups, func(a, b kmsg.ListGroupsResponseGroup) int { return strings.Compare(a.Group, b.Group) })
	return groups, err
}

// Describe returns the state and members of those of the groups that exist.
// A consumer group has only the error GROUP_ID_NOT_FOUND.
func (c *Coordinator) Describe(
	ctx context.Context, groupIDs []string,
) (map[string]kmsg.DescribeGroupsResponseGroup, error) {
	groups := map[string]kmsg.DescribeGroupsResponseGroup{}
	return groups, c.readEach(ctx, groupIDs, func(m machines, id string) {
		if _, done := groups[id]; done {
			return
		}
		if described, found := m.classic.Describe(id); found {
			groups[id] = described
		} else if m.consumer.Has(id) || c.state.reserved[id] {
			groups[id] = kmsg.DescribeGroupsResponseGroup{ErrorCode: kerr.GroupIDNotFound.Code}
		}
	})
}

// Delete deletes empty groups with their offsets, and returns an error or nil for each.
func (c *Coordinator) Delete(ctx context.Context, groupIDs []string) []error {
	errs := make([]error, 0, len(groupIDs))
	for ids := range slices.Chunk(groupIDs, groupsPerLock) {
		own := make([]error, len(ids))
		err := c.durably(ctx, func(now time.Time) error {
			for i, id := range ids {
				own[i] = c.state.deleteGroup(now, id, c.state.offsets.KeysOfGroup(id))
			}
			return nil
		})
		for i := range own {
			errs = append(errs, cmp.Or(err, own[i]))
		}
	}
	return errs
}
