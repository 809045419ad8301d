package consumer

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/base/rebalance"
	"skerry/internal/coordinator/group/classic"
	"skerry/protocol"
)

// A Step is what the machine decided about one request or deadline. The caller
// stores and applies its records, and then calls Finish, before it uses the
// machine again. A step that could not be stored is simply dropped.
type Step struct {
	Group   string
	Records []Record
	Events  []rebalance.Event

	// Upgrade says that the records replace the classic group of the same id,
	// and Downgrade is the classic group that replaces this one. Either must
	// be stored in the same commit as the records.
	Upgrade   bool
	Downgrade *classic.Snapshot

	effects []func(*group) // on soft state
	machine *Machine
}

// Finish ends a step that has been stored and applied.
func (s *Step) Finish() {
	if g := s.machine.groups[s.Group]; g != nil {
		for _, effect := range s.effects {
			effect(g)
		}
	}
}

// A draft is a group as a step would leave it.
type draft struct {
	state
	*Step
	config *Config
	now    time.Time
	before *group // nil if the step creates it
	edited bool   // members and matches are the draft's own copies
	stale  bool   // something has happened that calls for a new generation
}

func (m *Machine) begin(now time.Time, groupID string) *draft {
	d := &draft{Step: &Step{Group: groupID, machine: m}, config: &m.config, now: now, before: m.groups[groupID]}
	if d.before != nil {
		d.state = d.before.state
	} else {
		d.state = newState(groupID)
	}
	return d
}

func (d *draft) edit() {
	if !d.edited {
		d.members, d.matches, d.edited = slices.Clone(d.members), maps.Clone(d.matches), true
	}
}

// put adds or replaces a member.
func (d *draft) put(m member) {
	i, found := d.position(m.id)
	if found && d.members[i].profile.equal(&m.profile) && d.members[i].progress.equal(&m.progress) &&
		slices.Equal(d.members[i].target, m.target) {
		return
	}
	d.edit()
	if found {
		d.members[i] = &m
	} else {
		d.members = slices.Insert(d.members, i, &m)
	}
}

func (d *draft) remove(id string) {
	if i, found := d.position(id); found {
		d.edit()
		d.members = slices.Delete(d.members, i, i+1)
	}
}

func (d *draft) later(effect func(*group)) { d.effects = append(d.effects, effect) }

// note records an event about a member, or about the group if m is nil.
func (d *draft) note(cause rebalance.Cause, m *member, reason string) {
	event := rebalance.Event{Time: d.now, Cause: cause, Reason: reason}
	if m != nil {
		event.Member = rebalance.Member{
			ID: m.id, InstanceID: textOf(m.instanceID), ClientID: m.clientID,
			Host:          strings.TrimPrefix(m.clientHost, "/"),
			MaxPollMillis: int64(m.rebalanceTimeoutMillis),
		}
		if d.before != nil {
			arrived := d.before.arrivals[m.id]
			event.Connection, event.Since = arrived.connection, arrived.at
		}
	}
	d.Events = append(d.Events, event)
}

// toStep turns the draft into records, unless it has outgrown a limit.
func (d *draft) toStep() (*Step, error) {
	if d.edited {
		if err := d.checkRoom(); err != nil {
			return nil, err
		}
	}
	return d.step(), nil
}

func (d *draft) step() *Step {
	var before, after *state
	if d.before != nil {
		before = &d.before.state
	}
	if d.Downgrade == nil {
		after = &d.state
	}
	if d.edited || before == nil || after == nil || before.generation != after.generation ||
		before.targetEpoch != after.targetEpoch {
		d.Records = difference(d.id, before, after)
	}
	return d.Step
}

func (d *draft) checkRoom() error {
	size := d.size()
	growth := size
	if d.before != nil {
		growth -= d.before.bytes
	}
	groups, bytes := d.config.Classic.Held()
	switch {
	case growth <= 0:
		return nil
	case d.before == nil && !d.Upgrade && groups+len(d.machine.groups) >= d.config.MaxGroups:
		return protocol.Errorf(kerr.GroupMaxSizeReached, "The broker has reached its limit of %d groups.",
			d.config.MaxGroups)
	case len(d.matches) > maxPatterns:
		return protocol.Errorf(kerr.GroupMaxSizeReached,
			"A group may subscribe to at most %d different regular expressions.", maxPatterns)
	case size > d.config.MaxGroupBytes:
		return protocol.Errorf(kerr.GroupMaxSizeReached,
			"The group's members, subscriptions and assignments would exceed %d bytes.", d.config.MaxGroupBytes)
	case bytes+d.machine.bytes+growth > d.config.MaxBytes:
		return protocol.Errorf(kerr.GroupMaxSizeReached,
			"The members, subscriptions and assignments of all groups would exceed %d bytes.", d.config.MaxBytes)
	}
	return nil
}
