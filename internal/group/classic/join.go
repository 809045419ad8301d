package classic

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// MaxNameBytes is the longest string that a record, or an old response, can hold.
	MaxNameBytes = math.MaxInt16
	// maxProtocols bounds the work of an election. Clients offer two or three.
	maxProtocols = 64
	// newMemberTimeout drops a member whose first join is still parked. It
	// cannot heartbeat yet, so nothing else would show that it has gone.
	newMemberTimeout = 5 * time.Minute

	firstVersionWithPendingIDs     = 4
	firstVersionWithNullProtocol   = 7
	firstVersionWithSkipAssignment = 9
)

// A joining is one JoinGroup request on its way through a step.
type joining struct {
	*Step
	ticket    Ticket
	req       *kmsg.JoinGroupRequest
	applicant *member // the member as the request describes it
}

// Join handles a JoinGroup request. Its reply is a *kmsg.JoinGroupResponse,
// to be passed through [FitJoinResponse].
func (m *Machine) Join(now time.Time, ticket Ticket, client Client, req *kmsg.JoinGroupRequest) *Step {
	j := joining{Step: m.begin(now, req.Group), ticket: ticket, req: req, applicant: m.applicant(client, req)}
	switch session := j.applicant.sessionTimeout; {
	case req.Group == "" || len(req.Group) > MaxNameBytes:
		j.refuse(kerr.InvalidGroupID)
	case session < m.config.MinSession || session > m.config.MaxSession:
		j.refuse(kerr.InvalidSessionTimeout)
	case !storable(req.ProtocolType, j.applicant):
		j.refuse(kerr.InvalidRequest)
	case j.group != nil:
		j.enter()
	case req.MemberID != "":
		j.refuse(kerr.UnknownMemberID)
	default:
		if j.Exceeded = m.RoomFor(req.Group); j.Exceeded != nil {
			j.refuse(kerr.GroupMaxSizeReached)
			break
		}
		j.group = m.create(req.Group)
		j.enter()
	}
	return j.Step
}

// FitJoinResponse adapts a response to the version of the request that it answers.
func FitJoinResponse(resp *kmsg.JoinGroupResponse, version int16) {
	switch {
	case version < firstVersionWithNullProtocol && resp.Protocol == nil:
		resp.Protocol = new("")
	case version >= firstVersionWithNullProtocol && resp.Protocol != nil && *resp.Protocol == "":
		resp.Protocol = nil
	}
}

func (m *Machine) applicant(client Client, req *kmsg.JoinGroupRequest) *member {
	a := &member{
		id:               req.MemberID,
		instanceID:       req.InstanceID,
		client:           client,
		sessionTimeout:   millis(req.SessionTimeoutMillis),
		rebalanceTimeout: millis(req.RebalanceTimeoutMillis),
		protocols:        make([]protocol, len(req.Protocols)),
	}
	if req.Version == 0 {
		a.rebalanceTimeout = a.sessionTimeout
	}
	for i, p := range req.Protocols {
		a.protocols[i] = protocol{name: p.Name, metadata: bytes.Clone(p.Metadata)}
	}
	if a.id == "" {
		prefix := client.ID
		if req.InstanceID != nil {
			prefix = *req.InstanceID
		}
		a.id = prefix + "-" + m.config.NewUUID()
	}
	return a
}

func storable(protocolType string, m *member) bool {
	return max(len(protocolType), len(m.id), len(m.client.ID)) <= MaxNameBytes &&
		len(m.protocols) <= maxProtocols &&
		!slices.ContainsFunc(m.protocols, func(p protocol) bool { return len(p.name) > MaxNameBytes })
}

func (j joining) refuse(err *kerr.Error) { j.reply(j.ticket, JoinError(j.req.MemberID, err)) }

// JoinError returns the response to a JoinGroup request that failed.
func JoinError(memberID string, err *kerr.Error) *kmsg.JoinGroupResponse {
	resp := kmsg.NewPtrJoinGroupResponse()
	resp.ErrorCode, resp.MemberID = err.Code, memberID
	return resp
}

func (j joining) enter() {
	g, req := j.group, j.req
	if j.Exceeded = j.roomForMember(); j.Exceeded != nil {
		j.turnAway()
		return
	}
	_, isPending := g.pending[req.MemberID]
	switch predecessor := g.static(req.InstanceID); {
	case !g.accepts(req.ProtocolType, j.applicant.protocols):
		j.refuse(kerr.InconsistentGroupProtocol)
	case isPending && req.InstanceID != nil:
		j.reply(j.ticket, JoinError("", kerr.UnknownServerError)) // only dynamic members are ever pending
	case isPending:
		j.admit()
	case req.MemberID != "":
		j.rejoin()
	case predecessor != nil:
		j.succeed(predecessor)
	case req.InstanceID == nil && req.Version >= firstVersionWithPendingIDs:
		j.handOutID()
	default:
		j.admit()
	}
}

func (j joining) roomForMember() error {
	g, limit := j.group, j.machine.config.MaxMembers
	known := g.byID[j.req.MemberID]
	full := known == nil && len(g.members) >= limit
	if g.state == preparing { // places go to those who come first
		full = (known == nil || known.parkedJoin == 0) && g.joinedCount() >= limit
	}
	if full {
		return fmt.Errorf("the group has reached its limit of %d members", limit)
	}

	if known == nil {
		known = g.static(j.req.InstanceID)
	}
	growth := j.applicant.size() + len(j.req.ProtocolType)
	if known != nil {
		growth = protocolsSize(j.applicant.protocols) - protocolsSize(known.protocols)
	}
	return j.machine.roomToGrow(g.bytes, growth)
}

