// Package consumer is the state machine of Kafka's consumer group protocol
// (KIP-848), in which the broker assigns partitions and each member moves to
// its target by itself, a heartbeat at a time. It has no I/O, goroutines or
// clock, and is not safe for concurrent use.
//
// A group has three layers, each with an epoch: what its members subscribe to,
// the target assignment computed from that, and what each member holds now.
// A [Step] edits a draft of the group, and its records are the difference.
// Only [Machine.Apply] changes the group itself. Deadlines are soft state.
//
// While a group moves between the protocols, it also serves classic members.
package consumer

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/base/alarm"
	"skerry/internal/coordinator/group/classic"
	"skerry/protocol"
)

// Timing is the settings that each group may have for itself.
type Timing struct {
	SessionTimeout, HeartbeatInterval time.Duration
	AssignmentInterval                time.Duration // the least time between two target assignments
}

// Config holds the settings and limits of a Machine.
type Config struct {
	Timing             func(groupID string) Timing
	Assignors          []string // the first is the default
	Upgrade, Downgrade bool     // whether a live group may move from, or to, the classic protocol

	MaxGroups     int // of both protocols
	MaxMembers    int // in one group
	MaxGroupBytes int // memory held by one group, which also bounds its records
	MaxBytes      int // memory held by the groups of both protocols

	Topics  Topics
	Classic Classic
	NewID   func() string // for a member that brings none
}

// Topics is the broker's topics as they are now.
type Topics interface {
	// Version is above 0, and grows whenever a topic changes.
	Version() uint64
	Find(name string) (id [16]byte, partitions int32, found bool)
	Name(id [16]byte) (name string, found bool)
}

// Classic is the machine of the other protocol, which shares the group ids and the limits.
type Classic interface {
	Has(groupID string) bool
	Snapshot(groupID string) classic.Snapshot
	Held() (groups, bytes int)
	MaxMembers() int
}

// Machine holds every consumer group.
type Machine struct {
	config Config
	groups map[string]*group
	alarms alarm.Queue[deadline]
	bytes  int
}

// New returns a Machine with no groups.
func New(config Config) *Machine {
	return &Machine{config: config, groups: map[string]*group{}}
}

// Configure replaces the settings.
func (m *Machine) Configure(config Config) { m.config = config }

// Has reports whether there is a consumer group of that id.
func (m *Machine) Has(groupID string) bool { return m.groups[groupID] != nil }

// HasMembers reports whether there is a consumer group of that id with at least one member.
func (m *Machine) HasMembers(groupID string) bool {
	return m.Has(groupID) && len(m.groups[groupID].members) > 0
}

// Held returns what counts against the limits.
func (m *Machine) Held() (groups, bytes int) { return len(m.groups), m.bytes }

// find returns a consumer group, or Kafka's words for why there is none.
func (m *Machine) find(groupID string) (*group, error) {
	switch g := m.groups[groupID]; {
	case g != nil:
		return g, nil
	case m.config.Classic.Has(groupID):
		return nil, protocol.Errorf(kerr.GroupIDNotFound, "Group %s is not a consumer group.", groupID)
	default:
		return nil, protocol.Errorf(kerr.GroupIDNotFound, "Group %s not found.", groupID)
	}
}

func millis(n int32) time.Duration { return time.Duration(n) * time.Millisecond }
