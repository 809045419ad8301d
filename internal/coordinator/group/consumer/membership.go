package consumer

import (
	"slices"

	"skerry/internal/coordinator/caller"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/base/rebalance"
	"skerry/protocol"
)

// checkSeat refuses a newcomer to a full group.
func (d *draft) checkSeat(id string, instanceID *string) error {
	if len(d.members) >= d.config.MaxMembers && d.member(id) == nil && d.static(instanceID) == nil {
		return protocol.Errorf(kerr.GroupMaxSizeReached, "The consumer group has reached its maximum capacity of %d members.", d.config.MaxMembers)
	}
	return nil
}

// seat returns the member that a joiner becomes: the successor of the static
// member with its instance id, its former self, or a new one.
func (d *draft) seat(id string, instanceID *string) (member, rebalance.Cause) {
	if holder := d.static(instanceID); holder != nil {
		successor := *holder
		successor.id, successor.epoch, successor.previousEpoch = id, joinEpoch, joinEpoch
		d.remove(holder.id)
		d.stale = d.stale || d.member(id) != nil // it displaces a namesake, whose partitions need a new home
		d.put(successor)
		return successor, rebalance.Restarted
	}
	if known := d.member(id); known != nil {
		return *known, ""
	}
	return newMember(id), rebalance.Joined
}

// enrol stores what a member has said about itself, and begins a generation if
// that or the topics call for one. arrives is empty unless it has just been seated.
func (d *draft) enrol(before *member, m member, found Matches, arrives rebalance.Cause, client caller.Client, reason string) (resubscribed bool) {
	var causes []rebalance.Cause
	if arrives != "" {
		causes = append(causes, arrives)
	}
	matchedBefore, assignorBefore := d.subscription(before).matched, ""
	if !sameText(before.assignor, m.assignor) {
		assignorBefore = d.assignor(d.config.Assignors)
	}
	d.put(m)
	renamed, repatterned := !slices.Equal(before.topics, m.topics), before.pattern != m.pattern
	rematched := (repatterned || found.topics != nil || d.stale) && d.adopt(found)

	switch {
	case renamed, repatterned && !slices.Equal(matchedBefore, d.subscription(&m).matched):
		d.stale, causes = true, append(causes, rebalance.SubscriptionChanged)
	case assignorBefore != "" && assignorBefore != d.assignor(d.config.Assignors):
		d.stale, causes = true, append(causes, rebalance.AssignorChanged)
	}
	if len(causes) > 0 {
		d.note(causes[0], &m, reason)
	}
	if arrives != "" {
		d.Events[len(d.Events)-1].Connection = client.Connection
		d.later(func(g *group) { g.arrivals[m.id] = arrival{at: d.now, connection: client.Connection} })
	}
	explained := d.stale
	d.stale = d.stale || rematched
	if d.renew() && !explained {
		d.note(rebalance.TopicsChanged, nil, "")
	}
	return renamed || repatterned
}

// renew begins a generation if the draft is stale or its topics have changed, and reports whether it did.
func (d *draft) renew() bool {
	version := d.config.Topics.Version()
	if !d.stale && d.before != nil && d.before.hashedAt == version {
		return false
	}
	d.later(func(g *group) { g.hashedAt = version })
	hash := hashOf(d.topics())
	if !d.stale && hash == d.generation.hash {
		return false
	}
	d.generation, d.stale = generation{epoch: d.generation.epoch + 1, hash: hash}, false
	return true
}

// evict removes members. The others get their partitions at their next heartbeats.
func (d *draft) evict(members ...*member) {
	for _, m := range members {
		d.remove(m.id)
	}
	if d.mayDowngrade() {
		d.downgrade(true)
		return
	}
	d.adopt(Matches{})
	d.stale = true
	d.renew()
	if len(d.members) == 0 {
		d.targeted = targeted{epoch: d.generation.epoch}
	}
}
