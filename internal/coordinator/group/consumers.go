package group

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"time"

	"skerry/internal/coordinator/caller"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/base/clip"
	"skerry/internal/coordinator/group/classic"
	"skerry/internal/coordinator/group/consumer"
	"skerry/protocol"
	"skerry/storage"
)

// ConsumerHeartbeat answers a ConsumerGroupHeartbeat request. Its errors have Kafka's messages.
func (c *Coordinator) ConsumerHeartbeat(
	ctx context.Context, client caller.Client, req *kmsg.ConsumerGroupHeartbeatRequest,
) (resp *kmsg.ConsumerGroupHeartbeatResponse, err error) {
	if err := c.Prepare(ctx); err != nil {
		return nil, err
	}
	defer c.keepSession(req.Group, req.MemberID)()
	found := c.match(req, client.Hidden)
	if resp, seq := c.beatDuringWrite(client, req, found); resp != nil {
		return resp, c.shell.Await(ctx, seq, nil)
	}
	var own storage.Seq
	seq, err := c.changing(ctx, req.Group, func(now time.Time) (err error) {
		defer func() { own = c.state.pending.commits[req.Group] }()
		if err := c.state.checkUnreserved(req.Group); err != nil {
			return err
		}
		var step *consumer.Step
		if step, resp, err = c.state.consumer.Heartbeat(now, client, req, found); err == nil {
			return c.finishConsumer(now, step)
		}
		if errors.Is(err, kerr.GroupMaxSizeReached) {
			c.shell.Warn("refused a group member", "group", clip.Text(req.Group), "err", err)
		}
		return err
	})
	if err == nil {
		seq = own
	}
	return resp, c.shell.Await(ctx, seq, err)
}

// beatDuringWrite answers a heartbeat that stores nothing while another write is in progress. It returns
// the commit that the answer has to wait for, or a nil response if the heartbeat must be decided in order.
func (c *Coordinator) beatDuringWrite(
	client caller.Client, req *kmsg.ConsumerGroupHeartbeatRequest, found consumer.Matches,
) (resp *kmsg.ConsumerGroupHeartbeatResponse, seq storage.Seq) {
	_ = c.duringWrite(func(now time.Time) error {
		if !c.mu.Writing() || req.MemberEpoch <= 0 || c.state.storing.changes(req.Group) {
			return nil
		}
		step, answer, err := c.state.consumer.Heartbeat(now, client, req, found)
		if err == nil && len(step.Records) == 0 {
			step.Finish()
			resp, seq = answer, c.state.pending.commits[req.Group]
		}
		return nil
	})
	return resp, seq
}

// match tries the group's patterns on every topic, if the patterns or the topics have changed. That can be slow, so
// it does not hold the lock. As in Kafka, the rights of the member whose heartbeat comes first decide which topics
// the whole group sees.
func (c *Coordinator) match(req *kmsg.ConsumerGroupHeartbeatRequest, hidden func(topic string) bool) consumer.Matches {
	c.mu.LockDuringWrite()
	patterns := c.state.consumer.Unmatched(req.Group, req.SubscribedTopicRegex)
	c.mu.Unlock()
	if len(patterns) == 0 {
		return consumer.Matches{}
	}
	version, topics := c.topics.Version(), c.topics.Topics()
	return consumer.Match(patterns, version, func(yield func(string) bool) {
		for _, topic := range topics {
			if (hidden == nil || !hidden(topic.Name)) && !yield(topic.Name) {
				return
			}
		}
	})
}

// finishConsumer stores a step, with the classic half of a move between the protocols. It needs the lock.
func (c *Coordinator) finishConsumer(now time.Time, step *consumer.Step) error {
	u := update{consumer: step.Records}
	var move *classic.Step
	switch {
	case step.Upgrade:
		move = c.state.classic.HandOver(now, step.Group)
	case step.Downgrade != nil:
		move = c.state.classic.Adopt(now, step.Group, *step.Downgrade)
	}
	if move != nil {
		u.group = move.Record
	}
	if err := c.state.write(now, u); err != nil {
		return err
	}
	if move != nil {
		c.release(move.Finish(true))
	}
	step.Finish()
	c.state.recordRebalance(now, step.Group, step.Events)
	return nil
}

// joinConsumers answers a JoinGroup request for a consumer group. If that is
// empty and has now become a classic one, it returns nil. It needs the lock.
func (c *Coordinator) joinConsumers(
	now time.Time, client caller.Client, req *kmsg.JoinGroupRequest,
) *kmsg.JoinGroupResponse {
	if err := c.state.classic.CheckJoin(client, req); err != nil {
		return classic.JoinError(req.MemberID, err)
	}
	var resp *kmsg.JoinGroupResponse
	var step *consumer.Step
	switch {
	case c.state.consumer.HasMembers(req.Group):
		step, resp = c.state.consumer.Join(now, client, req)
	case req.MemberID == "":
		step = c.state.consumer.DowngradeEmpty(now, req.Group)
	default:
		return classic.JoinError(req.MemberID, kerr.UnknownMemberID)
	}
	if step != nil {
		if err := c.finishConsumer(now, step); err != nil {
			return classic.JoinError(req.MemberID, err)
		}
	}
	return resp
}

// DescribeConsumers returns an entry for each id, until they add up to maxBytes. The rest are refused.
func (c *Coordinator) DescribeConsumers(
	ctx context.Context, groupIDs []string, maxBytes int,
) (groups []kmsg.ConsumerGroupDescribeResponseGroup, err error) {
	err = c.readEach(ctx, groupIDs, func(m machines, id string) {
		described, err := m.consumer.Describe(id, &maxBytes)
		err = cmp.Or(c.state.checkUnreserved(id), err)
		described.ErrorCode, described.ErrorMessage = protocol.ErrorCode(err), protocol.ErrorMessage(err)
		groups = append(groups, described)
	})
	return groups, err
}

// newMemberID has the form that Kafka gives the ids in consumer groups.
func newMemberID() string {
	var b [16]byte
	rand.Read(b[:])
	return base64.RawURLEncoding.EncodeToString(b[:])
}
