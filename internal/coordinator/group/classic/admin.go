package classic

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// consumerProtocolType marks the groups whose metadata lists topics. That of
// any other group, such as Kafka Connect's, is opaque.
const consumerProtocolType = "consumer"

// MaxListEntries limits the topics and partitions that are read from one member's
// lists. Each takes a few bytes to name and many to hold. A broker has far fewer.
const MaxListEntries = 200_000

// List returns every group, in no order.
func (m *Machine) List() []kmsg.ListGroupsResponseGroup {
	listed := make([]kmsg.ListGroupsResponseGroup, 0, len(m.groups))
	for id, g := range m.groups {
		listed = append(listed, kmsg.ListGroupsResponseGroup{
			Group: id, ProtocolType: g.protocolType, GroupState: string(g.state), GroupType: "classic",
		})
	}
	return listed
}

// Describe returns a group's state and members, if it exists.
func (m *Machine) Describe(groupID string) (described kmsg.DescribeGroupsResponseGroup, found bool) {
	described = kmsg.NewDescribeGroupsResponseGroup()
	described.Group = groupID
	g := m.groups[groupID]
	if g == nil {
		described.State = "Dead"
		return described, false
	}
	described.State, described.ProtocolType = string(g.state), g.protocolType
	if g.state == stable {
		described.Protocol = *g.protocol
	}
	for _, member := range g.members {
		d := kmsg.DescribeGroupsResponseGroupMember{
			MemberID: member.id, InstanceID: member.instanceID,
			ClientID: member.client.ID, ClientHost: member.client.Host,
			MemberAssignment: member.assignment,
		}
		if g.state == stable {
			d.ProtocolMetadata, _ = member.metadata(*g.protocol)
		}
		described.Members = append(described.Members, d)
	}
	return described, true
}

// Delete returns the record that deletes an empty group.
func (m *Machine) Delete(groupID string) (Record, error) {
	switch g := m.groups[groupID]; {
	case g == nil:
		return Record{}, kerr.GroupIDNotFound
	case g.state != empty:
		return Record{}, kerr.NonEmptyGroup
	}
	return Record{Group: groupID}, nil
}

// AdmitOffsetDelete decides whether the group's offsets may be deleted, and
// returns a test for the topics whose offsets must stay even so.
func (m *Machine) AdmitOffsetDelete(groupID string) (inUse func(topic string) bool, err error) {
	switch g := m.groups[groupID]; {
	case groupID == "":
		return nil, kerr.InvalidGroupID
	case g == nil:
		return nil, kerr.GroupIDNotFound
	case g.state != empty && g.protocolType != consumerProtocolType:
		return nil, kerr.NonEmptyGroup
	default:
		return g.topicsInUse(), nil
	}
}

// Usage is what a group's membership means for the expiry of its offsets.
type Usage struct {
	InUse      func(topic string) bool // these offsets never expire
	EmptySince int64                   // Unix milliseconds; retention counts from no earlier
	Abandoned  bool                    // the group may go once its offsets have
}

// Usage returns the Usage of a group. For a group that does not exist, every topic counts as in use.
func (m *Machine) Usage(groupID string) Usage {
	switch g := m.groups[groupID]; {
	case g != nil && g.state == empty:
		return Usage{InUse: noTopic, EmptySince: g.emptySince, Abandoned: len(g.pending) == 0}
	case g != nil && g.state == stable && g.protocolType == consumerProtocolType:
		return Usage{InUse: g.topicsInUse()}
	default:
		return Usage{InUse: everyTopic}
	}
}

func noTopic(string) bool    { return false }
func everyTopic(string) bool { return true }

// topicsInUse returns a test for the subscribed topics. If it cannot read the subscriptions, every topic counts as in
// use.
func (g *group) topicsInUse() func(topic string) bool {
	switch {
	case g.state == empty:
		return noTopic
	case g.subscriptions == nil:
		return everyTopic
	}
	topics := map[string]bool{}
	for _, subscription := range g.subscriptions {
		names, readable := subscribedTopics(subscription)
		if !readable || len(topics) > MaxListEntries {
			return everyTopic
		}
		for _, name := range names {
			topics[name] = true
		}
	}
	return func(topic string) bool { return topics[topic] }
}

// subscribedTopics returns, sorted, the topics in a consumer's metadata. It
// reads only the fields of version 0, as later versions merely add to them.
func subscribedTopics(metadata []byte) (topics []string, readable bool) {
	r := kbin.Reader{Src: metadata}
	r.Int16()
	n := r.ArrayLen()
	if n > MaxListEntries {
		return nil, false
	}
	for ; n > 0 && r.Ok(); n-- {
		topics = append(topics, r.String())
	}
	r.NullableBytes()
	slices.Sort(topics)
	return topics, r.Ok()
}
