// Package membership keeps the members of share groups. It has no I/O,
// goroutines or clock, and is not safe for concurrent use.
//
// Members own nothing: with one broker there is no load to spread, so each is
// assigned every partition of its topics. Nothing here is stored. After a
// restart a member is told that it is unknown, and joins again at once.
package membership

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	"skerry/internal/coordinator/caller"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/base/alarm"
	"skerry/protocol"
)

const (
	joinEpoch, leaveEpoch = 0, -1

	// MaxIDBytes limits the ids of groups and members, which every stored change and every lock repeats.
	MaxIDBytes = 1024

	maxBytes                      = 8 << 20 // held by all members
	memberOverhead, topicOverhead = 256, 64
)

// Config is a group's settings.
type Config struct {
	SessionTimeout, HeartbeatInterval time.Duration
	MaxMembers                        int
}

// A Topic is all the partitions of one, as an assignment has them.
type Topic struct {
	Name       string
	ID         [16]byte
	Partitions int32
}

// Machine holds the members of every share group.
type Machine struct {
	find     func(name string) (Topic, bool)
	groups   map[string]*group
	sessions alarm.Queue[memberKey]
	bytes    int
}

type group struct {
	epoch   int32
	members map[string]*member
}

type member struct {
	client               caller.Client
	rack                 *string
	epoch, previousEpoch int32
	topics               []string
	assigned             []Topic
}

type memberKey struct{ group, member string }

// New returns a Machine with no members, which looks topics up with find.
func New(find func(name string) (Topic, bool)) *Machine {
	return &Machine{find: find, groups: map[string]*group{}}
}

// Check refuses a request that no group could take, in Kafka's words and order.
func Check(req *kmsg.ShareGroupHeartbeatRequest) error {
	blank := func(s *string) bool { return s != nil && strings.TrimSpace(*s) == "" }
	var problem string
	switch {
	case blank(&req.MemberID):
		problem = "MemberId can't be empty."
	case blank(&req.GroupID):
		problem = "GroupId can't be empty."
	case blank(req.RackID):
		problem = "RackId can't be empty."
	case req.MemberEpoch == joinEpoch && len(req.SubscribedTopicNames) == 0:
		problem = "SubscribedTopicNames must be set in first request."
	case req.MemberEpoch < leaveEpoch:
		problem = "MemberEpoch is invalid."
	case max(len(req.GroupID), len(req.MemberID)) > MaxIDBytes:
		return protocol.Errorf(kerr.InvalidRequest, "An id may be at most %d bytes long.", MaxIDBytes)
	default:
		return nil
	}
	return protocol.Errorf(kerr.InvalidRequest, "%s", problem)
}

// Heartbeat handles a checked request, by which a member joins, stays, changes its subscription or leaves.
func (m *Machine) Heartbeat(
	now time.Time, config Config, client caller.Client, req *kmsg.ShareGroupHeartbeatRequest,
) (*kmsg.ShareGroupHeartbeatResponse, error) {
	g := cmp.Or(m.groups[req.GroupID], &group{members: map[string]*member{}})
	before, err := g.sender(config, req)
	if err != nil {
		return nil, err
	}
	at := memberKey{req.GroupID, req.MemberID}
	resp := &kmsg.ShareGroupHeartbeatResponse{MemberID: &req.MemberID, MemberEpoch: leaveEpoch}
	if req.MemberEpoch == leaveEpoch {
		m.remove(at)
		return resp, nil
	}
	after := m.updated(*cmp.Or(before, new(member)), client, req)
	growth := after.size(req.MemberID) - before.size(req.MemberID)
	if growth > 0 && m.bytes+growth > maxBytes {
		return nil, protocol.Errorf(kerr.GroupMaxSizeReached,
			"The members of all share groups would take more than %d bytes.", maxBytes)
	}
	changed := before == nil || !slices.Equal(before.topics, after.topics) ||
		!slices.Equal(before.assigned, after.assigned)
	if changed {
		g.epoch++
	}
	if after.epoch != g.epoch {
		after.previousEpoch, after.epoch = after.epoch, g.epoch
	}
	m.groups[req.GroupID], g.members[req.MemberID] = g, after
	m.bytes += growth
	m.sessions.Set(at, now.Add(config.SessionTimeout))

	resp.MemberEpoch, resp.HeartbeatIntervalMillis = after.epoch, int32(config.HeartbeatInterval.Milliseconds())
	// A member that is behind has lost a response, which may have had an assignment.
	if changed || req.SubscribedTopicNames != nil || req.MemberEpoch != before.epoch {
		resp.Assignment = new(kmsg.ShareGroupHeartbeatResponseAssignment)
		for _, t := range after.assigned {
			resp.Assignment.TopicPartitions = append(resp.Assignment.TopicPartitions,
				kmsg.ShareGroupHeartbeatResponseAssignmentTopicPartition{TopicID: t.ID, Partitions: t.indexes()})
		}
	}
	return resp, nil
}

