package consumer

import (
	"slices"
	"time"

	"skerry/internal/coordinator/caller"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/base/rebalance"
	"skerry/internal/coordinator/group/classic"
	"skerry/protocol"
)

// protocolType is that of the classic groups whose metadata and assignments can be read.
const protocolType = "consumer"

// newestEmbeddedVersion is the last known layout of a classic consumer's subscription and assignment.
const newestEmbeddedVersion = 3

// upgrade fills a new draft from the classic group of its id. The members keep
// their partitions, and their generation becomes the epoch.
func (d *draft) upgrade() error {
	old := d.config.Classic.Snapshot(d.id)
	d.Upgrade = true
	if len(old.Members) == 0 {
		return nil
	}
	refuse := func(why string) error {
		return protocol.Errorf(kerr.GroupIDNotFound, "Cannot upgrade classic group %s to consumer group because %s.",
			d.id, why)
	}
	switch {
	case !d.config.Upgrade:
		return refuse("online upgrade is disabled")
	case old.ProtocolType != protocolType:
		return refuse("the group does not use the consumer embedded protocol")
	case len(old.Members) > d.config.MaxMembers:
		return refuse("the group size exceeds the consumer group maximum size")
	}
	for _, from := range old.Members {
		elected := max(0, slices.IndexFunc(from.Protocols, func(p kmsg.JoinGroupRequestProtocol) bool {
			return p.Name == old.Protocol
		}))
		subscription, readable := readSubscription(from.Protocols[elected].Metadata)
		assignment, assigned := readAssignment(from.Assignment)
		switch {
		case !readable, !assigned:
			return refuse("the embedded consumer protocol is malformed")
		case len(assignment.UserData) > 0:
			return refuse("an unsupported custom assignor is in use. " +
				"Please refer to the documentation or switch to a default assignor before re-attempting the upgrade")
		}
		m := newMember(from.ID)
		m.updateClassic(from, subscription)
		for _, t := range assignment.Topics {
			m.target = d.appendNamed(m.target, t.Topic, t.Partitions)
		}
		m.target = setOf(m.target)
		m.progress = progress{
			epoch: old.Generation, previousEpoch: old.Generation, assigned: m.target.givenAt(old.Generation),
		}
		d.put(m)
		d.later(func(g *group) {
			if stayed := g.member(from.ID); stayed != nil && stayed.isClassic() {
				d.machine.resume(d.now, g, stayed)
			}
		})
	}
	d.generation, d.targetEpoch =
		generation{epoch: old.Generation, hash: hashOf(d.topics())}, targetEpoch{epoch: old.Generation}
	// A rebalance that was under way is finished under the new protocol.
	d.stale = old.Rebalancing
	d.note(rebalance.Upgraded, nil, "")
	return nil
}

// DowngradeEmpty makes an empty group a classic one, for a member of that protocol to join.
func (m *Machine) DowngradeEmpty(now time.Time, groupID string) *Step {
	d := m.begin(now, groupID)
	d.Downgrade = new(classic.Snapshot)
	return d.step()
}

func (d *draft) mayDowngrade() bool {
	return d.config.Downgrade && len(d.members) > 0 && len(d.members) <= d.config.Classic.MaxMembers() &&
		!slices.ContainsFunc(d.members, (*member).isModern)
}

// downgrade hands a group of only classic members back to the classic protocol.
func (d *draft) downgrade(mustRebalance bool) {
	d.Downgrade = &classic.Snapshot{
		ProtocolType: protocolType, Generation: d.generation.epoch, Rebalancing: mustRebalance || d.name() != "Stable",
	}
	for _, m := range d.members {
		d.Downgrade.Members = append(d.Downgrade.Members, classic.Member{
			ID: m.id, InstanceID: m.instanceID, Client: caller.Client{ID: m.clientID, Host: m.clientHost},
			SessionTimeoutMillis: m.classic.sessionTimeoutMillis, RebalanceTimeoutMillis: m.rebalanceTimeoutMillis,
			Protocols: m.classic.protocols, Assignment: m.classicAssignment(m.held(), d.config.Topics),
		})
	}
	d.note(rebalance.Downgraded, nil, "")
}

func (p *profile) updateClassic(from classic.Member, subscription kmsg.ConsumerMemberMetadata) {
	p.clientID, p.clientHost = from.Client.ID, from.Client.Host
	p.topics, p.pattern = sortedSet(subscription.Topics), ""
	p.classic = &classicProfile{sessionTimeoutMillis: from.SessionTimeoutMillis, protocols: from.Protocols}
	if from.InstanceID != nil {
		p.instanceID = from.InstanceID
	}
	if textOf(subscription.Rack) != "" {
		p.rack = subscription.Rack
	}
	if from.RebalanceTimeoutMillis != unchanged {
		p.rebalanceTimeoutMillis = from.RebalanceTimeoutMillis
	}
}

func (d *draft) appendNamed(list []partition, topic string, indexes []int32) []partition {
	if id, _, found := d.config.Topics.Find(topic); found {
		return appendTopic(list, id, indexes)
	}
	return list
}

// classicAssignment writes partitions in the version in which the member wrote its subscription.
func (m *member) classicAssignment(given partitions, topics Topics) []byte {
	metadata := kbin.Reader{Src: m.classic.protocols[0].Metadata}
	assignment := kmsg.ConsumerMemberAssignment{Version: min(metadata.Int16(), newestEmbeddedVersion)}
	for name, inTopic := range given.byName(topics) {
		assignment.Topics = append(assignment.Topics,
			kmsg.ConsumerMemberAssignmentTopic{Topic: name, Partitions: inTopic.indexes()})
	}
	return assignment.AppendTo(nil)
}
