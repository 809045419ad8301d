//go:build conformance

package differential

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

var consumerProtocol = apis(kmsg.ConsumerGroupHeartbeat, kmsg.ConsumerGroupDescribe)

// consumer is a client's side of a group of KIP-848.
type consumer struct {
	c         *client
	group, id string
	instance  *string
	epoch     int32
	topics    []string
	assigned  []kmsg.ConsumerGroupHeartbeatRequestTopic
}

func (c *client) consumer(id string, topics ...topic) *consumer {
	return &consumer{c: c, group: c.name("g"), id: id, topics: each(topics, func(t topic) string { return t.name })}
}

// heartbeat says that nothing has changed.
func (m consumer) heartbeat() *kmsg.ConsumerGroupHeartbeatRequest {
	return &kmsg.ConsumerGroupHeartbeatRequest{
		Group: m.group, MemberID: m.id, MemberEpoch: m.epoch, InstanceID: m.instance, RebalanceTimeoutMillis: -1,
	}
}

// acknowledge says that the member owns what it was assigned.
func (m consumer) acknowledge() *kmsg.ConsumerGroupHeartbeatRequest {
	return with(m.heartbeat(), func(r *kmsg.ConsumerGroupHeartbeatRequest) {
		r.Topics = append([]kmsg.ConsumerGroupHeartbeatRequestTopic{}, m.assigned...)
	})
}

// join asks for the range assignor, whose result does not depend on the order of a hash table.
func (m consumer) join() *kmsg.ConsumerGroupHeartbeatRequest {
	m.epoch, m.assigned = 0, nil
	return with(m.acknowledge(), func(r *kmsg.ConsumerGroupHeartbeatRequest) {
		r.RebalanceTimeoutMillis, r.SubscribedTopicNames, r.ServerAssignor = 120_000, m.topics, new("range")
	})
}

func (m consumer) atEpoch(epoch int32) consumer {
	m.epoch = epoch
	return m
}

func (m consumer) commit(p partition) *kmsg.OffsetCommitRequest {
	return member{group: m.group, id: m.id, generation: m.epoch}.commit(p)
}

func (m consumer) describe() *kmsg.ConsumerGroupDescribeRequest {
	return &kmsg.ConsumerGroupDescribeRequest{Groups: []string{m.group}}
}

// send follows the answer as a client would, and looks at the group afterwards.
func (m *consumer) send(name string, request *kmsg.ConsumerGroupHeartbeatRequest) {
	response := m.c.ask(name, request).(*kmsg.ConsumerGroupHeartbeatResponse)
	if response.ErrorCode == 0 {
		m.epoch = response.MemberEpoch
	}
	if response.Assignment != nil {
		m.assigned = each(response.Assignment.Topics,
			func(t kmsg.ConsumerGroupHeartbeatResponseAssignmentTopic) kmsg.ConsumerGroupHeartbeatRequestTopic {
				return kmsg.ConsumerGroupHeartbeatRequestTopic(t)
			})
	}
	m.c.ask("after "+name, m.describe())
}

func TestPartitionMovesOnlyOnceItsOwnerHasLetGo(t *testing.T) {
	compare(t, consumerProtocol, func(c *client) {
		t := c.topic("t", 2)
		a, b := c.consumer("a", t), c.consumer("b", t)
		a.send("a joins", a.join())
		a.send("nothing has changed", a.heartbeat())
		b.send("b joins", b.join())
		a.send("a is told to revoke", a.heartbeat())
		b.send("b waits", b.heartbeat())
		previous := *a
		a.send("a has revoked", a.acknowledge())
		b.send("b gets its partition", b.heartbeat())

		for _, epoch := range []int32{previous.epoch, a.epoch, a.epoch + 1, -1} {
			for index := range int32(2) {
				c.ask(fmt.Sprintf("commit of partition %d at epoch %d", index, epoch),
					a.atEpoch(epoch).commit(t.p(index)))
			}
			c.ask(fmt.Sprint("offsets at epoch ", epoch), with(fetchOffsets(a.group), func(r *kmsg.OffsetFetchRequest) {
				r.Groups[0].MemberID, r.Groups[0].MemberEpoch = &a.id, epoch
			}))
		}
		c.use(kmsg.OffsetCommit, 8)
		c.ask("too old a commit", a.commit(t.p(0)))

		a.send("the previous epoch, owning a subset", previous.acknowledge())
		a.send("the previous epoch, owning too much",
			with(previous.acknowledge(), func(r *kmsg.ConsumerGroupHeartbeatRequest) {
				r.Topics = []kmsg.ConsumerGroupHeartbeatRequestTopic{{TopicID: t.id, Partitions: []int32{0, 1}}}
			}))
		a.send("the previous epoch, not saying", previous.heartbeat())
		a.send("a later epoch", a.atEpoch(a.epoch+1).heartbeat())
		b.send("empty means no topics",
			with(b.heartbeat(), func(r *kmsg.ConsumerGroupHeartbeatRequest) { r.SubscribedTopicNames = []string{} }))
		b.send("b leaves", b.atEpoch(-1).heartbeat())
		a.send("a takes over", a.heartbeat())
		a.send("a leaves", a.atEpoch(-1).heartbeat())
	})
}

