package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/cmd/skerry/internal/display"
	"skerry/internal/health"
)

// ErrNoQueue is wrapped by the error for a share group that does not exist.
var ErrNoQueue = errors.New("there is no share group")

// queueError words a broker's refusal to act on a share group.
func queueError(verb, group string, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, kerr.GroupIDNotFound):
		return fmt.Errorf("%w %q; see `skerry queue list`", ErrNoQueue, group)
	case errors.Is(err, kerr.NonEmptyGroup):
		return fmt.Errorf("cannot %s share group %q while it has members; stop the consumers that `skerry queue describe %s` lists",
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

// Queues asks the admin port for the share groups, as no Kafka API tells what is in flight or delayed.
func (c *Client) Queues(ctx context.Context, t Target) (queues []health.Queue, err error) {
	err = c.askAdminPort(ctx, t, "/api/queues", &queues)
	return queues, err
}

// Queue is Queues for one, with its partitions.
func (c *Client) Queue(ctx context.Context, t Target, name string) (queue health.QueueDetail, err error) {
	err = c.askAdminPort(ctx, t, "/api/queue?"+url.Values{"name": {name}}.Encode(), &queue)
	return queue, err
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
	resp, err := (&kmsg.DescribeShareGroupOffsetsRequest{Groups: []kmsg.DescribeShareGroupOffsetsRequestGroup{{GroupID: group}}}).RequestWith(ctx, c.kafka)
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
		return nil, fmt.Errorf("share group %q has no offsets; see `skerry queue list`, or give it some with --topic TOPIC", group)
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

// GroupSettings returns all of a group's settings, by name. The group need not exist.
func (c *Client) GroupSettings(ctx context.Context, group string) (settings []Setting, err error) {
	resp, err := (&kmsg.DescribeConfigsRequest{
		Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: group}},
	}).RequestWith(ctx, c.kafka)
	if err != nil {
		return nil, err
	}
	for _, r := range resp.Resources {
		if err := settingsError("read", group, r.ErrorCode, r.ErrorMessage); err != nil {
			return nil, err
		}
		for _, config := range r.Configs {
			settings = append(settings, Setting{config.Name, *cmp.Or(config.Value, new("")), sourceName(config.Source)})
		}
	}
	slices.SortFunc(settings, func(a, b Setting) int { return cmp.Compare(a.Name, b.Name) })
	return settings, nil
}

// AlterGroup changes the settings of a group of any kind, which need not exist.
func (c *Client) AlterGroup(ctx context.Context, group string, set map[string]*string, unset []string) error {
	known, err := c.GroupSettings(ctx, group)
	if err != nil {
		return err
	}
	resource := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: group}
	for name, value := range set {
		resource.Configs = append(resource.Configs, kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: name, Value: value})
	}
	for _, name := range unset {
		if !slices.ContainsFunc(known, func(s Setting) bool { return s.Name == name }) {
			return fmt.Errorf("groups have no setting %q", name)
		}
		resource.Configs = append(resource.Configs, kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: name, Op: kmsg.IncrementalAlterConfigOpDelete})
	}
	resp, err := (&kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{resource}}).RequestWith(ctx, c.kafka)
	for i := 0; err == nil && i < len(resp.Resources); i++ {
		err = settingsError("change", group, resp.Resources[i].ErrorCode, resp.Resources[i].ErrorMessage)
	}
	return err
}

func settingsError(verb, group string, code int16, message *string) error {
	if code == 0 {
		return nil
	}
	return fmt.Errorf("cannot %s the settings of group %q: %w", verb, group, refusal(kerr.ErrorForCode(code), *cmp.Or(message, new(""))))
}
