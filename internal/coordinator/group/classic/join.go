package classic

import (
	"fmt"
	"math"
	"slices"
	"time"

	"skerry/internal/coordinator/caller"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/base/rebalance"
	wire "skerry/protocol"
)

const (
	// MaxNameBytes is the longest string that a record, or an old response, can hold.
	MaxNameBytes = math.MaxInt16
	// maxProtocols bounds the work of an election. Clients offer two or three.
	maxProtocols = 64
	// newMemberTimeout drops a member whose first join is still parked. It
	// cannot heartbeat yet, so nothing else would show that it has gone.
	newMemberTimeout = 5 * time.Minute

	firstVersionWithPendingIDs   = 4
	firstVersionWithNullProtocol = 7
)

// A joining is one JoinGroup request while a step handles it.
type joining struct {
	*Step
	ticket    Ticket
	req       *kmsg.JoinGroupRequest
	applicant *member // the member as the request describes it
}

// Join handles a JoinGroup request. Its reply is a *kmsg.JoinGroupResponse,
// to be passed through [FitJoinResponse].
func (m *Machine) Join(now time.Time, ticket Ticket, client caller.Client, req *kmsg.JoinGroupRequest) *Step {
	j := joining{Step: m.begin(now, req.Group), ticket: ticket, req: req, applicant: m.applicant(client, req)}
	j.applicant.since = now
	switch err := m.check(req, j.applicant); {
	case err != nil:
		j.refuse(err)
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

// CheckJoin refuses a request that no group could take.
func (m *Machine) CheckJoin(client caller.Client, req *kmsg.JoinGroupRequest) error {
	return m.check(req, m.applicant(client, req))
}

func (m *Machine) check(req *kmsg.JoinGroupRequest, applicant *member) error {
	switch session := applicant.sessionTimeout; {
	case req.Group == "" || len(req.Group) > MaxNameBytes:
		return kerr.InvalidGroupID
	case session < m.config.MinSession || session > m.config.MaxSession:
		return kerr.InvalidSessionTimeout
	case !storable(req.ProtocolType, applicant):
		return kerr.InvalidRequest
	}
	return nil
}

// NeedsID reports whether the client must first be handed an id, and come back with it.
func NeedsID(req *kmsg.JoinGroupRequest) bool {
	return req.MemberID == "" && req.InstanceID == nil && req.Version >= firstVersionWithPendingIDs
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

func (m *Machine) applicant(client caller.Client, req *kmsg.JoinGroupRequest) *member {
	a := MemberOf(client, req).member()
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
	return max(len(protocolType), len(m.id), len(m.client.ID), len(textOf(m.instanceID))) <= MaxNameBytes &&
		len(m.protocols) <= maxProtocols &&
		!slices.ContainsFunc(m.protocols, func(p protocol) bool { return len(p.name) > MaxNameBytes })
}

func (j joining) refuse(err error) { j.reply(j.ticket, JoinError(j.req.MemberID, err)) }

// JoinError returns the response to a JoinGroup request that failed.
func JoinError(memberID string, err error) *kmsg.JoinGroupResponse {
	resp := kmsg.NewPtrJoinGroupResponse()
	resp.ErrorCode, resp.MemberID = wire.ErrorCode(err), memberID
	return resp
}

func (j joining) enter() {
	g, req := j.group, j.req
	if j.Exceeded = j.roomForMember(); j.Exceeded != nil {
		j.refuseAtLimit()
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
		j.replaceStatic(predecessor)
	case NeedsID(req):
		j.handOutID()
	default:
		j.admit()
	}
}

func (j joining) roomForMember() error {
	g, limit := j.group, j.machine.config.MaxMembers
	known := g.byID[j.req.MemberID]
	full := known == nil && len(g.members) >= limit
	if g.state == preparing { // The group keeps the members that rejoin first.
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

// refuseAtLimit refuses a member for lack of room. The member is told to join again without its id, so the group
// forgets it.
func (j joining) refuseAtLimit() {
	j.reply(j.ticket, JoinError("", kerr.GroupMaxSizeReached))
	if m := j.group.byID[j.req.MemberID]; m != nil {
		j.note(rebalance.OverLimit, m, "")
		j.evict(m)
		j.rebalance()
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
	if g.initialDelay != nil {
		g.initialDelay.arrivals = true
	}
	j.because(rebalance.Joined)
	j.rebalance()
}

func (j joining) rejoin() {
	g := j.group
	m, err := g.identify(j.req.MemberID, j.req.InstanceID)
	switch {
	case err != nil:
		j.refuse(err)
	case !slices.EqualFunc(m.protocols, j.applicant.protocols, protocol.equal):
		j.explainRejoin(m)
		j.park(m)
	case g.state == preparing, g.state == stable && m == g.leader:
		// A leader rejoins when it has seen something, such as a new partition, that needs assigning.
		j.explainRejoin(m)
		j.park(m)
	default: // The member must have lost the first response.
		j.reply(j.ticket, g.joinResponse(m))
	}
}

// park updates a member from the request, and has it wait for the next generation.
func (j joining) park(m *member) {
	j.answerJoin(m, JoinError(m.id, kerr.RebalanceInProgress)) // an earlier attempt, on another connection
	m.adopt(j.applicant)
	m.parkedJoin = j.ticket
	j.rebalance()
}

func (m *member) adopt(applicant *member) {
	m.protocols, m.client.Connection = applicant.protocols, applicant.client.Connection
	m.sessionTimeout, m.rebalanceTimeout = applicant.sessionTimeout, applicant.rebalanceTimeout
}

func (j joining) because(cause rebalance.Cause) { j.note(cause, j.applicant, textOf(j.req.Reason)) }

// explainRejoin records the cause of a rejoin, unless the member only follows a rebalance. A consumer's metadata also
// holds the partitions that it owns, so only the topics are compared.
func (j joining) explainRejoin(m *member) {
	before, _ := subscribedTopics(m.protocols[0].metadata)
	after, _ := subscribedTopics(j.applicant.protocols[0].metadata)
	switch {
	case j.group.protocolType == consumerProtocolType && !slices.Equal(before, after):
		j.because(rebalance.SubscriptionChanged)
	case j.group.state != preparing:
		j.because(rebalance.Rejoined)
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
			resp.Members[i] = kmsg.JoinGroupResponseMember{
				MemberID: m.id, InstanceID: m.instanceID, ProtocolMetadata: metadata,
			}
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
