//go:build conformance

package differential

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

var membership = apis(kmsg.JoinGroup, kmsg.SyncGroup, kmsg.Heartbeat, kmsg.LeaveGroup, kmsg.DescribeGroups)

// member is a client's side of a classic group. By default its metadata is not in the consumer format, as Connect's is
// not.
type member struct {
	c                              *client
	group, name, id                string
	instance, elected              *string
	generation                     int32
	protocolType                   string
	protocols                      []string
	metadata                       []byte
	sessionMillis, rebalanceMillis int32
}

func (c *client) member(group, name string) *member {
	return &member{
		c: c, group: c.name(group), name: name, protocolType: "connect", protocols: []string{"first", "second"},
		metadata: []byte("about " + name), sessionMillis: 120_000, rebalanceMillis: 120_000,
	}
}

func (m member) join() *kmsg.JoinGroupRequest {
	return &kmsg.JoinGroupRequest{
		Group: m.group, MemberID: m.id, InstanceID: m.instance, ProtocolType: m.protocolType,
		SessionTimeoutMillis: m.sessionMillis, RebalanceTimeoutMillis: m.rebalanceMillis,
		Protocols: each(m.protocols, func(name string) kmsg.JoinGroupRequestProtocol {
			return kmsg.JoinGroupRequestProtocol{Name: name, Metadata: m.metadata}
		}),
	}
}

// sync hands each of the members an assignment.
func (m member) sync(members ...*member) *kmsg.SyncGroupRequest {
	return &kmsg.SyncGroupRequest{
		Group: m.group, MemberID: m.id, InstanceID: m.instance, Generation: m.generation,
		ProtocolType: &m.protocolType, Protocol: m.elected,
		GroupAssignment: each(members, func(to *member) kmsg.SyncGroupRequestGroupAssignment {
			return kmsg.SyncGroupRequestGroupAssignment{MemberID: to.id, MemberAssignment: []byte("for " + to.name)}
		}),
	}
}

func (m member) heartbeat() *kmsg.HeartbeatRequest {
	return &kmsg.HeartbeatRequest{Group: m.group, MemberID: m.id, InstanceID: m.instance, Generation: m.generation}
}

func (m member) leave() *kmsg.LeaveGroupRequest {
	return &kmsg.LeaveGroupRequest{
		Group: m.group, MemberID: m.id,
		Members: []kmsg.LeaveGroupRequestMember{{MemberID: m.id, InstanceID: m.instance}},
	}
}

func (m member) commit(partitions ...partition) *kmsg.OffsetCommitRequest {
	return with(commit(m.group, partitions...), func(r *kmsg.OffsetCommitRequest) {
		r.MemberID, r.InstanceID, r.Generation = m.id, m.instance, m.generation
	})
}

// joining is a JoinGroup in flight.
type joining struct {
	m *member
	pending
}

// startJoin first gets a member id, if the version needs that.
func (m *member) startJoin() joining {
	if m.id == "" && m.instance == nil && m.c.version(kmsg.JoinGroup) >= 4 {
		finishJoins(m.name+" asks for an id", joining{m, m.c.connection().send(m.join())})
	}
	return joining{m, m.c.park(m.join())}
}

// finishJoins learns every member's id before it notes the responses, since the leader's names them all.
func finishJoins(name string, joins ...joining) {
	responses := each(joins, func(j joining) *kmsg.JoinGroupResponse {
		response, _ := j.receive()
		joined := response.(*kmsg.JoinGroupResponse)
		if joined.ErrorCode == 0 || joined.ErrorCode == kerr.MemberIDRequired.Code {
			j.m.id, j.m.generation, j.m.elected = joined.MemberID, joined.Generation, joined.Protocol
			j.m.c.alias("member", j.m.id, fmt.Sprint(j.m.name, " ", len(j.m.c.aliases)))
		}
		return joined
	})
	for i, j := range joins {
		j.m.c.steps = append(j.m.c.steps, step{name + ": " + j.m.name, j.api, j.m.c.describe(responses[i])})
	}
}

// enter joins a group that need not wait for anyone else.
func (m *member) enter() { finishJoins("enter", m.startJoin()) }

// enterQuietly is enter for a member whose metadata names this run's topics, and so cannot be compared.
func (m *member) enterQuietly() {
	before := len(m.c.steps)
	m.enter()
	m.c.quietly(m.sync(m))
	m.awaitGroup("Stable", 1)
	m.c.steps = m.c.steps[:before]
}

