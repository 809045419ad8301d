package classic

import (
	"bytes"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/base/rebalance"
	wire "skerry/protocol"
)

const firstVersionWithSyncProtocol = 5

// Sync handles a SyncGroup request. Its reply is a *kmsg.SyncGroupResponse.
func (m *Machine) Sync(now time.Time, ticket Ticket, req *kmsg.SyncGroupRequest) *Step {
	s := m.begin(now, req.Group)
	g := s.group
	sender, err := g.checkSync(req)
	if err != nil {
		s.reply(ticket, SyncError(err))
		return s
	}
	sender.owesSync = false
	if g.state == stable {
		s.reply(ticket, g.syncResponse(sender))
		return s
	}
	s.answerSync(sender, SyncError(kerr.RebalanceInProgress)) // an earlier attempt, on another connection
	sender.parkedSync = ticket
	if sender == g.leader {
		s.assign(req.GroupAssignment)
	}
	return s
}

func (g *group) checkSync(req *kmsg.SyncGroupRequest) (*member, *kerr.Error) {
	sender, err := g.identifyAt(req.Generation, req.MemberID, req.InstanceID)
	switch {
	case LacksProtocol(req):
		return nil, kerr.InconsistentGroupProtocol
	case req.Group == "":
		return nil, kerr.InvalidGroupID
	case err != nil:
		return nil, err
	case conflict(req.ProtocolType, &g.protocolType) || conflict(req.Protocol, g.protocol):
		return nil, kerr.InconsistentGroupProtocol
	case g.state == preparing:
		return nil, kerr.RebalanceInProgress
	}
	return sender, nil
}

// LacksProtocol reports whether a request leaves out what its version requires.
func LacksProtocol(req *kmsg.SyncGroupRequest) bool {
	return req.Version >= firstVersionWithSyncProtocol && (req.ProtocolType == nil || req.Protocol == nil)
}

func conflict(a, b *string) bool { return a != nil && b != nil && *a != *b }

// assign stores the leader's assignment, which makes the group stable.
func (s *Step) assign(assignments []kmsg.SyncGroupRequestGroupAssignment) {
	g := s.group
	given := make(map[*member][]byte, len(g.members))
	for _, a := range assignments {
		given[g.byID[a.MemberID]] = a.MemberAssignment
	}
	growth := 0
	for _, m := range g.members {
		growth += len(given[m]) - len(m.assignment)
	}
	if s.Exceeded = s.machine.roomToGrow(g.bytes, growth); s.Exceeded != nil {
		s.failAssignment(kerr.UnknownServerError) // Kafka's answer to a record that is too large
		return
	}

	s.Record = g.record(s.now, g.members)
	for i, m := range g.members {
		s.Record.Value.Members[i].Assignment = bytes.Clone(given[m])
	}
	s.settle = func(stored bool) {
		if !stored {
			s.failAssignment(kerr.CoordinatorNotAvailable)
			return
		}
		for _, m := range g.members {
			s.answerSync(m, g.syncResponse(m))
		}
	}
}

func (s *Step) failAssignment(err *kerr.Error) {
	s.abandonSync(err)
	s.note(rebalance.NotStored, s.group.leader, "")
	s.rebalance()
}

func (s *Step) abandonSync(err *kerr.Error) {
	for _, m := range s.group.members {
		m.assignment = nil
		s.answerSync(m, SyncError(err))
	}
}

func (s *Step) syncDeadlinePassed() {
	g := s.group
	g.syncDeadline = time.Time{}
	late := slices.DeleteFunc(slices.Clone(g.members), func(m *member) bool { return !m.owesSync })
	for _, m := range late {
		s.note(rebalance.MissedSync, m, "")
		s.evict(m)
	}
	if len(late) > 0 {
		s.rebalance()
	}
}

// answerSync releases a member's parked SyncGroup, if it has one.
func (s *Step) answerSync(m *member, resp *kmsg.SyncGroupResponse) {
	if m.parkedSync != 0 {
		s.reply(m.parkedSync, resp)
		m.parkedSync = 0
		m.keepAlive(s.now)
	}
}

func (g *group) syncResponse(to *member) *kmsg.SyncGroupResponse {
	return &kmsg.SyncGroupResponse{
		ProtocolType: new(g.protocolType), Protocol: g.protocol, MemberAssignment: to.assignment,
	}
}

// SyncError returns the response to a SyncGroup request that failed.
func SyncError(err error) *kmsg.SyncGroupResponse {
	return &kmsg.SyncGroupResponse{ErrorCode: wire.ErrorCode(err)}
}
