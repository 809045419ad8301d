package classic

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/base/rebalance"
)

const firstVersionWithSkipAssignment = 9

// replaceStatic gives a static member's place to its restarted instance, and fences the old member id.
func (j joining) replaceStatic(m *member) {
	g := j.group
	if g.state == stable {
		successor := *m
		successor.id = j.applicant.id
		successor.adopt(j.applicant)
		members := slices.Clone(g.members)
		members[slices.Index(members, m)] = &successor
		if electProtocol(members) == *g.protocol {
			j.replaceWithoutRebalance(m, members)
			return
		}
	}
	j.answerJoin(m, JoinError(m.id, kerr.FencedInstanceID))
	j.answerSync(m, SyncError(kerr.FencedInstanceID))
	g.rename(m, j.applicant.id)
	m.isNew, m.since = false, j.now
	m.keepAlive(j.now)
	j.because(rebalance.Restarted)
	j.park(m)
}

// replaceWithoutRebalance stores the group with m's new member id, and keeps the generation.
func (j joining) replaceWithoutRebalance(m *member, members []*member) {
	g := j.group
	formerLeader := g.leader.id
	j.Record = g.record(j.now, members)
	if m == g.leader {
		j.Record.Value.Leader = new(j.applicant.id)
	}
	j.settle = func(stored bool) {
		if !stored {
			j.refuse(kerr.CoordinatorNotAvailable)
			return
		}
		m.adopt(j.applicant) // the record holds only the elected protocol
		m.since = j.now
		j.because(rebalance.Restarted)
		m.keepAlive(j.now)
		resp := g.joinResponse(m)
		if j.req.Version >= firstVersionWithSkipAssignment {
			resp.SkipAssignment = m == g.leader
		} else { // an older client skips assigning only if it does not know that it leads
			resp.LeaderID, resp.Members = formerLeader, nil
		}
		j.reply(j.ticket, resp)
	}
}
