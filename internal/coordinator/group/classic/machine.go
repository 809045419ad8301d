// Package classic is the state machine of Kafka's classic group protocol:
// JoinGroup, SyncGroup, Heartbeat and LeaveGroup. It has no I/O, goroutines or
// clock, and is not safe for concurrent use.
//
// A group's durable state is its last settled generation, and only
// [Machine.Apply] changes it. A rebalance in progress is soft state: after a
// restart the group is back at that generation, and members that had moved on
// are told to rejoin.
package classic

import (
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/base/alarm"
	"skerry/internal/base/rebalance"
)

// Config holds the settings and limits of a Machine.
type Config struct {
	InitialDelay           time.Duration // how long an empty group waits for more members
	MinSession, MaxSession time.Duration

	MaxGroups     int
	MaxMembers    int // in one group
	MaxPending    int // ids handed out by one group and not yet used to join
	MaxGroupBytes int // memory held by one group, which also bounds its record
	MaxBytes      int // memory held by all groups

	// Elsewhere is what the groups of the other protocol hold. It counts against MaxGroups and MaxBytes.
	Elsewhere func() (groups, bytes int)
	NewUUID   func() string // the unique part of a member id
}

// Machine holds every classic group.
type Machine struct {
	config Config
	groups map[string]*group
	alarms alarm.Queue[*group]
	bytes  int
}

// New returns a Machine with no groups.
func New(config Config) *Machine {
	return &Machine{config: config, groups: map[string]*group{}}
}

// Configure replaces the settings.
func (m *Machine) Configure(config Config) { m.config = config }

// Has reports whether there is a classic group of that id.
func (m *Machine) Has(groupID string) bool { return m.groups[groupID] != nil }

// Held returns what counts against the limits.
func (m *Machine) Held() (groups, bytes int) { return len(m.groups), m.bytes }

// MaxMembers returns the most members that a group may have.
func (m *Machine) MaxMembers() int { return m.config.MaxMembers }

// A Ticket names a request, so that a later step can answer it. It is not zero.
type Ticket uint64

// A Reply answers the request that came with a ticket. Every ticket gets one.
type Reply struct {
	To       Ticket
	Response kmsg.Response
}

// A Step is what the machine decided about one request or deadline. The caller
// stores and applies Record, if there is one, and then calls Finish, all before
// it uses the machine again.
type Step struct {
	Group    string
	Record   *Record
	Events   []rebalance.Event // what began or prolonged a rebalance
	Exceeded error             // the limit that refused the request, which no response can name

	machine *Machine
	group   *group // nil if the request named none that exists
	now     time.Time
	replies []Reply
	settle  func(stored bool) // the part of the step that depends on Record
}

func (m *Machine) begin(now time.Time, groupID string) *Step {
	return &Step{Group: groupID, machine: m, group: m.groups[groupID], now: now}
}

// Finish ends the step, given whether Record was stored. It returns the
// replies to release once all that has been stored so far is durable.
func (s *Step) Finish(stored bool) []Reply {
	if s.settle != nil {
		s.settle(stored)
	}
	if s.group != nil {
		s.machine.refresh(s.group)
	}
	return s.replies
}

func (s *Step) reply(to Ticket, response kmsg.Response) {
	s.replies = append(s.replies, Reply{To: to, Response: response})
}

// refresh brings the machine's totals and alarms up to date with a changed group.
func (m *Machine) refresh(g *group) {
	size := g.size()
	m.bytes += size - g.bytes
	g.bytes = size
	m.alarms.Set(g, g.nextDeadline())
}

func (m *Machine) create(id string) *group {
	g := &group{id: id, state: empty}
	m.groups[id] = g
	m.refresh(g)
	return g
}

// RoomFor reports the limit, if any, that keeps the group from existing.
func (m *Machine) RoomFor(groupID string) error {
	switch others, _ := m.config.Elsewhere(); {
	case m.groups[groupID] != nil:
		return nil
	case len(m.groups)+others >= m.config.MaxGroups:
		return fmt.Errorf("the broker has reached its limit of %d groups", m.config.MaxGroups)
	}
	return m.roomToGrow(0, groupOverhead+len(groupID))
}

// roomToGrow reports the limit, if any, that keeps a group of the given size from growing.
func (m *Machine) roomToGrow(size, growth int) error {
	switch _, others := m.config.Elsewhere(); {
	case growth <= 0:
		return nil
	case size+growth > m.config.MaxGroupBytes:
		return fmt.Errorf("the group's members and their metadata would exceed %d bytes", m.config.MaxGroupBytes)
	case m.bytes+others+growth > m.config.MaxBytes:
		return fmt.Errorf("the members and metadata of all groups would exceed %d bytes", m.config.MaxBytes)
	}
	return nil
}
