package classic

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const firstVersionWithBatchedLeave = 3

// A Sender is who a heartbeat or an offset commit claims to come from.
type Sender struct {
	Group      string
	Generation int32
	MemberID   string
	InstanceID *string
}

func (m *member) keepAlive(now time.Time) { m.deadline = now.Add(m.sessionTimeout) }

// heardFrom extends a session without a review of the whole group. The group's
// alarm may then ring early, which does no harm.
func (m *Machine) heardFrom(now time.Time, g *group, sender *member) {
	sender.keepAlive(now)
	m.alarms.set(g, earlier(g.alarm, sender.deadline))
}

// Heartbeat extends a member's session, and returns the error to answer with.
func (m *Machine) Heartbeat(now time.Time, from Sender) error {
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
func (m *Machine) AdmitCommit(now time.Time, from Sender) error {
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

// Leave handles a LeaveGroup request. Its reply is a *kmsg.LeaveGroupResponse.
func (m *Machine) Leave(now time.Time, ticket Ticket, req *kmsg.LeaveGroupRequest) *Step {
	s := m.begin(now, req.Group)
	resp := kmsg.NewPtrLeaveGroupResponse()
	switch {
	case req.Group == "":
		resp.ErrorCode = kerr.InvalidGroupID.Code
	case req.Version < firstVersionWithBatchedLeave:
		resp.ErrorCode = s.leave([]kmsg.LeaveGroupRequestMember{{MemberID: req.MemberID}})[0].ErrorCode
	default:
		resp.Members = s.leave(req.Members)
	}
	s.reply(ticket, resp)
	return s
}

func (s *Step) leave(leavers []kmsg.LeaveGroupRequestMember) []kmsg.LeaveGroupResponseMember {
	results := make([]kmsg.LeaveGroupResponseMember, len(leavers))
	var why *Rebalance
	for i, leaver := range leavers {
		results[i] = kmsg.LeaveGroupResponseMember{MemberID: leaver.MemberID, InstanceID: leaver.InstanceID}
		if id, err := s.release(leaver); err != nil {
			results[i].ErrorCode = err.Code
		} else if why == nil {
			why = &Rebalance{Member: id, Cause: causeLeft, ClientReason: textOf(leaver.Reason)}
		}
	}
	if why != nil && s.group.state != empty {
		s.rebalance(*why)
	}
	return results
}

// release removes one leaver, and returns its member id.
func (s *Step) release(leaver kmsg.LeaveGroupRequestMember) (string, *kerr.Error) {
	g, id := s.group, leaver.MemberID
	if g == nil {
		return "", kerr.UnknownMemberID
	}
	if g.takePending(id) {
		return id, nil
	}
	if m := g.static(leaver.InstanceID); m != nil && id == "" {
		id = m.id // an administrator knows only the instance id
	}
	m, err := g.identify(id, leaver.InstanceID)
	if err == nil {
		s.evict(m)
	}
	return id, err
}

func (s *Step) sessionDeadlinePassed(m *member) {
	if !m.isNew && (m.parkedJoin != 0 || m.parkedSync != 0) {
		m.deadline = time.Time{} // it is waiting for us, and the answer restarts its session
		return
	}
	s.evict(m)
	s.rebalance(Rebalance{Member: m.id, Cause: causeSessionExpired})
}
