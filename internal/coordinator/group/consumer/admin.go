package consumer

import (
	"bytes"
	"slices"

	"skerry/internal/coordinator/caller"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/coordinator/group/classic"
	"skerry/internal/coordinator/offsets"
	"skerry/protocol"
)

// The values of a described member's type.
const (
	classicMemberType = 0
	modernMemberType  = 1
)

// firstCommitVersion is the first OffsetCommit whose errors a modern member understands.
const firstCommitVersion = 9

// List returns every group, in no order.
func (m *Machine) List() []kmsg.ListGroupsResponseGroup {
	listed := make([]kmsg.ListGroupsResponseGroup, 0, len(m.groups))
	for id, g := range m.groups {
		listed = append(listed, kmsg.ListGroupsResponseGroup{
			Group: id, ProtocolType: protocolType, GroupState: g.name(), GroupType: "consumer",
		})
	}
	return listed
}

// Describe returns a group's state and members, and takes about its size out of budget.
func (m *Machine) Describe(groupID string, budget *int) (kmsg.ConsumerGroupDescribeResponseGroup, error) {
	described := kmsg.NewConsumerGroupDescribeResponseGroup()
	described.Group = groupID
	g, err := m.find(groupID)
	if err != nil {
		return described, err
	}
	if *budget -= g.bytes; *budget < 0 {
		return described, protocol.Errorf(kerr.InvalidRequest,
			"The answer is too large. Describe fewer groups at once.")
	}
	described.State, described.AssignorName = g.name(), g.assignor(m.config.Assignors)
	described.Epoch, described.AssignmentEpoch = g.generation.epoch, g.targetEpoch.epoch
	for _, member := range g.members {
		d := kmsg.ConsumerGroupDescribeResponseGroupMember{
			MemberID: member.id, InstanceID: member.instanceID, RackID: member.rack, MemberEpoch: member.epoch,
			ClientID: member.clientID, ClientHost: member.clientHost, MemberType: modernMemberType,
			SubscribedTopics: member.topics, SubscribedTopicRegex: &member.pattern,
			Assignment: m.describe(member.assigned, member.revoking), TargetAssignment: m.describe(member.target),
		}
		if member.isClassic() {
			d.MemberType = classicMemberType
		}
		described.Members = append(described.Members, d)
	}
	return described, nil
}

// describe lists each topic's partitions in the order of the sets, as Kafka does.
func (m *Machine) describe(sets ...partitions) (described kmsg.Assignment) {
	s := slices.Concat(sets...)
	slices.SortStableFunc(s, func(a, b partition) int { return bytes.Compare(a.topic[:], b.topic[:]) })
	for name, inTopic := range s.byName(m.config.Topics) {
		described.TopicPartitions = append(described.TopicPartitions,
			kmsg.AssignmentTopicPartition{TopicID: inTopic[0].topic, Topic: name, Partitions: inTopic.indexes()})
	}
	return described
}

// The methods below need a group that exists.

// Settled returns a group's epoch, and whether every member that is present has reached its target.
func (m *Machine) Settled(groupID string) (epoch int32, settled bool) {
	g := m.groups[groupID]
	for _, member := range g.members {
		if member.epoch != pauseEpoch && (!g.isReconciled(member) || member.epoch < g.generation.epoch) {
			return g.generation.epoch, false
		}
	}
	return g.generation.epoch, true
}

// Delete returns the records that delete an empty group.
func (m *Machine) Delete(groupID string) ([]Record, error) {
	if m.HasMembers(groupID) {
		return nil, kerr.NonEmptyGroup
	}
	return difference(groupID, &m.groups[groupID].state, nil), nil
}

// Records returns the records that would recreate a group.
func (m *Machine) Records(groupID string) []Record {
	return difference(groupID, nil, &m.groups[groupID].state)
}

// Usage returns what a group's membership means for its offsets.
func (m *Machine) Usage(groupID string) classic.Usage {
	subscriberCounts := m.groups[groupID].subscriberCounts()
	return classic.Usage{
		InUse: func(topic string) bool { return subscriberCounts[topic] > 0 }, Abandoned: !m.HasMembers(groupID),
	}
}

// AdmitCommit decides whether the sender may commit these offsets. A member
// whose epoch is behind may, for partitions that it has held since that epoch.
func (m *Machine) AdmitCommit(from caller.Member, transactional bool, records []offsets.Record) error {
	g := m.groups[from.Group]
	anonymous := from.Generation == -1 && from.MemberID == "" && from.InstanceID == nil
	if from.Generation < 0 && len(g.members) == 0 || transactional && anonymous {
		return nil
	}
	sender := g.member(from.MemberID)
	switch {
	case sender == nil:
		return kerr.UnknownMemberID
	case sender.isModern() && !transactional && from.Version < firstCommitVersion:
		return kerr.UnsupportedVersion
	case from.Generation == sender.epoch:
		return nil
	case from.Generation > sender.epoch:
		return sender.wrongEpoch()
	}
	held := sender.held()
	for _, r := range records {
		if p, holds := held.find(partition{topic: r.TopicID, index: r.Partition}); !holds || from.Generation < p.since {
			return sender.wrongEpoch()
		}
	}
	return nil
}

// AdmitFetch decides whether a request may read the group's offsets. A tool names no member.
func (m *Machine) AdmitFetch(groupID string, memberID *string, epoch int32) error {
	switch sender := m.groups[groupID].member(textOf(memberID)); {
	case memberID == nil && epoch < 0:
		return nil
	case memberID == nil:
		return kerr.UnknownServerError // Kafka's answer to an epoch without a member
	case sender == nil:
		return kerr.UnknownMemberID
	case sender.epoch != epoch:
		return sender.wrongEpoch()
	}
	return nil
}

func (m *member) wrongEpoch() error {
	if m.isClassic() {
		return kerr.IllegalGeneration
	}
	return kerr.StaleMemberEpoch
}