// turnAway refuses a member for lack of room. It is told to start afresh, so
// the group forgets it.
func (j joining) turnAway() {
	j.reply(j.ticket, JoinError("", kerr.GroupMaxSizeReached))
	if m := j.group.byID[j.req.MemberID]; m != nil {
		j.evict(m)
		j.rebalance(Rebalance{Member: m.id, Cause: causeOverLimit})
	} else if j.group.takePending(j.req.MemberID) {
		j.completeJoinIfReady()
	}
}

// handOutID has the client come back with an id, so that one whose first
// request times out does not leave a phantom member behind.
func (j joining) handOutID() {
	g, limit := j.group, j.machine.config.MaxPending
	if len(g.pending) >= limit {
		j.Exceeded = fmt.Errorf("the group has reached its limit of %d members that are about to join", limit)
		j.refuse(kerr.GroupMaxSizeReached)
		return
	}
	if g.pending == nil {
		g.pending = map[string]time.Time{}
	}
	g.pending[j.applicant.id] = j.now.Add(j.applicant.sessionTimeout)
	j.reply(j.ticket, JoinError(j.applicant.id, kerr.MemberIDRequired))
}

func (j joining) admit() {
	g, m := j.group, j.applicant
	m.isNew, m.parkedJoin, m.deadline = true, j.ticket, j.now.Add(newMemberTimeout)
	g.takePending(m.id)
	g.add(m)
	g.protocolType = j.req.ProtocolType
	if g.gathering != nil {
		g.gathering.arrivals = true
	}
	j.rebalance(j.because(causeJoined))
}

func (j joining) rejoin() {
	g := j.group
	m, err := g.identify(j.req.MemberID, j.req.InstanceID)
	switch {
	case err != nil:
		j.refuse(err)
	case !slices.EqualFunc(m.protocols, j.applicant.protocols, protocol.equal):
		j.park(m, causeMetadataChanged)
	case g.state == preparing, g.state == stable && m == g.leader:
		// A leader rejoins when it has seen something, such as a new partition, that needs assigning.
		j.park(m, causeRejoined)
	default: // it must have lost the first response
		j.reply(j.ticket, g.joinResponse(m))
	}
}

// park updates a member from the request, and has it wait for the next generation.
func (j joining) park(m *member, cause string) {
	j.answerJoin(m, JoinError(m.id, kerr.RebalanceInProgress)) // an earlier attempt, on another connection
	m.adopt(j.applicant)
	m.parkedJoin = j.ticket
	j.rebalance(j.because(cause))
}

func (m *member) adopt(applicant *member) {
	m.protocols = applicant.protocols
	m.sessionTimeout, m.rebalanceTimeout = applicant.sessionTimeout, applicant.rebalanceTimeout
}

func (j joining) because(cause string) Rebalance {
	return Rebalance{Member: j.applicant.id, Cause: cause, ClientReason: textOf(j.req.Reason)}
}

// succeed gives a static member's place to its restarted self, and fences the old id.
func (j joining) succeed(m *member) {
	g := j.group
	if g.state == stable {
		successor := *m
		successor.id = j.applicant.id
		successor.adopt(j.applicant)
		members := slices.Clone(g.members)
		members[slices.Index(members, m)] = &successor
		if electProtocol(members) == *g.protocol {
			j.succeedInPlace(m, members)
			return
		}
	}
	j.answerJoin(m, JoinError(m.id, kerr.FencedInstanceID))
	j.answerSync(m, SyncError(kerr.FencedInstanceID))
	g.rename(m, j.applicant.id)
	m.isNew = false
	m.keepAlive(j.now)
	j.park(m, causeRestarted)
}

// succeedInPlace stores the group with m's new id, and spares it a rebalance.
func (j joining) succeedInPlace(m *member, members []*member) {
	g := j.group
	formerLeader := g.leader.id
	j.Record = g.record(j.now, members)
	if m == g.leader {
		j.Record.Value.Leader = new(j.applicant.id)
	}
	j.settle = func(stored bool) {
		if !stored {
			j.refuse(kerr.CoordinatorNotAvailable)
			return
		}
		m.protocols = j.applicant.protocols // the record holds only the elected one
		m.keepAlive(j.now)
		resp := g.joinResponse(m)
		if j.req.Version >= firstVersionWithSkipAssignment {
			resp.SkipAssignment = m == g.leader
		} else { // an older client skips assigning only if it does not know that it leads
			resp.LeaderID, resp.Members = formerLeader, nil
		}
		j.reply(j.ticket, resp)
	}
}

func (g *group) joinResponse(to *member) *kmsg.JoinGroupResponse {
	resp := kmsg.NewPtrJoinGroupResponse()
	resp.Generation, resp.ProtocolType, resp.Protocol = g.generation, new(g.protocolType), g.protocol
	resp.LeaderID, resp.MemberID = g.leader.id, to.id
	if to == g.leader {
		resp.Members = make([]kmsg.JoinGroupResponseMember, len(g.members))
		for i, m := range g.members {
			metadata, _ := m.metadata(*g.protocol)
			resp.Members[i] = kmsg.JoinGroupResponseMember{MemberID: m.id, InstanceID: m.instanceID, ProtocolMetadata: metadata}
		}
	}
	return resp
}

// answerJoin releases a member's parked JoinGroup, if it has one.
func (s *Step) answerJoin(m *member, resp *kmsg.JoinGroupResponse) {
	if m.parkedJoin != 0 {
		s.reply(m.parkedJoin, resp)
		m.parkedJoin = 0
	}
}

func textOf(s *string) string {
	if s == nil {
		return ""
	}
	return *s
}
