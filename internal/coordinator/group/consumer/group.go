package consumer

import (
	"bytes"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/protocol"
)

// These are the bytes that each part of a group takes in memory, besides its strings and byte slices.
const (
	groupOverhead  = 384
	memberOverhead = 768 // with its deadlines
	matchOverhead  = 128
	stringOverhead = 16
	partitionBytes = 24
)

// firstEpoch is that of a group before anything has happened to it.
const firstEpoch = 1

// These member epochs have a special meaning in a request.
const (
	joinEpoch  = 0
	leaveEpoch = -1
	pauseEpoch = -2 // a static member has left, and keeps its partitions for a session
)

type group struct {
	state
	bytes int // its size

	// The versions of the topics at which the patterns were last matched, and the hash checked.
	matchedAt, hashedAt uint64
	arrivals            map[string]arrival // by member id
}

// An arrival is when, and on which connection, a member joined.
type arrival struct {
	at         time.Time
	connection uint64
}

// state is the durable part of a group. Each field is one kind of record.
type state struct {
	id          string
	generation  generation
	targetEpoch targetEpoch
	members     []*member           // in order of id
	matches     map[string]*matched // by pattern
}

// A generation counts changes to the members, their subscriptions and their topics.
type generation struct {
	epoch int32
	hash  int64 // of the subscribed topics
}

// targetEpoch says which generation the members' targets were computed for.
type targetEpoch struct {
	epoch int32
	at    int64 // Unix milliseconds, or 0 if the next need not wait
}

// matched is the topics that a pattern stands for.
type matched struct {
	topics      []string // sorted
	version, at int64
}

// A member is shared by a group and its drafts, so a step changes only a copy.
type member struct {
	id string
	profile
	target partitions
	progress
}

// A profile is what a member has said about itself. Kafka calls it the member's metadata.
type profile struct {
	instanceID, rack, assignor *string
	clientID, clientHost       string
	topics                     []string // sorted
	pattern                    string
	rebalanceTimeoutMillis     int32
	classic                    *classicProfile // set if it speaks the classic protocol
}

type classicProfile struct {
	sessionTimeoutMillis int32
	protocols            []kmsg.JoinGroupRequestProtocol // never empty
}

// progress is how far a member has come towards its target. Kafka calls it the current assignment.
type progress struct {
	epoch, previousEpoch int32
	phase                phase
	assigned             partitions
	revoking             partitions // taken from it, but its own until it says that it has let go
}

// A phase has the number that records give it.
type phase int8

const (
	settled  phase = iota
	revoking       // it has to give up partitions before its epoch advances
	waiting        // part of its target is still held by others
)

func newState(id string) state {
	return state{id: id, generation: generation{epoch: firstEpoch}, targetEpoch: targetEpoch{epoch: firstEpoch}}
}

func newMember(id string) member {
	return member{id: id, profile: profile{rebalanceTimeoutMillis: -1}, progress: progress{previousEpoch: -1}}
}

func (p *profile) equal(other *profile) bool {
	return sameText(p.instanceID, other.instanceID) && sameText(p.rack, other.rack) &&
		sameText(p.assignor, other.assignor) &&
		p.clientID == other.clientID && p.clientHost == other.clientHost &&
		slices.Equal(p.topics, other.topics) && p.pattern == other.pattern &&
		p.rebalanceTimeoutMillis == other.rebalanceTimeoutMillis && p.classic.equal(other.classic)
}

func (p *classicProfile) equal(other *classicProfile) bool {
	if p == nil || other == nil {
		return p == other
	}
	return p.sessionTimeoutMillis == other.sessionTimeoutMillis &&
		slices.EqualFunc(p.protocols, other.protocols, func(a, b kmsg.JoinGroupRequestProtocol) bool {
			return a.Name == b.Name && bytes.Equal(a.Metadata, b.Metadata)
		})
}

func (p *progress) equal(other *progress) bool {
	return p.epoch == other.epoch && p.previousEpoch == other.previousEpoch && p.phase == other.phase &&
		slices.Equal(p.assigned, other.assigned) && slices.Equal(p.revoking, other.revoking)
}

func sameText(a, b *string) bool { return a == b || a != nil && b != nil && *a == *b }

func textOf(s *string) string {
	if s == nil {
		return ""
	}
	return *s
}

func (m *member) isClassic() bool { return m.classic != nil }
func (m *member) isModern() bool  { return m.classic == nil }

func (m *member) held() partitions { return m.assigned.plus(m.revoking) }

func (s *state) position(id string) (int, bool) {
	return slices.BinarySearchFunc(s.members, id, func(m *member, id string) int { return strings.Compare(m.id, id) })
}

func (s *state) member(id string) *member {
	if i, found := s.position(id); found {
		return s.members[i]
	}
	return nil
}

// static returns the member that holds an instance id, or nil.
func (s *state) static(instanceID *string) *member {
	if instanceID == nil {
		return nil
	}
	if i := slices.IndexFunc(s.members, func(m *member) bool { return sameText(m.instanceID, instanceID) }); i >= 0 {
		return s.members[i]
	}
	return nil
}

// identify finds the member that a request claims to come from.
func (s *state) identify(id string, instanceID *string) (*member, error) {
	if instanceID == nil {
		if m := s.member(id); m != nil {
			return m, nil
		}
		return nil, protocol.Errorf(kerr.UnknownMemberID, "Member %s is not a member of group %s.", id, s.id)
	}
	switch m := s.static(instanceID); {
	case m == nil:
		return nil, protocol.Errorf(kerr.UnknownMemberID, "Instance id %s is unknown.", *instanceID)
	case m.id != id:
		return nil, protocol.Errorf(kerr.FencedInstanceID,
			"Static member %s with instance id %s was fenced by member %s.", id, *instanceID, m.id)
	default:
		return m, nil
	}
}

func (s *state) isReconciled(m *member) bool {
	return m.phase == settled && m.epoch == s.targetEpoch.epoch
}

// name is the state as ListGroups and ConsumerGroupDescribe give it.
func (s *state) name() string {
	switch {
	case len(s.members) == 0:
		return "Empty"
	case s.generation.epoch > s.targetEpoch.epoch:
		return "Assigning"
	case slices.ContainsFunc(s.members, func(m *member) bool { return !s.isReconciled(m) }):
		return "Reconciling"
	default:
		return "Stable"
	}
}

func (s *state) size() int {
	size := groupOverhead + len(s.id)
	for _, m := range s.members {
		size += m.size(s.id)
	}
	for pattern, match := range s.matches {
		size += match.size(pattern)
	}
	return size
}

func (m *matched) size(pattern string) int {
	if m == nil {
		return 0
	}
	return matchOverhead + len(pattern) + stringsSize(m.topics)
}

// size counts a target as held already, so that reaching it never needs more room.
// It counts the group's id for each of the member's records, whose keys repeat it.
func (m *member) size(groupID string) int {
	const records = 3
	size := memberOverhead + records*len(groupID) + len(m.id) + len(textOf(m.instanceID)) + len(textOf(m.rack)) +
		len(m.clientID) + len(m.clientHost) + len(m.pattern) + stringsSize(m.topics) +
		partitionBytes*(len(m.target)+max(len(m.target), len(m.assigned)+len(m.revoking)))
	if m.isClassic() {
		for _, p := range m.classic.protocols {
			size += 4*stringOverhead + len(p.Name) + len(p.Metadata)
		}
	}
	return size
}

func stringsSize(list []string) (size int) {
	for _, s := range list {
		size += stringOverhead + len(s)
	}
	return size
}
