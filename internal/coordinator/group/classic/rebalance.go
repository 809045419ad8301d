package classic

import (
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/base/rebalance"
)

// retryDelay is the least wait before another try at ending a join phase.
const retryDelay = time.Second

// note records why the group rebalances. reason is the member's own words.
func (s *Step) note(cause rebalance.Cause, m *member, reason string) {
	s.Events = append(s.Events, rebalance.Event{Time: s.now, Cause: cause, Reason: reason, Member: rebalance.Member{
		ID: m.id, InstanceID: textOf(m.instanceID), ClientID: m.client.ID, Host: strings.TrimPrefix(m.client.Host, "/"),
		MaxPollMillis: m.rebalanceTimeout.Milliseconds(), Connection: m.client.Connection, Since: m.since,
	}})
}

// Settled returns a group's generation, and whether it is not rebalancing.
func (m *Machine) Settled(groupID string) (generation int32, settled bool) {
	if g := m.groups[groupID]; g != nil {
		return g.generation, g.state == stable || g.state == empty
	}
	return 0, false
}

// rebalance begins a rebalance or, if one is under way, sees whether it can go on.
func (s *Step) rebalance() {
	g := s.group
	if g.state == preparing {
		s.completeJoinIfReady()
		return
	}
	wait := g.rebalanceTimeout()
	switch g.state {
	case empty:
		delay := s.machine.config.InitialDelay
		g.initialDelay = &initialDelay{remaining: max(wait-delay, 0)}
		wait = delay
	case completing:
		s.abandonSync(kerr.RebalanceInProgress)
	default:
	}
	g.state, g.joinDeadline, g.syncDeadline = preparing, s.now.Add(wait), time.Time{}
	s.completeJoinIfReady()
}

func (s *Step) completeJoinIfReady() {
	if g := s.group; g.state == preparing && g.initialDelay == nil && g.allJoined() {
		s.completeJoin()
	}
}

func (s *Step) joinDeadlinePassed() {
	initialDelay := s.group.initialDelay
	if initialDelay == nil || !initialDelay.arrivals || initialDelay.remaining == 0 {
		s.completeJoin()
		return
	}
	delay := min(s.machine.config.InitialDelay, initialDelay.remaining)
	initialDelay.remaining -= delay
	initialDelay.arrivals = false
	s.group.joinDeadline = s.now.Add(delay)
}

// completeJoin begins the next generation with those who have joined. A static
// member keeps its place without joining, until its session expires.
func (s *Step) completeJoin() {
	g := s.group
	joined := func(m *member) bool { return m.parkedJoin != 0 }
	for _, m := range slices.Clone(g.members) {
		if !joined(m) && m.instanceID == nil {
			s.note(rebalance.MissedRejoin, m, "")
			s.evict(m)
		}
	}
	g.initialDelay = nil

	switch oldest := g.first(joined); {
	case len(g.members) == 0:
		g.joinDeadline = s.now.Add(retryDelay) // This deadline remains only if storage refuses the record.
		s.Record = g.record(s.now, nil)
		s.Record.Value.Generation++
	case oldest == nil: // nobody can lead
		g.joinDeadline = s.now.Add(max(g.rebalanceTimeout(), retryDelay))
	default:
		if !joined(g.leader) {
			g.leader = oldest
		}
		s.beginGeneration()
	}
}

func (s *Step) beginGeneration() {
	g := s.group
	g.generation++
	g.protocol = new(electProtocol(g.members))
	g.state, g.joinDeadline, g.syncDeadline = completing, time.Time{}, s.now.Add(g.rebalanceTimeout())
	g.noteSubscriptions()
	for _, m := range g.members {
		s.answerJoin(m, g.joinResponse(m))
		m.isNew, m.owesSync = false, true
		m.keepAlive(s.now)
	}
}

// evict removes a member, and answers whatever it was waiting for.
func (s *Step) evict(m *member) {
	s.answerJoin(m, JoinError("", kerr.UnknownMemberID))
	s.answerSync(m, SyncError(kerr.UnknownMemberID))
	s.group.remove(m)
}
