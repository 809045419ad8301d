package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/cmd/skerry/internal/display"
	"skerry/internal/base/lag"
)

// ErrNoGroup is wrapped by the error for a group that does not exist.
var ErrNoGroup = errors.New("there is no group")

// Group is a consumer group, and how far behind it is.
type Group struct {
	Name       string     `json:"name"`
	State      string     `json:"state"`
	Lag        int64      `json:"lag"`
	Members    []Member   `json:"members"`
	Partitions []Progress `json:"partitions"`
}

// Member is a running consumer.
type Member struct {
	ID         string `json:"id"`
	InstanceID string `json:"instance_id,omitempty"`
	ClientID   string `json:"client_id"`
	Host       string `json:"host"`
	Partitions int    `json:"partitions"`
}

// Progress is a group's place in a partition. A nil number is not known.
type Progress struct {
	TopicPartition
	Committed *int64 `json:"committed_offset"`
	End       *int64 `json:"end_offset"`
	Lag       *int64 `json:"lag"`
	Member    string `json:"member,omitempty"`
}

// known turns the protocol's -1 into nil.
func known(n int64) *int64 {
	if n < 0 {
		return nil
	}
	return &n
}

// groupError explains a broker's refusal to act on a group.
func groupError(verb, group string, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, kerr.GroupIDNotFound):
		return fmt.Errorf("%w %q; see `skerry group list`", ErrNoGroup, group)
	case errors.Is(err, kerr.NonEmptyGroup), errors.Is(err, kerr.UnknownMemberID):
		return fmt.Errorf("cannot %s group %q while it has members; "+
			"stop the consumers that `skerry group describe %s` lists",
			verb, group, display.Word(group, "GROUP"))
	}
	return fmt.Errorf("cannot %s group %q: %w", verb, group, refusal(err, ""))
}

// GroupNames lists the groups.
func (c *Client) GroupNames(ctx context.Context) ([]string, error) {
	groups, err := c.admin.ListGroups(ctx)
	return groups.Groups(), err
}

// Groups describes every group, by name.
func (c *Client) Groups(ctx context.Context) ([]Group, error) {
	lags, err := c.admin.Lag(ctx)
	if err != nil {
		return nil, err
	}
	groups := []Group{}
	for _, lag := range lags.Sorted() {
		switch group, err := c.describe(ctx, lag); {
		case err == nil:
			groups = append(groups, group)
		case !errors.Is(err, ErrNoGroup): // which means that it went after it was listed
			return nil, err
		}
	}
	return groups, nil
}

// DescribeGroup describes one group.
func (c *Client) DescribeGroup(ctx context.Context, name string) (Group, error) {
	lags, err := c.admin.Lag(ctx, name)
	if err != nil {
		return Group{}, err
	}
	group, err := c.describe(ctx, lags[name])
	if errors.Is(err, ErrNoGroup) {
		if _, other := c.QueueMembers(ctx, name); other == nil {
			return group, fmt.Errorf("%q is a share group; see `skerry queue describe %s`",
				name, display.Word(name, "GROUP"))
		}
	}
	return group, err
}

// GroupProtocol returns "consumer" for a group under KIP-848, and otherwise "classic".
func (c *Client) GroupProtocol(ctx context.Context, name string) string {
	if groups, err := c.admin.DescribeConsumerGroups(ctx, name); err == nil && groups.Error() == nil {
		return "consumer"
	}
	return "classic"
}