func TestConsumerHeartbeatRefusals(t *testing.T) {
	compare(t, consumerProtocol, func(c *client) {
		type request = kmsg.ConsumerGroupHeartbeatRequest
		m := c.consumer("m", c.topic("t", 1))
		c.ask("missing group", m.atEpoch(1).heartbeat())
		c.ask("leaving a missing group", m.atEpoch(-1).heartbeat())
		try := func(name string, edit func(*request)) { c.ask(name, with(m.join(), edit)) }
		try("empty group name", func(r *request) { r.Group = "" })
		try("empty instance id", func(r *request) { r.InstanceID = new("") })
		try("empty rack", func(r *request) { r.RackID = new("") })
		try("no rebalance timeout", func(r *request) { r.RebalanceTimeoutMillis = -1 })
		try("owned partitions are null", func(r *request) { r.Topics = nil })
		try("no subscription", func(r *request) { r.SubscribedTopicNames = nil })
		try("unknown assignor", func(r *request) { r.ServerAssignor = new("other") })
		try("static leave without an instance", func(r *request) { r.MemberEpoch = -2 })
		try("impossible epoch", func(r *request) { r.MemberEpoch = -3 })
		m.send("join", m.join())
		try("unknown member", func(r *request) { r.MemberID, r.MemberEpoch = "nobody", 1 })
		try("bad regular expression", func(r *request) { r.SubscribedTopicRegex = new("(") })
		try("no member id", func(r *request) { r.MemberID, r.Group = "", c.name("other") })
	})
}

func TestStaticConsumerKeepsItsPartitions(t *testing.T) {
	compare(t, consumerProtocol, func(c *client) {
		t := c.topic("t", 2)
		old, next := c.consumer("old", t), c.consumer("next", t)
		old.instance, next.instance = new("box"), new("box")
		old.send("join", old.join())
		next.send("the instance is still in use", next.join())
		old.send("leave for a while", old.atEpoch(-2).heartbeat())
		next.send("return", next.join())
		old.send("fenced", old.atEpoch(next.epoch).heartbeat())
		c.ask("removed by an operator", &kmsg.LeaveGroupRequest{
			Group: old.group, Members: []kmsg.LeaveGroupRequestMember{{InstanceID: old.instance}},
		})
		next.send("gone", next.heartbeat())
	})
}

func TestConsumerGroupInTheOlderAdminAPIs(t *testing.T) {
	compare(t, apis(kmsg.DescribeGroups, kmsg.ListGroups), func(c *client) {
		t := c.topic("t", 1)
		m := c.consumer("m", t)
		m.send("join", m.join())
		c.ask("commit", m.commit(t.p(0)))
		c.ask("a classic group", commit(c.name("classic"), t.p(0)))
		c.ask("counts as missing", describeGroups(m.group))
		c.ask("describe", &kmsg.ConsumerGroupDescribeRequest{
			Groups: []string{m.group, c.name("classic"), c.name("missing"), ""}, IncludeAuthorizedOperations: true,
		})
		for _, when := range []string{"active", "empty"} {
			c.ask(when, new(kmsg.ListGroupsRequest))
			c.ask(when, &kmsg.ListGroupsRequest{TypesFilter: []string{"Consumer"}})
			c.ask(when, deleteOffsets(m.group, t.p(0)))
			c.ask(when, &kmsg.DeleteGroupsRequest{Groups: []string{m.group}})
			m.send("leave", m.atEpoch(-1).heartbeat())
		}
	})
}
