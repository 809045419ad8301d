package classic

import (
	"time"

	"skerry/internal/coordinator/caller"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/base/alarm"
	"skerry/internal/base/rebalance"
	wire "skerry/protocol"
)

const firstVersionWithBatchedLeave = 3

func (m *member) keepAlive(now time.Time) { m.deadline = now.Add(m.sessionTimeout) }

// heardFrom extends a session without a refresh of the whole group. The group's alarm may then fire early, which does
// no harm.
func (m *Machine) heardFrom(now time.Time, g *group, sender *member) {
	sender.keepAlive(now)
	m.alarms.Set(g, alarm.Earlier(m.alarms.At(g), sender.deadline))
}

// Heartbeat extends a member's session, and returns the error to answer with.
func (m *Machine) Heartbeat(now time.Time, from caller.Member) error {
	if from.Group == "" {
		return kerr.InvalidGroupID
	}
	g := m.groups[from.Group]
	sender, err := g.identifyAt(from.Generation, from.MemberID, from.InstanceID)
	if err != nil {
		return err
	}
	m.heardFrom(now, g, sender)
	if g.state == preparing {
		return kerr.RebalanceInProgress
	}
	return nil
}

// AdmitCommit decides whether the sender may commit offsets for the group. A
// member's commit counts as a heartbeat.
func (m *Machine) AdmitCommit(now time.Time, from caller.Member) error {
	g := m.groups[from.Group]
	switch {
	case len(from.Group) > MaxNameBytes:
		return kerr.InvalidGroupID
	case from.Generation < 0 && (g == nil || g.state == empty):
		return nil // a tool, or a consumer that assigns its own partitions
	case g == nil:
		return kerr.GroupIDNotFound
	}
	sender, err := g.identifyAt(from.Generation, from.MemberID, from.InstanceID)
	switch {
	case err != nil:
		return err
	case g.state == completing:
		return kerr.RebalanceInProgress
	}
	m.heardFrom(now, g, sender)
	return nil
}

// AdmitTransactionalCommit is AdmitCommit for offsets in a transaction. Their
// producer need not name a member, and a rebalance does not hold them up.
func (m *Machine) AdmitTransactionalCommit(from caller.Member) error {
	g := m.groups[from.Group]
	switch {
	case len(from.Group) > MaxNameBytes:
		return kerr.InvalidGroupID
	case from.Generation < 0 && (g == nil || g.state == empty || from.MemberID == "" && from.InstanceID == nil):
		return nil
	case g == nil:
		return kerr.GroupIDNotFound
	}
	if _, err := g.identifyAt(from.Generation, from.MemberID, from.InstanceID); err != nil {
		return err
	}
	return nil
}

// Leave handles a LeaveGroup request. Its reply is a *kmsg.LeaveGroupResponse.
func (m *Machine) Leave(now time.Time, ticket Ticket, req *kmsg.LeaveGroupRequest) *Step {
	s := m.begin(now, req.Group)
	anyLeft := false
	resp := AnswerLeave(req, func(leaver kmsg.LeaveGroupRequestMember) error {
		err := s.release(leaver)
		anyLeft = anyLeft || err == nil
		return err
	})
	if anyLeft && s.group.state != empty {
		s.rebalance()
	}
	s.reply(ticket, resp)
	return s
}

// AnswerLeave calls release for each member that a request of any version names.
func AnswerLeave(
	req *kmsg.LeaveGroupRequest, release func(kmsg.LeaveGroupRequestMember) error,
) *kmsg.LeaveGroupResponse {
	resp := kmsg.NewPtrLeaveGroupResponse()
	switch {
	case req.Group == "":
		resp.ErrorCode = kerr.InvalidGroupID.Code
	case req.Version < firstVersionWithBatchedLeave:
		resp.ErrorCode = wire.ErrorCode(release(kmsg.LeaveGroupRequestMember{MemberID: req.MemberID}))
	default:
		resp.Members = make([]kmsg.LeaveGroupResponseMember, len(req.Members))
		for i, leaver := range req.Members {
			resp.Members[i] = kmsg.LeaveGroupResponseMember{
				MemberID: leaver.MemberID, InstanceID: leaver.InstanceID, ErrorCode: wire.ErrorCode(release(leaver)),
			}
		}
	}
	return resp
}

func (s *Step) release(leaver kmsg.LeaveGroupRequestMember) error {
	g, id := s.group, leaver.MemberID
	if g == nil {
		return kerr.UnknownMemberID
	}
	if g.takePending(id) {
		if g.state == stable || g.state == completing { // as in Kafka, even this begins a rebalance
			s.note(rebalance.Left, &member{id: id}, textOf(leaver.Reason))
		}
		return nil
	}
	if m := g.static(leaver.InstanceID); m != nil && id == "" {
		id = m.id // an administrator knows only the instance id
	}
	m, err := g.identify(id, leaver.InstanceID)
	if err != nil {
		return err
	}
	s.note(rebalance.Left, m, textOf(leaver.Reason))
	s.evict(m)
	return nil
}

func (s *Step) sessionDeadlinePassed(m *member) {
	if !m.isNew && (m.parkedJoin != 0 || m.parkedSync != 0) {
		m.deadline = time.Time{} // The member is waiting for an answer, which restarts its session.
		return
	}
	s.note(rebalance.SessionExpired, m, "")
	s.evict(m)
	s.rebalance()
}
