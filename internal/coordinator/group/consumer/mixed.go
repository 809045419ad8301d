package consumer

import (
	"slices"
	"time"

	"skerry/internal/coordinator/caller"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/base/rebalance"
	"skerry/internal/coordinator/group/classic"
)

// A classic member of a consumer group is never the leader, and never waits.
// JoinGroup moves it towards its target, SyncGroup tells it the result, and
// Heartbeat asks it to join again whenever it could move further.
// The methods in this file need a group that has members.

// Join handles a JoinGroup request that has passed the classic machine's checks.
// The step is nil if the response is a refusal.
func (m *Machine) Join(
	now time.Time, client caller.Client, req *kmsg.JoinGroupRequest,
) (*Step, *kmsg.JoinGroupResponse) {
	d := m.begin(now, req.Group)
	from := classic.MemberOf(client, req)
	if from.ID == "" {
		from.ID = m.config.NewID()
	}
	if m.config.Upgrade || m.config.Downgrade {
		if err := d.checkCapacity(from.ID, from.InstanceID); err != nil {
			return nil, classic.JoinError("", err)
		}
	}
	switch {
	case !m.config.Upgrade && !m.config.Downgrade, req.ProtocolType != protocolType, !d.accepts(from.Protocols):
		return nil, classic.JoinError("", kerr.InconsistentGroupProtocol)
	case classic.NeedsID(req):
		return nil, classic.JoinError(from.ID, kerr.MemberIDRequired)
	case req.MemberID != "" && req.InstanceID != nil:
		if _, err := d.identify(from.ID, from.InstanceID); err != nil {
			return nil, classic.JoinError("", err)
		}
	}
	subscription, readable := readSubscription(from.Protocols[0].Metadata)
	if !readable {
		return nil, classic.JoinError("", kerr.InconsistentGroupProtocol)
	}
	joined := d.join(from, subscription, req)
	step, err := d.toStep()
	if err != nil {
		return nil, classic.JoinError("", err)
	}
	resp := kmsg.NewPtrJoinGroupResponse()
	resp.MemberID, resp.Generation = joined.id, joined.epoch
	resp.ProtocolType, resp.Protocol = new(protocolType), &from.Protocols[0].Name
	return step, resp
}

// accepts reports whether every classic member supports one of these protocols, as a downgrade needs.
func (s *state) accepts(protocols []kmsg.JoinGroupRequestProtocol) bool {
	return slices.ContainsFunc(protocols, func(offered kmsg.JoinGroupRequestProtocol) bool {
		return !slices.ContainsFunc(s.members, func(m *member) bool {
			return m.isClassic() && !slices.ContainsFunc(m.classic.protocols,
				func(p kmsg.JoinGroupRequestProtocol) bool { return p.Name == offered.Name })
		})
	})
}

func (d *draft) join(
	from classic.Member, subscription kmsg.ConsumerMemberMetadata, req *kmsg.JoinGroupRequest,
) *member {
	holder := d.static(from.InstanceID)
	succeeds := from.InstanceID
	if req.MemberID != "" {
		succeeds = nil // it is the static member itself
	}
	before, arrives := d.joiningMember(from.ID, succeeds)
	m := before
	m.updateClassic(from, subscription)
	resubscribed := d.putProfile(&before, m, Matches{}, arrives, from.Client, textOf(req.Reason))

	owned := claim{stated: true}
	for _, t := range subscription.OwnedPartitions {
		owned.partitions = d.appendNamed(owned.partitions, t.Topic, t.Partitions)
	}
	owned.partitions = setOf(owned.partitions)
	if holder != nil && holder.isModern() && d.mayDowngrade() {
		joined := d.member(m.id)
		if d.targetEpoch.epoch == d.generation.epoch {
			joined = d.reconcile(m.id, owned, resubscribed)
		}
		d.downgrade(false)
		return joined
	}
	d.computeTargets()
	d.cancelDeadline(m.id, revokeDeadline)
	d.cancelDeadline(m.id, joinDeadline)
	d.setDeadline(m.id, sessionDeadline, millis(from.SessionTimeoutMillis))
	d.setDeadline(m.id, syncDeadline, millis(from.RebalanceTimeoutMillis))
	return d.reconcile(m.id, owned, resubscribed)
}

