package consumer

import (
	"cmp"

	"skerry/internal/coordinator/caller"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/coordinator/group/classic"
	"skerry/internal/coordinator/offsets"
)

// A client remembers what it was told, and says that back unless an option overrides it.
type client struct {
	*world
	id       string
	instance *string
	epoch    int32
	told     partitions // its latest assignment
	owns     partitions // the same, and what it has been told to give up but has not yet said that it has
	err      error      // of the latest response that it saw
}

func (c *client) exec(verb string, o options) {
	c.instance = cmp.Or(o.text("instance"), c.instance)
	from := caller.Member{
		Group: "g", Generation: o.number("epoch", c.epoch), MemberID: c.id, InstanceID: c.instance,
		Version: int16(o.number("version", 9)),
	}
	if o.has("anonymous") {
		from.MemberID, from.Generation = "", -1
	}
	switch verb {
	case "join":
		c.epoch, c.told, c.owns = 0, nil, nil
		c.beat(o)
	case "beat":
		c.beat(o)
	case "leave":
		o["epoch"], c.told, c.owns = cmp.Or(o["epoch"], "-1"), nil, nil
		c.beat(o)
	case "commit":
		var records []offsets.Record
		for _, p := range c.parse(o.list("to")) {
			records = append(records, offsets.Record{Key: offsets.Key{Partition: p.index}, TopicID: p.topic})
		}
		c.printf("%s", outcome(c.machine.AdmitCommit(from, o.has("transactional"), records)))
	case "fetch":
		memberID := &from.MemberID
		if o.has("anonymous") {
			memberID = nil
		}
		c.printf("%s", outcome(c.machine.AdmitFetch("g", memberID, from.Generation)))
	default:
		c.execClassic(verb, from, o)
	}
}

// beat lets go of what was revoked and says so, unless it is "quiet". With "lost", it never sees the response.
func (c *client) beat(o options) {
	req := &kmsg.ConsumerGroupHeartbeatRequest{
		Version: int16(o.number("version", 1)), Group: *cmp.Or(o.text("group"), new("g")),
		MemberID:    *cmp.Or(o.text("id"), &c.id),
		MemberEpoch: o.number("epoch", c.epoch), InstanceID: c.instance, RackID: o.text("rack"),
		RebalanceTimeoutMillis: unchanged,
		SubscribedTopicNames:   o.list("topics"), SubscribedTopicRegex: o.text("regex"),
		ServerAssignor: o.text("assignor"),
	}
	if req.MemberEpoch == joinEpoch || o.has("full") {
		req.RebalanceTimeoutMillis = o.number("rebalance", 30_000)
	}
	if o.has("owns") {
		c.told = c.parse(o.list("owns"))
	}
	if !o.has("quiet") {
		c.owns, req.Topics = c.told, []kmsg.ConsumerGroupHeartbeatRequestTopic{}
		for id, inTopic := range c.owns.byTopic() {
			req.Topics = append(req.Topics,
				kmsg.ConsumerGroupHeartbeatRequestTopic{TopicID: id, Partitions: inTopic.indexes()})
		}
	}
	step, resp, err := c.machine.Heartbeat(c.now, caller.Client{ID: "client"}, req,
		c.match(req.Group, req.SubscribedTopicRegex))
	if err == nil && !c.store(step) {
		err = kerr.CoordinatorNotAvailable
	}
	if o.has("lost") {
		return
	}
	c.err = err
	if err != nil {
		c.printf("%s", outcome(err))
		return
	}
	c.id, c.epoch = *resp.MemberID, resp.MemberEpoch
	if resp.Assignment == nil {
		c.printf("epoch %d", c.epoch)
		return
	}
	var told []partition
	for _, t := range resp.Assignment.Topics {
		told = appendTopic(told, t.TopicID, t.Partitions)
	}
	c.receive(setOf(told))
}

func (c *client) receive(told partitions) {
	c.told, c.owns = told, c.owns.plus(told)
	c.printf("epoch %d, assigned %s", c.epoch, c.show(told))
}

