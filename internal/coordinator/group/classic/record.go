package classic

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// KeyVersion opens the key of this package's records in __consumer_offsets.
	KeyVersion   = 2
	valueVersion = 3
)

// A Record is a group's durable state. A nil Value deletes the group.
type Record struct {
	Group string
	Value *kmsg.GroupMetadataValue
}

// Encode returns the record in Kafka's format.
func (r Record) Encode() (key, value []byte) {
	key = (&kmsg.GroupMetadataKey{Version: KeyVersion, Group: r.Group}).AppendTo(nil)
	if r.Value != nil {
		value = r.Value.AppendTo(nil)
	}
	return key, value
}

// Decode is the inverse of Encode. The result shares no memory with its input.
func Decode(key, value []byte) (Record, error) {
	var k kmsg.GroupMetadataKey
	if err := k.ReadFrom(key); err != nil {
		return Record{}, fmt.Errorf("group key: %w", err)
	}
	if value == nil {
		return Record{Group: k.Group}, nil
	}
	v := kmsg.NewGroupMetadataValue()
	if err := v.ReadFrom(value); err != nil {
		return Record{}, fmt.Errorf("group value: %w", err)
	}
	if len(v.Members) > 0 && v.Protocol == nil {
		return Record{}, errors.New("group value: members without a protocol")
	}
	for i := range v.Members {
		m := &v.Members[i]
		m.Subscription, m.Assignment = bytes.Clone(m.Subscription), bytes.Clone(m.Assignment)
	}
	return Record{Group: k.Group, Value: &v}, nil
}

// record describes the current generation as having the given members.
func (g *group) record(now time.Time, members []*member) *Record {
	v := &kmsg.GroupMetadataValue{
		Version:               valueVersion,
		ProtocolType:          g.protocolType,
		Generation:            g.generation,
		CurrentStateTimestamp: now.UnixMilli(),
		Members:               make([]kmsg.GroupMetadataValueMember, len(members)),
	}
	if len(members) > 0 {
		v.Protocol, v.Leader = g.protocol, new(g.leader.id)
	}
	for i, m := range members {
		subscription, _ := m.metadata(*g.protocol)
		v.Members[i] = kmsg.GroupMetadataValueMember{
			MemberID:               m.id,
			InstanceID:             m.instanceID,
			ClientID:               m.client.ID,
			ClientHost:             m.client.Host,
			RebalanceTimeoutMillis: int32(m.rebalanceTimeout.Milliseconds()),
			SessionTimeoutMillis:   int32(m.sessionTimeout.Milliseconds()),
			Subscription:           subscription,
			Assignment:             m.assignment,
		}
	}
	return &Record{Group: g.id, Value: v}
}

// EmptyRecord returns the record that would recreate an empty group.
func (m *Machine) EmptyRecord(groupID string) *Record {
	g := m.groups[groupID]
	return g.record(time.UnixMilli(g.emptySince), nil)
}

// Apply makes a group what a stored record says it is, live and in recovery.
// Members that it already has keep their deadlines and parked requests.
func (m *Machine) Apply(r Record) {
	g := m.groups[r.Group]
	if r.Value == nil {
		if g != nil {
			m.alarms.Set(g, time.Time{})
			m.bytes -= g.bytes
			delete(m.groups, g.id)
		}
		return
	}
	if g == nil {
		g = m.create(r.Group)
	}
	g.restore(r.Value)
	m.refresh(g)
}

func (g *group) restore(v *kmsg.GroupMetadataValue) {
	before := *g
	g.members, g.byID, g.byInstance, g.leader = nil, nil, nil, nil
	for _, stored := range v.Members {
		m := before.byID[stored.MemberID]
		if m == nil {
			m = before.static(stored.InstanceID)
		}
		if m == nil {
			m = new(member)
		}
		m.restore(stored, *v.Protocol)
		g.add(m)
	}
	if leader := g.byID[textOf(v.Leader)]; leader != nil {
		g.leader = leader
	}
	g.protocolType, g.protocol, g.generation = v.ProtocolType, v.Protocol, v.Generation
	g.state, g.joinDeadline = stable, time.Time{}
	if len(g.members) == 0 {
		g.state, g.emptySince = empty, v.CurrentStateTimestamp
	}
	g.noteSubscriptions()
}

func (m *member) restore(stored kmsg.GroupMetadataValueMember, protocolName string) {
	m.id, m.instanceID = stored.MemberID, stored.InstanceID
	m.client.ID, m.client.Host = stored.ClientID, stored.ClientHost
	m.sessionTimeout, m.rebalanceTimeout = millis(stored.SessionTimeoutMillis), millis(stored.RebalanceTimeoutMillis)
	m.assignment = stored.Assignment
	if metadata, ok := m.metadata(protocolName); !ok || !bytes.Equal(metadata, stored.Subscription) {
		m.protocols = []protocol{{name: protocolName, metadata: stored.Subscription}}
	}
}

// ApplyOffset notes a stored offset. A group that only commits offsets has no
// record of its own, and exists because they do. groupID is not retained.
func (m *Machine) ApplyOffset(groupID string) {
	if m.groups[groupID] == nil {
		m.create(strings.Clone(groupID))
	}
}

// Resume ends recovery. Every member gets a whole session in which to show
// that it is alive, and a group that is now over the limit sheds members.
func (m *Machine) Resume(now time.Time) {
	for id, g := range m.groups {
		for _, member := range g.members {
			member.since = now
			member.keepAlive(now)
		}
		s := m.begin(now, id)
		if len(g.members) > m.config.MaxMembers {
			s.rebalance()
		}
		s.Finish(false)
	}
}