func (c *Client) describe(ctx context.Context, lag kadm.DescribedGroupLag) (Group, error) {
	err := lag.Error()
	if _, isCode := errors.AsType[*kerr.Error](err); err != nil && !isCode {
		// kadm looks for a missing group under the newer consumer protocol as well,
		// and on a broker without that, reports that the broker is too old.
		if classic, _ := c.admin.DescribeGroups(ctx, lag.Group); classic.Error() != nil {
			err = classic.Error()
		}
	}
	if lag.State == "Dead" {
		err = kerr.GroupIDNotFound
	}
	if err != nil {
		return Group{}, groupError("describe", lag.Group, err)
	}
	group := Group{Name: lag.Group, State: lag.State, Members: []Member{}, Partitions: []Progress{}}
	assigned := map[string]int{}
	for _, l := range lag.Lag.Sorted() {
		p := Progress{TopicPartition: TopicPartition{l.Topic, l.Partition}, Committed: known(l.Commit.At)}
		if IsRetriable(l.Err) && !errors.Is(l.Err, kerr.LeaderNotAvailable) { // A cluster may lack a leader for long.
			return Group{}, groupError("describe", lag.Group, l.Err)
		}
		if l.Err == nil {
			p.End, p.Lag = &l.End.Offset, lagOf(l)
		}
		if p.Lag != nil {
			group.Lag += *p.Lag
		}
		if l.Member != nil {
			p.Member = l.Member.MemberID
			assigned[p.Member]++
		}
		group.Partitions = append(group.Partitions, p)
	}
	for _, m := range lag.Members {
		member := Member{ID: m.MemberID, ClientID: m.ClientID, Host: m.ClientHost, Partitions: assigned[m.MemberID]}
		if m.InstanceID != nil {
			member.InstanceID = *m.InstanceID
		}
		group.Members = append(group.Members, member)
	}
	return group, nil
}

// lagOf returns nil for a partition that has records, and that the group does not read.
func lagOf(l kadm.GroupMemberLag) *int64 {
	p := lag.Partition{Start: max(l.Start.Offset, 0), End: l.End.Offset, Committed: l.Commit.At, Held: l.Member != nil}
	if !p.Counts() && p.Records() > 0 {
		return nil
	}
	return new(p.Records())
}

// DeleteGroup deletes a group that has no members, and its offsets.
func (c *Client) DeleteGroup(ctx context.Context, name string) error {
	_, err := c.admin.DeleteGroup(ctx, name)
	return groupError("delete", name, err)
}

// Move is a change of a group's offset in a partition.
type Move struct {
	TopicPartition
	From *int64 `json:"old_offset"`
	To   int64  `json:"new_offset"`
}

// PlanReset works out the moves that put a group at a position in the given
// topics, or with none given, in those where it has offsets.
func (c *Client) PlanReset(ctx context.Context, group string, to Position, topics []string) ([]Move, error) {
	committed, err := c.idleOffsets(ctx, "reset", group)
	if err != nil {
		return nil, err
	}
	if len(topics) == 0 && len(committed) == 0 {
		return nil, fmt.Errorf("group %q has no offsets; see `skerry group list`, or give it some with --topic TOPIC",
			group)
	}
	return c.planMoves(ctx, committed.Offsets(), to, topics)
}

func (c *Client) planMoves(ctx context.Context, committed kadm.Offsets, to Position, topics []string) ([]Move, error) {
	if len(topics) == 0 {
		topics = committed.TopicsSet().Topics()
	}
	targets, err := c.offsetsAt(ctx, to, topics...)
	if err != nil {
		return nil, err
	}
	var moves []Move
	targets.Each(func(target kadm.ListedOffset) {
		move := Move{TopicPartition: TopicPartition{target.Topic, target.Partition}, To: target.Offset}
		if old, ok := committed.Lookup(target.Topic, target.Partition); ok {
			move.From = known(old.At)
		}
		moves = append(moves, move)
	})
	slices.SortFunc(moves, func(a, b Move) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
	})
	return moves, nil
}

// idleOffsets returns the offsets of a group, which need not exist and must have no members.
func (c *Client) idleOffsets(ctx context.Context, verb, name string) (kadm.OffsetResponses, error) {
	switch group, err := c.DescribeGroup(ctx, name); {
	case errors.Is(err, ErrNoGroup):
		return nil, nil
	case err != nil:
		return nil, err
	case len(group.Members) > 0:
		return nil, groupError(verb, name, kerr.NonEmptyGroup)
	}
	committed, err := c.admin.FetchOffsets(ctx, name)
	return committed, groupError(verb, name, cmp.Or(err, committed.Error()))
}

// Commit makes the moves, from outside a group that has no members.
func (c *Client) Commit(ctx context.Context, group string, moves []Move) error {
	return c.Retry(ctx, func(ctx context.Context) error {
		results, err := c.admin.CommitOffsets(ctx, group, offsetsOf(moves))
		return groupError("commit for", group, cmp.Or(err, results.Error()))
	})
}

func offsetsOf(moves []Move) (offsets kadm.Offsets) {
	for _, m := range moves {
		offsets.AddOffset(m.Topic, m.Partition, m.To, -1)
	}
	return offsets
}