func (c *client) execClassic(verb string, from caller.Member, o options) {
	switch verb {
	case "classic-member": // of a group that is still classic
		if c.classic == nil {
			c.classic = &classic.Snapshot{Generation: 5, Protocol: "range"}
		}
		c.epoch, c.told = 5, c.parse(o.list("owns"))
		req := c.joinRequest(o)
		m := classic.MemberOf(caller.Client{}, req)
		m.Assignment = (&kmsg.ConsumerMemberAssignment{
			Topics: c.named(c.told), UserData: []byte(o["userdata"]),
		}).AppendTo(nil)
		c.classic.ProtocolType, c.classic.Members = req.ProtocolType, append(c.classic.Members, m)
	case "classic-join":
		step, resp := c.machine.Join(c.now, caller.Client{ID: "client"}, c.joinRequest(o))
		c.err = kerr.ErrorForCode(resp.ErrorCode)
		if step != nil && !c.store(step) {
			c.err = kerr.CoordinatorNotAvailable
		}
		if c.err == nil {
			c.id, c.epoch = resp.MemberID, resp.Generation
		}
		c.printf("%s, %q in generation %d", outcome(c.err), resp.MemberID, resp.Generation)
	case "classic-sync":
		resp := c.machine.Sync(c.now, &kmsg.SyncGroupRequest{
			Group: "g", Generation: from.Generation, MemberID: c.id, InstanceID: c.instance,
			Protocol: o.text("protocol"),
		})
		if c.err = kerr.ErrorForCode(resp.ErrorCode); c.err == nil {
			c.receive(c.readAssignment(resp.MemberAssignment))
		} else {
			c.printf("%s", outcome(c.err))
		}
	case "classic-beat":
		c.err = c.machine.ClassicHeartbeat(c.now, from)
		c.printf("%s", outcome(c.err))
	case "classic-leave":
		c.told, c.owns = nil, nil
		leaver := kmsg.LeaveGroupRequestMember{
			MemberID: from.MemberID, InstanceID: c.instance, Reason: o.text("reason"),
		}
		step, resp := c.machine.Leave(c.now,
			&kmsg.LeaveGroupRequest{Version: 5, Group: "g", Members: []kmsg.LeaveGroupRequestMember{leaver}})
		c.store(step)
		c.printf("%s", outcome(kerr.ErrorForCode(resp.Members[0].ErrorCode)))
	default:
		c.t.Fatalf("unknown verb %q", verb)
	}
}

// joinRequest is that of a cooperative consumer, unless it is "eager" and gives up everything first.
func (c *client) joinRequest(o options) *kmsg.JoinGroupRequest {
	if o.has("eager") {
		c.told = nil
	}
	c.owns = c.told
	subscription := kmsg.ConsumerMemberMetadata{Version: 1, Topics: o.list("topics")}
	for _, t := range c.named(c.owns) {
		subscription.OwnedPartitions = append(subscription.OwnedPartitions,
			kmsg.ConsumerMemberMetadataOwnedPartition(t))
	}
	metadata := subscription.AppendTo(nil)
	if o.has("malformed") {
		metadata = metadata[:3]
	}
	return &kmsg.JoinGroupRequest{
		Version: 9, Group: "g", MemberID: *cmp.Or(o.text("id"), &c.id), InstanceID: c.instance,
		SessionTimeoutMillis: 45_000, RebalanceTimeoutMillis: 30_000,
		ProtocolType: cmp.Or(o["type"], "consumer"),
		Protocols:    []kmsg.JoinGroupRequestProtocol{{Name: cmp.Or(o["protocol"], "range"), Metadata: metadata}},
	}
}

func (w *world) named(s partitions) (topics []kmsg.ConsumerMemberAssignmentTopic) {
	for name, inTopic := range s.byName(w) {
		topics = append(topics, kmsg.ConsumerMemberAssignmentTopic{Topic: name, Partitions: inTopic.indexes()})
	}
	return topics
}

func (w *world) readAssignment(encoded []byte) partitions {
	var assignment kmsg.ConsumerMemberAssignment
	if err := assignment.ReadFrom(encoded); err != nil {
		w.t.Fatal(err)
	}
	var list []partition
	for _, t := range assignment.Topics {
		list = appendTopic(list, w.topics[t.Topic].id, t.Partitions)
	}
	return setOf(list)
}