func describeGroups(groups ...string) *kmsg.DescribeGroupsRequest {
	return &kmsg.DescribeGroupsRequest{Groups: groups}
}

func (m *member) awaitGroup(state string, members int) {
	m.c.until(fmt.Sprintf("the group is %s with %d members", state, members), func() bool {
		group := m.c.quietly(describeGroups(m.group)).(*kmsg.DescribeGroupsResponse).Groups[0]
		return group.State == state && len(group.Members) == members
	})
}

// formGroup makes a stable group of two.
func formGroup(leader, follower *member) {
	c := leader.c
	leader.enter()
	c.ask("sync alone", leader.sync(leader))
	second := follower.startJoin()
	leader.awaitGroup("PreparingRebalance", 2)
	finishJoins("form", leader.startJoin(), second)
	waiting := c.park(follower.sync())
	c.ask("the leader syncs", leader.sync(leader, follower))
	waiting.note("the follower syncs")
	leader.awaitGroup("Stable", 2)
}

func TestRebalanceOfTwoMembers(t *testing.T) {
	compare(t, membership, func(c *client) {
		p, a, b := c.topic("t", 1).at(0, 1), c.member("g", "a"), c.member("g", "b")
		probe := func(state string) {
			c.ask(state, a.heartbeat())
			c.ask(state, a.commit(p))
			c.ask(state, describeGroups(a.group))
		}
		b.protocols = []string{"third", "second"}
		formGroup(a, b)
		probe("stable")
		c.ask("sync again", b.sync())
		finishJoins("the follower joins unchanged", b.startJoin())

		b.metadata = []byte("changed")
		changed := b.startJoin()
		a.awaitGroup("PreparingRebalance", 2)
		probe("preparing")
		c.ask("sync while preparing", a.sync())
		finishJoins("after a change", a.startJoin(), changed)
		probe("completing")
		finishJoins("the leader joins again while completing", a.startJoin())
		c.ask("the leader forgets the follower", a.sync(a))
		c.ask("the follower gets nothing", b.sync())

		c.ask("the leader leaves", a.leave())
		probe("gone")
		finishJoins("the follower takes over", b.startJoin())
		c.ask("the last member leaves", b.leave())
		probe("empty")
		a.id = ""
		a.enter()
	})
}

func TestJoinGroupRefusals(t *testing.T) {
	compare(t, apis(kmsg.JoinGroup), func(c *client) {
		try := func(name string, edit func(*member)) { c.ask(name, with(c.member("g", "x"), edit).join()) }
		for _, when := range []string{"missing group: ", "stable group: "} {
			try(when+"unknown member", func(m *member) { m.id = "nobody" })
			try(when+"empty name", func(m *member) { m.group = "" })
			try(when+"short session", func(m *member) { m.sessionMillis = 499 })
			try(when+"long session", func(m *member) { m.sessionMillis = 1_800_001 })
			try(when+"no protocols", func(m *member) { m.protocols = nil })
			try(when+"no protocol type", func(m *member) { m.protocolType = "" })
			c.ask(when+"afterwards", describeGroups(c.name("g")))
			if when == "missing group: " {
				m := c.member("g", "m")
				m.enter()
				c.ask("sync", m.sync(m))
			}
		}
		try("another protocol type", func(m *member) { m.protocolType = "consumer" })
		try("no protocol in common", func(m *member) { m.protocols = []string{"third"} })
	})
}

func TestStrangersAndOldGenerationsAreRefused(t *testing.T) {
	compare(t, membership, func(c *client) {
		m := c.member("g", "m")
		m.enter()
		c.ask("wrong protocol", with(m.sync(m), func(r *kmsg.SyncGroupRequest) { r.Protocol = new("second") }))
		c.ask("wrong protocol type",
			with(m.sync(m), func(r *kmsg.SyncGroupRequest) { r.ProtocolType = new("consumer") }))
		c.ask("no protocol", with(m.sync(m), func(r *kmsg.SyncGroupRequest) { r.ProtocolType, r.Protocol = nil, nil }))
		c.ask("sync", m.sync(m))
		try := func(name string, edit func(*member)) {
			stranger := with(new(*m), edit)
			c.ask(name, stranger.heartbeat())
			c.ask(name, stranger.sync())
			c.ask(name, stranger.leave())
		}
		try("missing group", func(m *member) { m.group = c.name("missing") })
		try("empty group name", func(m *member) { m.group = "" })
		try("unknown member", func(m *member) { m.id = "nobody" })
		try("no member id", func(m *member) { m.id = "" })
		try("unknown instance", func(m *member) { m.id, m.instance = "nobody", new("nowhere") })
		try("wrong generation", func(m *member) { m.generation++ })
		try("after leaving", func(*member) {})
	})
}

