package classic

import (
	"bytes"
	"slices"
	"time"

	"skerry/internal/coordinator/caller"

	"github.com/twmb/franz-go/pkg/kerr"
)

// A state has the name that DescribeGroups gives it.
type state string

const (
	empty      state = "Empty"
	preparing  state = "PreparingRebalance"  // waiting for members to join
	completing state = "CompletingRebalance" // waiting for the leader's assignment
	stable     state = "Stable"
)

// These are the bytes that each part of a group takes in memory, besides its strings and byte slices.
const (
	groupOverhead    = 384
	memberOverhead   = 448
	pendingOverhead  = 96
	protocolOverhead = 48
)

type group struct {
	id           string
	state        state
	generation   int32
	protocolType string // empty until a member has joined
	protocol     *string
	emptySince   int64 // Unix milliseconds

	members    []*member // oldest first
	byID       map[string]*member
	byInstance map[string]*member
	leader     *member
	pending    map[string]time.Time // ids handed out, and when they lapse

	// subscriptions is the members' metadata as the generation began, so a
	// topic stays protected while its last reader leaves. It is nil before the
	// first generation.
	subscriptions [][]byte

	joinDeadline time.Time
	syncDeadline time.Time
	initialDelay *initialDelay // set during a rebalance that began with an empty group

	bytes int // size at the last refresh
}

// An initialDelay postpones an empty group's first generation while members keep arriving.
type initialDelay struct {
	remaining time.Duration
	arrivals  bool
}

type member struct {
	id               string
	instanceID       *string // set for a static member
	client           caller.Client
	sessionTimeout   time.Duration
	rebalanceTimeout time.Duration
	protocols        []protocol // most preferred first
	assignment       []byte

	since      time.Time // when it joined
	deadline   time.Time
	parkedJoin Ticket
	parkedSync Ticket
	isNew      bool // has not been part of a generation
	owesSync   bool
}

type protocol struct {
	name     string
	metadata []byte
}

func (p protocol) equal(other protocol) bool {
	return p.name == other.name && bytes.Equal(p.metadata, other.metadata)
}

func (m *member) metadata(protocolName string) (metadata []byte, supported bool) {
	for _, p := range m.protocols {
		if p.name == protocolName {
			return p.metadata, true
		}
	}
	return nil, false
}

func (m *member) size() int {
	size := memberOverhead + len(m.id) + len(m.client.ID) + len(m.client.Host) + len(m.assignment)
	if m.instanceID != nil {
		size += len(*m.instanceID)
	}
	return size + protocolsSize(m.protocols)
}

func protocolsSize(protocols []protocol) (size int) {
	for _, p := range protocols {
		size += protocolOverhead + len(p.name) + len(p.metadata)
	}
	return size
}

func (g *group) size() int {
	size := groupOverhead + len(g.id) + len(g.protocolType)
	for _, m := range g.members {
		size += m.size()
	}
	for id := range g.pending {
		size += pendingOverhead + len(id)
	}
	return size
}

func (g *group) add(m *member) {
	if g.byID == nil {
		g.byID, g.byInstance = map[string]*member{}, map[string]*member{}
	}
	g.members = append(g.members, m)
	g.byID[m.id] = m
	if m.instanceID != nil {
		g.byInstance[*m.instanceID] = m
	}
	if g.leader == nil {
		g.leader = m
	}
}

func (g *group) remove(m *member) {
	g.members = slices.DeleteFunc(g.members, func(other *member) bool { return other == m })
	delete(g.byID, m.id)
	if m.instanceID != nil {
		delete(g.byInstance, *m.instanceID)
	}
	if g.leader == m {
		g.leader = g.first(func(*member) bool { return true })
	}
}

func (g *group) rename(m *member, id string) {
	delete(g.byID, m.id)
	m.id = id
	g.byID[id] = m
}

// takePending forgets an id that was handed out, and reports whether it was one.
func (g *group) takePending(id string) bool {
	_, ok := g.pending[id]
	delete(g.pending, id)
	if len(g.pending) == 0 {
		g.pending = nil // a map never shrinks
	}
	return ok
}

// first returns the oldest member that matches, or nil.
func (g *group) first(matches func(*member) bool) *member {
	if i := slices.IndexFunc(g.members, matches); i >= 0 {
		return g.members[i]
	}
	return nil
}

// static returns the member that holds an instance id, or nil.
func (g *group) static(instanceID *string) *member {
	if instanceID == nil {
		return nil
	}
	return g.byInstance[*instanceID]
}

// identify finds the member that a request claims to come from. g may be nil.
func (g *group) identify(id string, instanceID *string) (*member, *kerr.Error) {
	if g == nil {
		return nil, kerr.UnknownMemberID
	}
	m := g.byID[id]
	if instanceID != nil {
		m = g.static(instanceID)
	}
	switch {
	case m == nil:
		return nil, kerr.UnknownMemberID
	case m.id != id:
		return nil, kerr.FencedInstanceID
	}
	return m, nil
}

// identifyAt is identify for a request that must also be of the current generation.
func (g *group) identifyAt(generation int32, id string, instanceID *string) (*member, *kerr.Error) {
	m, err := g.identify(id, instanceID)
	if err == nil && generation != g.generation {
		return nil, kerr.IllegalGeneration
	}
	return m, err
}

func (g *group) joinedCount() (n int) {
	for _, m := range g.members {
		if m.parkedJoin != 0 {
			n++
		}
	}
	return n
}

func (g *group) allJoined() bool {
	return len(g.pending) == 0 && g.joinedCount() == len(g.members)
}

func (g *group) rebalanceTimeout() (longest time.Duration) {
	for _, m := range g.members {
		longest = max(longest, m.rebalanceTimeout)
	}
	return longest
}

func (g *group) noteSubscriptions() {
	g.subscriptions = make([][]byte, len(g.members))
	for i, m := range g.members {
		g.subscriptions[i], _ = m.metadata(*g.protocol)
	}
}

func millis(n int32) time.Duration { return time.Duration(n) * time.Millisecond }
