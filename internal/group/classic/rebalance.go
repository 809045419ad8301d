package classic

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

const (
	causeJoined          = "member joined"
	causeRejoined        = "leader rejoined"
	causeRestarted       = "static member restarted"
	causeMetadataChanged = "subscription changed"
	causeLeft            = "member left"
	causeSessionExpired  = "session expired"
	causeMissedSync      = "member did not collect its assignment"
	causeNotStored       = "assignment could not be stored"
	causeOverLimit       = "group is over a limit"
)

// retryDelay is the least wait before another try at ending a join phase.
const retryDelay = time.Second

// rebalance begins a rebalance or, if one is under way, sees whether it can go on.
func (s *Step) rebalance(why Rebalance) {
	g := s.group
	if g.state == preparing {
		s.completeJoinIfReady()
		return
	}
	why.Group = g.id
	s.Rebalance = &why

	wait := g.rebalanceTimeout()
	switch g.state {
	case empty:
		delay := s.machine.config.InitialDelay
		g.gathering = &gathering{remaining: max(wait-delay, 0)}
		wait = delay
	case completing:
		s.abandonSync(kerr.RebalanceInProgress)
	default:
	}
	g.state, g.joinDeadline, g.syncDeadline = preparing, s.now.Add(wait), time.Time{}
	s.completeJoinIfReady()
}

func (s *Step) completeJoinIfReady() {
	if g := s.group; g.state == preparing && g.gathering == nil && g.allJoined() {
		s.completeJoin()
	}
}

func (s *Step) joinDeadlinePassed() {
	gathering := s.group.gathering
	if gathering == nil || !gathering.arrivals || gathering.remaining == 0 {
		s.completeJoin()
		return
	}
	delay := min(s.machine.config.InitialDelay, gathering.remaining)
	gathering.remaining -= delay
	gathering.arrivals = false
	s.group.joinDeadline = s.now.Add(delay)
}

// completeJoin begins the next generation with those who have joined. A static
// member keeps its place without joining, until its session expires.
func (s *Step) completeJoin() {
	g := s.group
	joined := func(m *member) bool { return m.parkedJoin != 0 }
	for _, m := range slices.Clone(g.members) {
		if !joined(m) && m.instanceID == nil {
			s.evict(m)
		}
	}
	g.gathering = nil

	switch oldest := g.first(joined); {
	case len(g.members) == 0:
		g.joinDeadline = s.now.Add(retryDelay) // stands only if the record is refused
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