func TestPendingMemberMayLeave(t *testing.T) {
	compare(t, nil, func(c *client) {
		m := c.member("g", "m")
		finishJoins("ask for an id", joining{m, c.park(m.join())})
		c.ask("pending", describeGroups(m.group))
		c.ask("pending", m.heartbeat())
		c.ask("pending", m.leave())
		c.ask("gone", m.join())
	})
}

func TestStaticMemberReturnsWithoutARebalance(t *testing.T) {
	compare(t, apis(kmsg.JoinGroup), func(c *client) {
		if c.version(kmsg.JoinGroup) < 5 {
			return
		}
		p, a, b := c.topic("t", 1).at(0, 1), c.member("g", "a"), c.member("g", "b")
		a.instance, b.instance = new("box-a"), new("box-b")
		formGroup(a, b)
		for _, m := range []*member{b, a} {
			before := *m
			m.id = ""
			finishJoins("returns", m.startJoin())
			c.ask(m.name+" keeps its assignment", m.sync())
			for _, request := range []kmsg.Request{
				before.join(), before.heartbeat(), before.sync(), before.commit(p), before.leave(),
			} {
				c.ask(m.name+" has fenced its old self", request)
			}
		}
		c.ask("unknown instance with a known id",
			with(a.join(), func(r *kmsg.JoinGroupRequest) { r.InstanceID = new("box-c") }))
		c.ask("still stable", describeGroups(a.group))
		c.ask("removed by instance id", &kmsg.LeaveGroupRequest{Group: a.group, Members: []kmsg.LeaveGroupRequestMember{
			{InstanceID: b.instance}, {InstanceID: new("box-c")}, {MemberID: "nobody"},
		}})
		c.ask("rebalancing", a.heartbeat())
	})
}

func TestSilentAndSlowMembersAreDropped(t *testing.T) {
	compare(t, nil, func(c *client) {
		c.use(kmsg.JoinGroup, 3) // joins in one step, so that the short session cannot end in between
		silent := c.member("silent", "silent")
		silent.sessionMillis = 500
		silent.enter()

		slow, next := c.member("slow", "slow"), c.member("slow", "next")
		slow.rebalanceMillis, next.rebalanceMillis = 10_000, 10_000 // the sync must come within it too
		slow.enter()
		c.ask("sync", slow.sync(slow))
		finishJoins("the rebalance times out", next.startJoin())
		c.ask("too late", slow.heartbeat())

		silent.awaitGroup("Empty", 0)
		c.ask("expired", silent.heartbeat())
	})
}

func TestListDescribeAndDeleteGroups(t *testing.T) {
	compare(t, apis(kmsg.ListGroups, kmsg.DescribeGroups, kmsg.DeleteGroups), func(c *client) {
		p, stable, left := c.topic("t", 1).at(0, 1), c.member("stable", "m"), c.member("left", "m")
		stable.enter()
		c.ask("sync", stable.sync(stable))
		left.enter()
		c.ask("leave", left.leave())
		c.ask("commit", commit(c.name("simple"), p))
		all := []string{stable.group, left.group, c.name("simple"), c.name("missing"), ""}

		c.ask("all", new(kmsg.ListGroupsRequest))
		for _, filter := range [][]string{{"Stable"}, {"empty", " STABLE "}, {"nonsense"}, {"Classic"}, {"consumer"}} {
			c.ask(fmt.Sprint("states ", filter), &kmsg.ListGroupsRequest{StatesFilter: filter})
			c.ask(fmt.Sprint("types ", filter), &kmsg.ListGroupsRequest{TypesFilter: filter})
		}
		c.ask("describe", &kmsg.DescribeGroupsRequest{Groups: all, IncludeAuthorizedOperations: true})
		c.ask("delete", &kmsg.DeleteGroupsRequest{Groups: append(all, left.group)})
		c.ask("afterwards", describeGroups(all...))
		c.ask("afterwards", new(kmsg.ListGroupsRequest))
		c.ask("afterwards", fetchOffsets(c.name("simple")))
	})
}
