package group

import (
	"context"
	"time"

	"skerry/internal/coordinator/caller"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/base/clip"
	"skerry/internal/coordinator/group/classic"
)

// Join answers a JoinGroup request, which may take until the group's next generation. Before it waits, it calls taken
// to say that it no longer needs the request's memory.
func (c *Coordinator) Join(
	ctx context.Context, client caller.Client, req *kmsg.JoinGroupRequest, taken func(),
) *kmsg.JoinGroupResponse {
	defer c.keepSession(req.Group, req.MemberID)()
	resp := classic.JoinError(req.MemberID, kerr.CoordinatorNotAvailable)
	if c.Prepare(ctx) == nil {
		resp = ask(ctx, c, req.Group, resp, func(now time.Time, ticket classic.Ticket) *classic.Step {
			defer taken()
			if c.state.reserved[req.Group] {
				return c.answer(ticket, classic.JoinError(req.MemberID, kerr.InconsistentGroupProtocol))
			}
			if c.state.consumer.Has(req.Group) {
				if resp := c.joinConsumers(now, client, req); resp != nil {
					return c.answer(ticket, resp)
				}
			}
			return c.state.classic.Join(now, ticket, client, req)
		})
	}
	classic.FitJoinResponse(resp, req.Version)
	return resp
}

// Sync answers a SyncGroup request, which may take until the leader has assigned. It calls taken as Join does.
func (c *Coordinator) Sync(ctx context.Context, req *kmsg.SyncGroupRequest, taken func()) *kmsg.SyncGroupResponse {
	defer c.keepSession(req.Group, req.MemberID)()
	unavailable := classic.SyncError(kerr.CoordinatorNotAvailable)
	return ask(ctx, c, req.Group, unavailable, func(now time.Time, ticket classic.Ticket) *classic.Step {
		defer taken()
		if c.state.consumer.HasMembers(req.Group) {
			return c.answer(ticket, c.state.consumer.Sync(now, req))
		}
		return c.state.classic.Sync(now, ticket, req)
	})
}

// Leave answers a LeaveGroup request.
func (c *Coordinator) Leave(ctx context.Context, req *kmsg.LeaveGroupRequest) *kmsg.LeaveGroupResponse {
	unavailable := &kmsg.LeaveGroupResponse{ErrorCode: kerr.CoordinatorNotAvailable.Code}
	return ask(ctx, c, req.Group, unavailable, func(now time.Time, ticket classic.Ticket) *classic.Step {
		if !c.state.consumer.HasMembers(req.Group) {
			return c.state.classic.Leave(now, ticket, req)
		}
		step, resp := c.state.consumer.Leave(now, req)
		if c.finishConsumer(now, step) != nil {
			resp = unavailable
		}
		return c.answer(ticket, resp)
	})
}

// Heartbeat extends a member's session. Success says nothing about stored
// state, so it does not wait for the disk, and a slow one costs no sessions.
func (c *Coordinator) Heartbeat(ctx context.Context, from caller.Member) error {
	beat := func(now time.Time) error {
		if c.state.consumer.HasMembers(from.Group) {
			return c.state.consumer.ClassicHeartbeat(now, from)
		}
		return c.state.classic.Heartbeat(now, from)
	}
	if c.duringWrite(beat) == nil {
		return nil
	}
	// A refusal may depend on a write that is in progress, so it is decided again after the write.
	defer c.keepSession(from.Group, from.MemberID)()
	return c.durably(ctx, beat)
}

// ask gives a request to the classic machine, and waits for the reply, which may come from a later step. decide
// returns nil if it has answered the request itself.
func ask[R kmsg.Response](
	ctx context.Context, c *Coordinator, groupID string, unavailable R, decide func(
		time.Time, classic.Ticket,
	) *classic.Step,
) R {
	waiter := make(chan answer, 1)
	_, err := c.changing(ctx, groupID, func(now time.Time) error {
		step := decide(now, c.parked.add(waiter))
		if step == nil {
			return nil
		}
		if step.Exceeded != nil {
			c.shell.Warn("refused a group member", "group", clip.Text(groupID), "err", step.Exceeded)
		}
		c.finish(now, step)
		return nil
	})
	if err != nil {
		return unavailable
	}
	select {
	case a, ok := <-waiter:
		if joined, is := a.response.(*kmsg.JoinGroupResponse); is {
			defer c.keepSession(groupID, joined.MemberID)() // the request may have named no member
		}
		if ok && c.store.Wait(ctx, a.seq) == nil {
			return a.response.(R)
		}
	case <-ctx.Done():
	}
	return unavailable
}

// finish stores a step's record and hands out its replies. It needs the lock.
func (c *Coordinator) finish(now time.Time, step *classic.Step) {
	stored := c.state.write(now, update{group: step.Record}) == nil
	c.release(step.Finish(stored))
	c.state.recordRebalance(now, step.Group, step.Events)
}

// answer replies to a request that needs no step of the classic machine. It needs the lock.
func (c *Coordinator) answer(ticket classic.Ticket, response kmsg.Response) *classic.Step {
	c.release([]classic.Reply{{To: ticket, Response: response}})
	return nil
}

// release answers the requests that a step has replies for. It needs the lock.
func (c *Coordinator) release(replies []classic.Reply) { c.parked.answer(replies, c.shell.Latest()) }