// sender returns the member that a heartbeat is from, or nil for a new one.
func (g *group) sender(config Config, req *kmsg.ShareGroupHeartbeatRequest) (*member, error) {
	switch known := g.members[req.MemberID]; {
	case known == nil && req.MemberEpoch != joinEpoch:
		return nil, protocol.Errorf(kerr.UnknownMemberID, "Member %s is not a member of group %s.",
			req.MemberID, req.GroupID)
	case known == nil && len(g.members) >= config.MaxMembers:
		return nil, protocol.Errorf(kerr.GroupMaxSizeReached,
			"The share group has reached its maximum capacity of %d members.", config.MaxMembers)
	case req.MemberEpoch > joinEpoch && req.MemberEpoch != known.epoch && req.MemberEpoch != known.previousEpoch:
		return nil, protocol.Errorf(kerr.FencedMemberEpoch,
			"The share group member has epoch %d, and the group coordinator knows it by %d. The member must rejoin.",
			req.MemberEpoch, known.epoch)
	default:
		return known, nil
	}
}

// updated applies a heartbeat, where null means unchanged.
func (m *Machine) updated(after member, client caller.Client, req *kmsg.ShareGroupHeartbeatRequest) *member {
	after.client, after.rack, after.assigned = client, cmp.Or(req.RackID, after.rack), nil
	if req.SubscribedTopicNames != nil {
		after.topics = slices.Clone(slices.Compact(slices.Sorted(slices.Values(req.SubscribedTopicNames))))
	}
	for _, name := range after.topics {
		if topic, found := m.find(name); found {
			after.assigned = append(after.assigned, topic)
		}
	}
	return &after
}

func (m *member) size(id string) int {
	if m == nil {
		return 0
	}
	size := memberOverhead + len(id) + len(m.client.ID) + len(*cmp.Or(m.rack, new("")))
	for _, name := range m.topics {
		size += topicOverhead + len(name)
	}
	return size
}

func (t Topic) indexes() []int32 {
	indexes := make([]int32, t.Partitions)
	for i := range indexes {
		indexes[i] = int32(i)
	}
	return indexes
}

func (m *Machine) remove(at memberKey) {
	g := m.groups[at.group]
	m.bytes -= g.members[at.member].size(at.member)
	m.sessions.Set(at, time.Time{})
	delete(g.members, at.member)
	g.epoch++
}

// Expire removes the members that have been silent for too long. Call it before all else.
func (m *Machine) Expire(now time.Time) {
	for at, due := m.sessions.Due(now); due; at, due = m.sessions.Due(now) {
		m.remove(at)
	}
}

// Forget drops a group without members.
func (m *Machine) Forget(groupID string) { delete(m.groups, groupID) }

// Groups yields the ids of the groups that have members.
func (m *Machine) Groups() iter.Seq[string] {
	return func(yield func(string) bool) {
		for id, g := range m.groups {
			if len(g.members) > 0 && !yield(id) {
				return
			}
		}
	}
}

// Size returns how many members a group has.
func (m *Machine) Size(groupID string) int {
	if g := m.groups[groupID]; g != nil {
		return len(g.members)
	}
	return 0
}

// State returns Kafka's name for a group's state.
func (m *Machine) State(groupID string) string {
	if m.Size(groupID) == 0 {
		return "Empty"
	}
	return "Stable"
}

// Describe takes about its answer's size from a budget, and gives up if that runs out.
func (m *Machine) Describe(groupID string, budget *int) (described kmsg.ShareGroupDescribeResponseGroup, ok bool) {
	g := cmp.Or(m.groups[groupID], new(group))
	described = kmsg.NewShareGroupDescribeResponseGroup()
	described.GroupID, described.GroupState, described.Assignor = groupID, m.State(groupID), "simple"
	described.GroupEpoch, described.AssignmentEpoch = g.epoch, g.epoch
	for _, id := range slices.Sorted(maps.Keys(g.members)) {
		member := g.members[id]
		entry := kmsg.ShareGroupDescribeResponseGroupMember{
			MemberID: id, RackID: member.rack, MemberEpoch: member.epoch,
			ClientID: member.client.ID, ClientHost: member.client.Host, SubscribedTopicNames: member.topics,
		}
		*budget -= member.size(id)
		for _, t := range member.assigned {
			*budget -= 4 * int(t.Partitions)
			entry.Assignment.TopicPartitions = append(entry.Assignment.TopicPartitions,
				kmsg.ShareGroupDescribeResponseGroupMemberAssignmentTopicPartition{
					TopicID: t.ID, Topic: t.Name, Partitions: t.indexes(),
				})
		}
		if *budget < 0 {
			return described, false
		}
		described.Members = append(described.Members, entry)
	}
	return described, true
}
