package classic

import (
	"bytes"
	"time"

	"skerry/internal/coordinator/caller"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A Snapshot is a group on its way to or from the consumer protocol.
type Snapshot struct {
	ProtocolType string
	Protocol     string // the elected one; Adopt holds its own election
	Generation   int32
	Rebalancing  bool
	Members      []Member
}

// A Member is one member of a Snapshot.
type Member struct {
	ID                                           string
	InstanceID                                   *string
	Client                                       caller.Client
	SessionTimeoutMillis, RebalanceTimeoutMillis int32
	Protocols                                    []kmsg.JoinGroupRequestProtocol // most preferred first
	Assignment                                   []byte
}

// MemberOf returns the member that a request describes. It shares no memory with the request.
func MemberOf(client caller.Client, req *kmsg.JoinGroupRequest) Member {
	m := Member{
		ID: req.MemberID, InstanceID: req.InstanceID, Client: client,
		SessionTimeoutMillis: req.SessionTimeoutMillis, RebalanceTimeoutMillis: req.RebalanceTimeoutMillis,
	}
	if req.Version == 0 {
		m.RebalanceTimeoutMillis = m.SessionTimeoutMillis
	}
	for _, p := range req.Protocols {
		m.Protocols = append(m.Protocols,
			kmsg.JoinGroupRequestProtocol{Name: p.Name, Metadata: bytes.Clone(p.Metadata)})
	}
	return m
}

func (from Member) member() *member {
	m := &member{
		id: from.ID, instanceID: from.InstanceID, client: from.Client, assignment: from.Assignment,
		sessionTimeout: millis(from.SessionTimeoutMillis), rebalanceTimeout: millis(from.RebalanceTimeoutMillis),
		protocols: make([]protocol, len(from.Protocols)),
	}
	for i, p := range from.Protocols {
		m.protocols[i] = protocol{name: p.Name, metadata: p.Metadata}
	}
	return m
}

// Snapshot returns a group that exists.
func (m *Machine) Snapshot(groupID string) Snapshot {
	g := m.groups[groupID]
	snapshot := Snapshot{
		ProtocolType: g.protocolType, Protocol: textOf(g.protocol), Generation: g.generation,
		Rebalancing: g.state != stable,
	}
	for _, from := range g.members {
		to := Member{
			ID: from.id, InstanceID: from.instanceID, Client: from.client, Assignment: from.assignment,
			SessionTimeoutMillis:   int32(from.sessionTimeout.Milliseconds()),
			RebalanceTimeoutMillis: int32(from.rebalanceTimeout.Milliseconds()),
		}
		for _, p := range from.protocols {
			to.Protocols = append(to.Protocols, kmsg.JoinGroupRequestProtocol{Name: p.name, Metadata: p.metadata})
		}
		snapshot.Members = append(snapshot.Members, to)
	}
	return snapshot
}

// HandOver deletes a group that the consumer protocol takes over. Members that are waiting are told to join again.
func (m *Machine) HandOver(now time.Time, groupID string) *Step {
	s := m.begin(now, groupID)
	s.Record = &Record{Group: groupID}
	s.settle = func(stored bool) {
		if !stored {
			return
		}
		for _, member := range s.group.members {
			s.answerJoin(member, JoinError(member.id, kerr.RebalanceInProgress))
			s.answerSync(member, SyncError(kerr.RebalanceInProgress))
		}
		s.group = nil
	}
	return s
}

// Adopt creates a group that the consumer protocol gives up. Its members have a protocol in common.
func (m *Machine) Adopt(now time.Time, groupID string, from Snapshot) *Step {
	g := &group{id: groupID, protocolType: from.ProtocolType, generation: from.Generation}
	for _, member := range from.Members {
		g.add(member.member())
	}
	if len(g.members) > 0 {
		g.protocol = new(electProtocol(g.members))
	}
	s := m.begin(now, groupID)
	s.Record = g.record(now, g.members)
	s.settle = func(stored bool) {
		if !stored {
			return
		}
		s.group = m.groups[groupID]
		for _, member := range s.group.members {
			member.protocols, member.since = g.byID[member.id].protocols, now // the record holds only the elected one
			member.keepAlive(now)
		}
		if from.Rebalancing {
			s.rebalance()
		}
	}
	return s
}
