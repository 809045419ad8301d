package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/cmd/skerry/internal/display"
)

// ErrNoQueue is wrapped by the error for a share group that does not exist.
var ErrNoQueue = errors.New("there is no share group")

// queueError explains a broker's refusal to act on a share group.
func queueError(verb, group string, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, kerr.GroupIDNotFound):
		return fmt.Errorf("%w %q; see `skerry queue list`", ErrNoQueue, group)
	case errors.Is(err, kerr.NonEmptyGroup):
		return fmt.Errorf("cannot %s share group %q while it has members; "+
			"stop the consumers that `skerry queue describe %s` lists",
			verb, group, display.Word(group, "GROUP"))
	}
	return fmt.Errorf("cannot %s share group %q: %w", verb, group, refusal(err, ""))
}

// QueueNames lists the share groups.
func (c *Client) QueueNames(ctx context.Context) ([]string, error) {
	groups, err := c.admin.ListGroupsByType(ctx, []string{"share"})
	return groups.Groups(), err
}

// QueueMembers returns the members of a share group.
func (c *Client) QueueMembers(ctx context.Context, name string) ([]Member, error) {
	groups, err := c.admin.DescribeShareGroups(ctx, name)
	members := []Member{}
	for _, m := range groups[name].Members {
		member := Member{ID: m.MemberID, ClientID: m.ClientID, Host: m.ClientHost}
		m.Assignment.Each(func(string, int32) { member.Partitions++ })
		members = append(members, member)
	}
	return members, queueError("describe", name, cmp.Or(groups[name].Err, err))
}

// DeleteQueue deletes a share group that has no members.
func (c *Client) DeleteQueue(ctx context.Context, name string) error {
	if _, err := c.QueueMembers(ctx, name); err != nil { // or a consumer group of that name would go
		return err
	}
	_, err := c.admin.DeleteGroup(ctx, name)
	return queueError("delete", name, err)
}

// PlanQueueReset is PlanReset for a share group, which need not exist.
func (c *Client) PlanQueueReset(ctx context.Context, group string, to Position, topics []string) ([]Move, error) {
	resp, err := (&kmsg.DescribeShareGroupOffsetsRequest{
		Groups: []kmsg.DescribeShareGroupOffsetsRequestGroup{{GroupID: group}},
	}).RequestWith(ctx, c.kafka)
	if err != nil {
		return nil, err
	}
	var starts kadm.Offsets
	for _, g := range resp.Groups {
		if err := kerr.ErrorForCode(g.ErrorCode); err != nil {
			return nil, queueError("reset", group, err)
		}
		for _, t := range g.Topics {
			for _, p := range t.Partitions {
				starts.AddOffset(t.Topic, p.Partition, p.StartOffset, -1)
			}
		}
	}
	if len(topics) == 0 && len(starts) == 0 {
		return nil, fmt.Errorf(
			"share group %q has no offsets; see `skerry queue list`, or give it some with --topic TOPIC", group)
	}
	return c.planMoves(ctx, starts, to, topics)
}

// ResetQueue makes the moves in a share group that has no members, and creates it if need be.
func (c *Client) ResetQueue(ctx context.Context, group string, moves []Move) error {
	results, err := c.admin.AlterShareGroupOffsets(ctx, group, offsetsOf(moves))
	if errors.Is(err, kerr.GroupIDNotFound) {
		return fmt.Errorf("%q is a consumer group; use `skerry group reset`", group)
	}
	return queueError("reset", group, cmp.Or(err, results.Error()))
}
