package consumer

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"skerry/internal/coordinator/caller"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/base/rebalance"
	"skerry/internal/coordinator/group/classic"
	"skerry/protocol"
)

// unchanged is the rebalance timeout of a request that does not state one.
const unchanged = -1

// Heartbeat handles a ConsumerGroupHeartbeat request, by which a member joins,
// stays, changes its subscription, acknowledges its assignment or leaves.
func (m *Machine) Heartbeat(
	now time.Time, client caller.Client, req *kmsg.ConsumerGroupHeartbeatRequest, found Matches,
) (*Step, *kmsg.ConsumerGroupHeartbeatResponse, error) {
	if err := m.checkHeartbeat(req); err != nil {
		return nil, nil, err
	}
	d := m.begin(now, req.Group)
	resp := &kmsg.ConsumerGroupHeartbeatResponse{MemberID: &req.MemberID, MemberEpoch: req.MemberEpoch}
	var err error
	if req.MemberEpoch < joinEpoch {
		err = d.leave(req)
	} else if err = d.open(req); err == nil {
		resp, err = d.heartbeat(client, req, found)
	}
	if err != nil {
		return nil, nil, err
	}
	step, err := d.toStep()
	return step, resp, err
}

// checkHeartbeat refuses a request that no group could take, in Kafka's words and order.
func (m *Machine) checkHeartbeat(req *kmsg.ConsumerGroupHeartbeatRequest) error {
	blank := func(s *string) bool {
		return s != nil && strings.TrimFunc(*s, func(r rune) bool { return r <= ' ' }) == ""
	}
	joining := req.MemberEpoch == joinEpoch
	var problem string
	switch {
	case blank(&req.MemberID) && (req.Version >= 1 || req.MemberEpoch > joinEpoch || req.MemberEpoch == leaveEpoch):
		problem = "MemberId can't be empty."
	case blank(&req.Group):
		problem = "GroupId can't be empty."
	case blank(req.InstanceID):
		problem = "InstanceId can't be empty."
	case blank(req.RackID):
		problem = "RackId can't be empty."
	case joining && req.RebalanceTimeoutMillis == unchanged:
		problem = "RebalanceTimeoutMs must be provided in first request."
	case joining && (req.Topics == nil || len(req.Topics) > 0):
		problem = "TopicPartitions must be empty when (re-)joining."
	case joining && req.SubscribedTopicNames == nil && req.SubscribedTopicRegex == nil:
		problem = "Either SubscribedTopicNames or SubscribedTopicRegex must be non-null when (re-)joining."
	case req.MemberEpoch == pauseEpoch && req.InstanceID == nil:
		problem = "InstanceId can't be null."
	case req.MemberEpoch < pauseEpoch:
		problem = "MemberEpoch is invalid."
	case max(len(req.Group), len(req.MemberID), len(textOf(req.InstanceID)),
		len(textOf(req.RackID))) > classic.MaxNameBytes:
		return protocol.Errorf(kerr.InvalidRequest, "An id may be at most %d bytes long.", classic.MaxNameBytes)
	case slices.ContainsFunc(req.SubscribedTopicNames, func(name string) bool {
		return len(name) > classic.MaxNameBytes
	}):
		return protocol.Errorf(kerr.InvalidRequest, "A topic's name may be at most %d bytes long.",
			classic.MaxNameBytes)
	case entriesIn(req) > classic.MaxListEntries:
		return protocol.Errorf(kerr.InvalidRequest, "A heartbeat may name at most %d topics and partitions.",
			classic.MaxListEntries)
	case req.ServerAssignor != nil && !slices.Contains(m.config.Assignors, *req.ServerAssignor):
		return protocol.Errorf(kerr.UnsupportedAssignor, "ServerAssignor %s is not supported. Supported assignors: %s.",
			*req.ServerAssignor, strings.Join(m.config.Assignors, ", "))
	default:
		return nil
	}
	return protocol.Errorf(kerr.InvalidRequest, "%s", problem)
}

func entriesIn(req *kmsg.ConsumerGroupHeartbeatRequest) int {
	entries := len(req.SubscribedTopicNames)
	for _, t := range req.Topics {
		entries += 1 + len(t.Partitions)
	}
	return entries
}

// open checks that the group exists or, for a member that joins, can be made to.
func (d *draft) open(req *kmsg.ConsumerGroupHeartbeatRequest) error {
	switch isClassic := d.config.Classic.Has(d.id); {
	case d.before != nil:
		return nil
	case req.MemberEpoch == joinEpoch && isClassic:
		return d.upgrade()
	case req.MemberEpoch == joinEpoch:
		return nil
	case isClassic:
		_, err := d.machine.find(d.id)
		return err
	default:
		return protocol.Errorf(kerr.GroupIDNotFound, "Consumer group %s not found.", d.id)
	}
}

