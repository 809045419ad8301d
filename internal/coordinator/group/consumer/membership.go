package consumer

import (
	"slices"

	"skerry/internal/coordinator/caller"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/base/rebalance"
	"skerry/protocol"
)

// checkCapacity refuses a new member if the group is full.
func (d *draft) checkCapacity(id string, instanceID *string) error {
	if len(d.members) >= d.config.MaxMembers && d.member(id) == nil && d.static(instanceID) == nil {
		return protocol.Errorf(kerr.GroupMaxSizeReached,
			"The consumer group has reached its maximum capacity of %d members.", d.config.MaxMembers)
	}
	return nil
}

// joiningMember returns the member that a joining client becomes: the successor of the static member with its
// instance id, the member that already has its id, or a new one.
func (d *draft) joiningMember(id string, instanceID *string) (member, rebalance.Cause) {
	if holder := d.static(instanceID); holder != nil {
		successor := *holder
		successor.id, successor.epoch, successor.previousEpoch = id, joinEpoch, joinEpoch
		d.remove(holder.id)
		// It replaces a member of the same id, whose partitions must be reassigned.
		d.stale = d.stale || d.member(id) != nil
		d.put(successor)
		return successor, rebalance.Restarted
	}
	if known := d.member(id); known != nil {
		return *known, ""
	}
	return newMember(id), rebalance.Joined
}

// putProfile stores what a member has said about itself, and begins a generation if that or the topics call for one.
// arrives is the cause of the member's joining, or empty if it was a member already.
func (d *draft) putProfile(
	before *member, m member, found Matches, arrives rebalance.Cause, client caller.Client, reason string,
) (resubscribed bool) {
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
	rematched := (repatterned || found.topics != nil || d.stale) && d.applyMatches(found)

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
	if d.bumpGeneration() && !explained {
		d.note(rebalance.TopicsChanged, nil, "")
	}
	return renamed || repatterned
}

// bumpGeneration begins a generation if the draft is stale or its topics have changed, and reports whether it did.
func (d *draft) bumpGeneration() bool {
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
	d.applyMatches(Matches{})
	d.stale = true
	d.bumpGeneration()
	if len(d.members) == 0 {
		d.targetEpoch = targetEpoch{epoch: d.generation.epoch}
	}
}