// Sync answers a SyncGroup request.
func (m *Machine) Sync(now time.Time, req *kmsg.SyncGroupRequest) *kmsg.SyncGroupResponse {
	g := m.groups[req.Group]
	sender, err := g.identifyClassic(caller.Member{
		Generation: req.Generation, MemberID: req.MemberID, InstanceID: req.InstanceID,
	})
	switch {
	case classic.LacksProtocol(req):
		return classic.SyncError(kerr.InconsistentGroupProtocol)
	case err != nil:
		return classic.SyncError(err)
	case req.ProtocolType != nil && *req.ProtocolType != protocolType, req.Protocol != nil &&
		*req.Protocol != sender.classic.protocols[0].Name:
		return classic.SyncError(kerr.InconsistentGroupProtocol)
	case g.targetEpoch.epoch > sender.epoch && sender.phase != revoking:
		m.awaitJoin(now, g, sender)
		return classic.SyncError(kerr.RebalanceInProgress)
	}
	m.alarms.Set(deadline{g, sender.id, syncDeadline}, time.Time{})
	m.keepAlive(now, g, sender)
	return &kmsg.SyncGroupResponse{
		ProtocolType: req.ProtocolType, Protocol: req.Protocol,
		MemberAssignment: sender.classicAssignment(sender.assigned, m.config.Topics),
	}
}

// ClassicHeartbeat extends a classic member's session, and returns the error to answer with.
func (m *Machine) ClassicHeartbeat(now time.Time, from caller.Member) error {
	g := m.groups[from.Group]
	sender, err := g.identifyClassic(from)
	if err != nil {
		return err
	}
	m.keepAlive(now, g, sender)
	released := sender.phase == waiting && len(g.heldByOthers(sender, sender.target.minus(sender.assigned))) == 0
	// Targets are computed on a modern member's heartbeat or, failing that, on a join.
	unassigned := g.generation.epoch > g.targetEpoch.epoch &&
		!slices.ContainsFunc(g.members, func(other *member) bool {
			return other.isModern() && other.epoch != pauseEpoch
		})
	if sender.epoch < g.targetEpoch.epoch || sender.phase == revoking || released || unassigned {
		m.awaitJoin(now, g, sender)
		return kerr.RebalanceInProgress
	}
	return nil
}

func (m *Machine) awaitJoin(now time.Time, g *group, member *member) {
	if key := (deadline{g, member.id, joinDeadline}); m.alarms.At(key).IsZero() {
		m.alarms.Set(key, now.Add(millis(member.rebalanceTimeoutMillis)))
	}
}

func (s *state) identifyClassic(from caller.Member) (*member, error) {
	switch m, err := s.identify(from.MemberID, from.InstanceID); {
	case err != nil:
		return nil, err
	case m.isModern():
		return nil, kerr.UnknownMemberID
	case m.epoch != from.Generation:
		return nil, kerr.IllegalGeneration
	default:
		return m, nil
	}
}

// Leave handles a LeaveGroup request, by which an administrator can also remove modern members.
func (m *Machine) Leave(now time.Time, req *kmsg.LeaveGroupRequest) (*Step, *kmsg.LeaveGroupResponse) {
	d := m.begin(now, req.Group)
	var leavers []*member
	resp := classic.AnswerLeave(req, func(leaver kmsg.LeaveGroupRequestMember) error {
		if holder := d.static(leaver.InstanceID); holder != nil && leaver.MemberID == "" {
			leaver.MemberID = holder.id // an administrator knows only the instance id
		}
		member, err := d.identify(leaver.MemberID, leaver.InstanceID)
		if err == nil && !slices.Contains(leavers, member) {
			leavers = append(leavers, member)
			d.note(rebalance.Left, member, textOf(leaver.Reason))
		}
		return err
	})
	if len(leavers) > 0 {
		d.evict(leavers...)
	}
	return d.step(), resp
}