func (d *draft) heartbeat(
	client caller.Client, req *kmsg.ConsumerGroupHeartbeatRequest, found Matches,
) (*kmsg.ConsumerGroupHeartbeatResponse, error) {
	if err := d.checkCapacity(req.MemberID, req.InstanceID); err != nil {
		return nil, err
	}
	owned := claim{stated: req.Topics != nil}
	for _, t := range req.Topics {
		owned.partitions = appendTopic(owned.partitions, t.TopicID, t.Partitions)
	}
	owned.partitions = setOf(owned.partitions)
	before, arrives, err := d.sender(req, owned)
	if err != nil {
		return nil, err
	}
	m := before
	m.update(client, req)
	if m.pattern != before.pattern && d.matches[m.pattern] == nil {
		if _, err := compile(m.pattern); err != nil {
			return nil, err
		}
	}
	resubscribed := d.putProfile(&before, m, found, arrives, client, "")
	d.computeTargets()
	after := d.reconcile(m.id, owned, resubscribed)
	d.setDeadline(m.id, sessionDeadline, d.config.Timing(d.id).SessionTimeout)
	if before.isClassic() {
		d.cancelDeadline(m.id, joinDeadline)
		d.cancelDeadline(m.id, syncDeadline)
	}

	resp := &kmsg.ConsumerGroupHeartbeatResponse{
		MemberID: &after.id, MemberEpoch: after.epoch,
		HeartbeatIntervalMillis: int32(d.config.Timing(d.id).HeartbeatInterval.Milliseconds()),
	}
	// A member states everything when it is unsure what arrived, and then it is told everything.
	full := req.RebalanceTimeoutMillis != unchanged && owned.stated &&
		(req.SubscribedTopicNames != nil || req.SubscribedTopicRegex != nil)
	if full || !slices.Equal(before.assigned, after.assigned) {
		resp.Assignment = new(kmsg.ConsumerGroupHeartbeatResponseAssignment)
		for id, inTopic := range after.assigned.byTopic() {
			resp.Assignment.Topics = append(resp.Assignment.Topics,
				kmsg.ConsumerGroupHeartbeatResponseAssignmentTopic{TopicID: id, Partitions: inTopic.indexes()})
		}
	}
	return resp, nil
}

// sender returns the member that a heartbeat is from, and how it arrives if it joins.
func (d *draft) sender(req *kmsg.ConsumerGroupHeartbeatRequest, owned claim) (member, rebalance.Cause, error) {
	if req.MemberEpoch == joinEpoch {
		id := req.MemberID
		if id == "" {
			id = d.config.NewID()
		}
		if holder := d.static(req.InstanceID); holder != nil && holder.isModern() && holder.epoch != pauseEpoch {
			return member{}, "", protocol.Errorf(kerr.UnreleasedInstanceID,
				"Static member %s with instance id %s cannot join the group because the instance id is owned by "+
					"%s member.", id, *req.InstanceID, holder.id)
		}
		m, arrives := d.joiningMember(id, req.InstanceID)
		return m, arrives, nil
	}
	m, err := d.identify(req.MemberID, req.InstanceID)
	if err != nil {
		return member{}, "", err
	}
	// A member that lost the response which raised its epoch may carry on.
	lostResponse := req.MemberEpoch < m.epoch && req.MemberEpoch == m.previousEpoch && owned.stated &&
		len(owned.minus(m.assigned)) == 0
	if req.MemberEpoch == m.epoch || lostResponse {
		return *m, "", nil
	}
	relation := "smaller"
	if req.MemberEpoch > m.epoch {
		relation = "greater"
	}
	return member{}, "", protocol.Errorf(kerr.FencedMemberEpoch,
		"The consumer group member has a %s member epoch (%d) than the one known "+
			"by the group coordinator (%d). The member must abandon all its partitions and rejoin.", relation,
		req.MemberEpoch, m.epoch)
}

// update applies a heartbeat, where null means unchanged.
func (p *profile) update(client caller.Client, req *kmsg.ConsumerGroupHeartbeatRequest) {
	p.clientID, p.clientHost, p.classic = client.ID, client.Host, nil
	p.instanceID, p.rack, p.assignor =
		cmp.Or(req.InstanceID, p.instanceID), cmp.Or(req.RackID, p.rack), cmp.Or(req.ServerAssignor, p.assignor)
	if req.RebalanceTimeoutMillis != unchanged {
		p.rebalanceTimeoutMillis = req.RebalanceTimeoutMillis
	}
	if req.SubscribedTopicNames != nil {
		p.topics = sortedSet(req.SubscribedTopicNames)
	}
	if req.SubscribedTopicRegex != nil {
		p.pattern = *req.SubscribedTopicRegex
	}
}

func (d *draft) leave(req *kmsg.ConsumerGroupHeartbeatRequest) error {
	if _, err := d.machine.find(d.id); err != nil {
		return err
	}
	m, err := d.identify(req.MemberID, req.InstanceID)
	switch {
	case err != nil:
		return err
	case req.MemberEpoch == leaveEpoch:
		d.note(rebalance.Left, m, "")
		d.evict(m)
	default:
		d.note(rebalance.Paused, m, "")
		paused := *m
		paused.epoch, paused.assigned, paused.revoking = pauseEpoch, m.assigned.givenAt(0), nil
		d.put(paused)
		d.cancelDeadline(m.id, revokeDeadline)
	}
	return nil
}
