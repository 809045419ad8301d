//go:build conformance

package differential

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

var shareDelivery = apis(kmsg.ShareFetch, kmsg.ShareAcknowledge)

// The types of acknowledgement.
const (
	gap = iota
	accept
	release
	reject
	renew
)

// sharer is a client's side of a share group, on one topic.
type sharer struct {
	c              *client
	group, id      string
	topic          topic
	epoch, session int32
}

func (c *client) sharer(id string, t topic) *sharer {
	return &sharer{c: c, group: c.name("g"), id: id, topic: t}
}

// configureGroup sets "name=value" on a group.
func configureGroup(group string, settings ...string) *kmsg.IncrementalAlterConfigsRequest {
	return &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: group,
		Configs: each(settings, func(text string) (config kmsg.IncrementalAlterConfigsRequestResourceConfig) {
			if config.Name, config.Value = setting(text); config.Value == nil {
				config.Op = kmsg.IncrementalAlterConfigOpDelete
			}
			return config
		}),
	}}}
}

// queue has a member join a group that starts at the earliest record.
func (c *client) queue(t topic, settings ...string) *sharer {
	m := c.sharer("a", t)
	c.change("settings", configureGroup(m.group, append(settings, "share.auto.offset.reset=earliest")...))
	return m.joined()
}

func (m sharer) heartbeat(epoch int32) *kmsg.ShareGroupHeartbeatRequest {
	request := &kmsg.ShareGroupHeartbeatRequest{GroupID: m.group, MemberID: m.id, MemberEpoch: epoch}
	if epoch == 0 {
		request.SubscribedTopicNames = []string{m.topic.name}
	}
	return request
}

// joined waits for an assignment, which Kafka gives only once it has set the partitions up.
func (m *sharer) joined() *sharer {
	m.c.until("the member has its partitions", func() bool {
		response := m.c.quietly(m.heartbeat(m.epoch)).(*kmsg.ShareGroupHeartbeatResponse)
		m.epoch = response.MemberEpoch
		return response.Assignment != nil && len(response.Assignment.TopicPartitions) > 0
	})
	return m
}

type ack = kmsg.ShareFetchRequestTopicPartitionAcknowledgementBatch

func acks(first, last int64, types ...int8) ack {
	return ack{FirstOffset: first, LastOffset: last, AcknowledgeTypes: types}
}

func (m *sharer) nextEpoch() int32 {
	m.session++
	return m.session - 1
}

// fetch waits long enough for Kafka to load a partition.
func (m *sharer) fetch(batches ...ack) *kmsg.ShareFetchRequest {
	return &kmsg.ShareFetchRequest{
		GroupID: &m.group, MemberID: &m.id, ShareSessionEpoch: m.nextEpoch(),
		MaxWaitMillis: 10_000, MinBytes: 1, MaxBytes: 1 << 20, MaxRecords: 100, BatchSize: 100,
		Topics: []kmsg.ShareFetchRequestTopic{
			{
				TopicID:    m.topic.id,
				Partitions: []kmsg.ShareFetchRequestTopicPartition{{AcknowledgementBatches: batches}},
			},
		},
	}
}

// peek is a fetch that is expected to find nothing.
func (m *sharer) peek(batches ...ack) *kmsg.ShareFetchRequest {
	return with(m.fetch(batches...), func(r *kmsg.ShareFetchRequest) { r.MaxWaitMillis = 100 })
}

func (m *sharer) acknowledge(batches ...ack) *kmsg.ShareAcknowledgeRequest {
	return &kmsg.ShareAcknowledgeRequest{
		GroupID: &m.group, MemberID: &m.id, ShareSessionEpoch: m.nextEpoch(),
		Topics: []kmsg.ShareAcknowledgeRequestTopic{{TopicID: m.topic.id,
			Partitions: []kmsg.ShareAcknowledgeRequestTopicPartition{{
				AcknowledgementBatches: each(batches,
					func(a ack) kmsg.ShareAcknowledgeRequestTopicPartitionAcknowledgementBatch {
						return kmsg.ShareAcknowledgeRequestTopicPartitionAcknowledgementBatch(a)
					}),
			}}}},
	}
}

func (m *sharer) close(batches ...ack) *kmsg.ShareAcknowledgeRequest {
	defer func() { m.session = 0 }()
	return with(m.acknowledge(batches...), func(r *kmsg.ShareAcknowledgeRequest) { r.ShareSessionEpoch = -1 })
}

func describeShareOffsets(group string, partitions ...partition) *kmsg.DescribeShareGroupOffsetsRequest {
	g := kmsg.DescribeShareGroupOffsetsRequestGroup{GroupID: group}
	byTopic(partitions, func(t topic, run []partition) {
		g.Topics = append(g.Topics,
			kmsg.DescribeShareGroupOffsetsRequestGroupTopic{Topic: t.name, Partitions: indexes(run)})
	})
	return &kmsg.DescribeShareGroupOffsetsRequest{Groups: []kmsg.DescribeShareGroupOffsetsRequestGroup{g}}
}

func alterShareOffsets(group string, partitions ...partition) *kmsg.AlterShareGroupOffsetsRequest {
	request := &kmsg.AlterShareGroupOffsetsRequest{GroupID: group}
	byTopic(partitions, func(t topic, run []partition) {
		request.Topics = append(request.Topics, kmsg.AlterShareGroupOffsetsRequestTopic{
			Topic: t.name,
			Partitions: each(run, func(p partition) kmsg.AlterShareGroupOffsetsRequestTopicPartition {
				return kmsg.AlterShareGroupOffsetsRequestTopicPartition{Partition: p.index, StartOffset: p.at}
			}),
		})
	})
	return request
}

func deleteShareOffsets(group string, topics ...topic) *kmsg.DeleteShareGroupOffsetsRequest {
	return &kmsg.DeleteShareGroupOffsetsRequest{GroupID: group,
		Topics: each(topics, func(t topic) kmsg.DeleteShareGroupOffsetsRequestTopic {
			return kmsg.DeleteShareGroupOffsetsRequestTopic{Topic: t.name}
		})}
}

func TestShareDelivery(t *testing.T) {
	compare(t, shareDelivery, func(c *client) {
		t := c.topic("t", 1)
		c.fill(t.p(0), values("0", "1", "2"), values("3", "4").compressed(zstdCodec), values("5"))
		a := c.queue(t, "share.delivery.count.limit=3", "share.record.lock.duration.ms=60000")
		b := c.sharer("b", t).joined()
		c.ask("a batch is not split", with(a.fetch(), func(r *kmsg.ShareFetchRequest) { r.MaxRecords = 2 }))
		c.ask("b gets the rest", b.fetch())
		c.ask("nothing is left", a.peek())
		c.ask("another's records", a.acknowledge(acks(3, 4, accept)))
		c.ask("one of each", a.acknowledge(acks(0, 2, accept, release, reject)))
		c.ask("below the start", a.acknowledge(acks(0, 0, accept)))
		c.ask("released already", a.acknowledge(acks(1, 1, accept)))
		c.ask("rejected already", a.acknowledge(acks(2, 2, accept)))
		c.ask("past the end", b.acknowledge(acks(5, 9, accept)))
		c.ask("second delivery", b.fetch())
		c.ask("all or nothing", b.acknowledge(acks(1, 1, accept), acks(2, 2, accept)))
		c.ask("release", b.acknowledge(acks(1, 1, release), acks(3, 3, gap)))
		c.ask("last delivery", a.fetch())
		c.ask("given up", a.peek(acks(1, 1, release)))
		c.ask("offsets", describeShareOffsets(a.group))
		c.ask("closing releases the rest", b.close(acks(4, 4, accept)))
		c.ask("after the close", a.fetch())
		c.ask("an acknowledgement in a fetch", a.peek(acks(5, 5, accept)))
		c.ask("never delivered", a.acknowledge(acks(6, 6, accept)))
		c.ask("offsets at the end", describeShareOffsets(a.group))
	})
}

func TestShareRecordLimitAndRenewal(t *testing.T) {
	compare(t, nil, func(c *client) {
		t := c.topic("t", 1)
		c.fill(t.p(0), values("0", "1", "2"))
		m := c.queue(t, "share.record.lock.duration.ms=50000")
		exactly := func(r *kmsg.ShareFetchRequest) { r.MaxRecords, r.ShareAcquireMode = 2, 1 }
		renews := func(r *kmsg.ShareAcknowledgeRequest) { r.IsRenewAck = true }
		c.ask("no bytes", with(m.fetch(), func(r *kmsg.ShareFetchRequest) { r.MaxBytes, r.MaxWaitMillis = 0, 100 }))
		c.ask("two of three", with(m.fetch(), exactly))
		c.ask("renew", with(m.acknowledge(acks(0, 1, renew, accept)), renews))
		c.ask("renew unannounced", m.acknowledge(acks(0, 0, renew)))
		c.ask("renew in a fetch", with(m.fetch(acks(0, 0, renew)), func(r *kmsg.ShareFetchRequest) {
			r.IsRenewAck, r.MaxWaitMillis, r.MinBytes, r.MaxBytes, r.MaxRecords, r.BatchSize = true, 0, 0, 0, 0, 0
		}))
		c.ask("the third", with(m.fetch(), exactly))
		c.change("forbid renewal", configureGroup(m.group, "share.renew.acknowledge.enable=false"))
		c.ask("renewal is off", with(m.acknowledge(acks(0, 0, renew)), renews))
		c.ask("a renewal that also fetches",
			with(m.fetch(acks(0, 0, renew)), func(r *kmsg.ShareFetchRequest) { r.IsRenewAck = true }))
	})
}

func TestShareSessions(t *testing.T) {
	compare(t, shareDelivery, func(c *client) {
		t := c.topic("t", 1)
		c.fill(t.p(0), values("0", "1", "2"))
		m := c.queue(t)
		at := func(session int32) *sharer {
			return &sharer{c: c, group: m.group, id: m.id, topic: t, session: session}
		}
		c.ask("no session", at(1).peek())
		c.ask("no session to acknowledge in", at(1).acknowledge())
		c.ask("no session to close", at(0).close())
		c.ask("an acknowledgement cannot open one", at(0).acknowledge())
		c.ask("nor come with the opening", at(0).peek(acks(0, 0, accept)))
		c.ask("no group", with(at(0).peek(), func(r *kmsg.ShareFetchRequest) { r.GroupID = nil }))
		c.ask("no member", with(at(0).peek(), func(r *kmsg.ShareFetchRequest) { r.MemberID = new("") }))
		c.ask("open", m.fetch())
		c.ask("wrong epoch", at(7).peek())
		c.ask("wrong epoch to acknowledge", at(7).acknowledge())
		for i, batches := range [][]ack{
			{acks(1, 0, accept)}, {acks(1, 2, accept), acks(0, 0, accept)}, {acks(0, 0)}, {acks(0, 2, accept, accept)},
			{acks(0, 0, 5)},
		} {
			c.ask(fmt.Sprint("malformed ", i), m.acknowledge(batches...))
		}
		c.ask("unknown topic", with(m.acknowledge(acks(0, 0, accept)), func(r *kmsg.ShareAcknowledgeRequest) {
			r.Topics[0].TopicID = c.missingTopic().id
		}))
		c.ask("unknown partition", with(m.acknowledge(acks(0, 0, accept)), func(r *kmsg.ShareAcknowledgeRequest) {
			r.Topics[0].Partitions[0].Partition = 9
		}))

		c.fill(t.p(0), values("3"))
		c.ask("the session remembers", with(m.fetch(), func(r *kmsg.ShareFetchRequest) { r.Topics = nil }))
		c.fill(t.p(0), values("4"))
		c.ask("and forgets", with(m.peek(), func(r *kmsg.ShareFetchRequest) {
			r.Topics, r.ForgottenTopicsData =
				nil, []kmsg.ShareFetchRequestForgottenTopicsData{{TopicID: t.id, Partitions: []int32{0}}}
		}))
		c.ask("close in a fetch",
			with(m.peek(acks(0, 3, accept)), func(r *kmsg.ShareFetchRequest) { r.ShareSessionEpoch = -1 }))
		c.ask("closed", m.peek())
		c.ask("fetch an unknown topic", c.sharer("b", c.missingTopic()).peek())
		c.ask("fetch an unknown partition",
			with(c.sharer("c", t).peek(), func(r *kmsg.ShareFetchRequest) { r.Topics[0].Partitions[0].Partition = 9 }))
	})
}

func TestShareMembership(t *testing.T) {
	compare(t, nil, func(c *client) {
		type request = kmsg.ShareGroupHeartbeatRequest
		t := c.topic("t", 2)
		m := c.sharer("a", t)
		try := func(name string, edit func(*request)) { c.ask(name, with(m.heartbeat(0), edit)) }
		c.ask("missing group", m.heartbeat(1))
		c.ask("leaving a missing group", m.heartbeat(-1))
		try("empty group name", func(r *request) { r.GroupID = "" })
		try("empty member id", func(r *request) { r.MemberID = "" })
		try("empty rack", func(r *request) { r.RackID = new("") })
		try("no subscription", func(r *request) { r.SubscribedTopicNames = nil })
		try("impossible epoch", func(r *request) { r.MemberEpoch = -2 })
		c.ask("join", m.heartbeat(0))
		m.joined()
		c.ask("nothing has changed", m.heartbeat(m.epoch))
		try("all is stated again", func(r *request) { r.MemberEpoch, r.RackID = m.epoch, new("r") })
		try("unknown member", func(r *request) { r.MemberID, r.MemberEpoch = "nobody", 1 })
		c.ask("a later epoch", m.heartbeat(m.epoch+1))

		classic := c.name("classic")
		c.ask("a classic group", commit(classic, t.p(0)))
		try("the id of a classic group", func(r *request) { r.GroupID = classic })
		c.ask("commit under its id", commit(m.group, t.p(0)))
		c.ask("its committed offsets", fetchOffsets(m.group))
		c.ask("delete committed offsets", deleteOffsets(m.group, t.p(0)))
		c.ask("join it as a consumer group", c.consumer("k", t).join())
		c.ask("join it as a classic group", &kmsg.JoinGroupRequest{
			Group: m.group, SessionTimeoutMillis: 10_000, ProtocolType: "consumer",
			Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "range"}},
		})
		c.ask("describe it as a classic group", describeGroups(m.group))
		c.ask("describe it as a consumer group", c.consumer("k", t).describe())
		for _, when := range []string{"active", "empty"} {
			c.ask(when, &kmsg.ShareGroupDescribeRequest{
				GroupIDs: []string{m.group, classic, c.name("missing"), ""}, IncludeAuthorizedOperations: true,
			})
			c.ask(when, new(kmsg.ListGroupsRequest))
			c.ask(when, &kmsg.ListGroupsRequest{TypesFilter: []string{"Share"}})
			c.ask(when, &kmsg.DeleteGroupsRequest{Groups: []string{m.group}})
			c.ask("leave", m.heartbeat(-1))
		}
		c.ask("the id is free", commit(m.group, t.p(0)))
	})
}

func TestShareOffsets(t *testing.T) {
	compare(t, apis(kmsg.DescribeShareGroupOffsets), func(c *client) {
		t, other, missing := c.topic("t", 1), c.topic("other", 1), c.missingTopic()
		c.fill(t.p(0), values("0", "1"), values("2", "3"))
		m := c.sharer("a", t)
		c.ask("missing group", describeShareOffsets(m.group))
		c.ask("missing group, by name", describeShareOffsets(m.group, t.p(0), missing.p(0)))
		c.ask("delete in a missing group", deleteShareOffsets(m.group, t))
		c.ask("no group id", alterShareOffsets("", t.p(0)))
		c.ask("no group id to delete in", deleteShareOffsets("", t))
		c.ask("alter makes the group", alterShareOffsets(m.group, t.at(0, 1), t.at(9, 0), missing.p(0)))
		c.ask("altered", describeShareOffsets(m.group))
		c.ask("altered, by name", describeShareOffsets(m.group, t.p(0), other.p(0)))
		c.ask("from within a batch", m.joined().fetch())
		c.ask("out of order", m.acknowledge(acks(2, 2, accept)))
		c.ask("lag", describeShareOffsets(m.group))
		c.ask("alter while in use", alterShareOffsets(m.group, t.p(0)))
		c.ask("delete while in use", deleteShareOffsets(m.group, t))
		c.ask("close", m.close())
		c.ask("leave", m.heartbeat(-1))
		c.ask("delete", deleteShareOffsets(m.group, t, other, missing))
		c.ask("deleted", describeShareOffsets(m.group))
		c.ask("a classic group", commit(c.name("classic"), t.p(0)))
		c.ask("alter a classic group", alterShareOffsets(c.name("classic"), t.p(0)))
	})
}

func TestDeadLetters(t *testing.T) {
	compare(t, nil, func(c *client) {
		t, dead := c.topic("t", 1), c.topic("dead", 1, "errors.deadletterqueue.group.enable=true")
		c.fill(t.p(0), values("0", "1"))
		m := c.queue(t, "errors.deadletterqueue.topic.name="+dead.name,
			"errors.deadletterqueue.copy.record.enable=true", "share.delivery.count.limit=2")
		c.ask("first delivery", m.fetch())
		c.ask("second delivery", m.fetch(acks(0, 1, reject, release)))
		c.ask("given up", m.acknowledge(acks(1, 1, release)))
		var letters []string
		c.until("both letters are written", func() bool {
			p := c.quietly(fetch(dead.p(0))).(*kmsg.FetchResponse).Topics[0].Partitions[0]
			c.must(kerr.ErrorForCode(p.ErrorCode))
			letters = nil
			for _, b := range c.splitBatches(p.RecordBatches).Batches {
				for _, r := range b.Records {
					letters = append(letters, fmt.Sprintf("%s=%s %s", r.Key, r.Value, r.Headers))
				}
			}
			return len(letters) == 2
		})
		c.observe("letters", letters)
	})
}

func TestGroupSettings(t *testing.T) {
	compare(t, apis(kmsg.IncrementalAlterConfigs), func(c *client) {
		group := c.name("g")
		describe := func(id string) *kmsg.DescribeConfigsRequest {
			return &kmsg.DescribeConfigsRequest{
				IncludeSynonyms: true, Resources: []kmsg.DescribeConfigsRequestResource{
					{ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: id},
				},
			}
		}
		c.ask("defaults", describe(group))
		c.ask("no id", describe(""))
		c.ask("no id to alter", configureGroup("", "share.isolation.level=read_committed"))
		for _, bad := range []string{
			"unknown=1", "share.auto.offset.reset=none", "share.auto.offset.reset=by_duration:1h",
			"share.auto.offset.reset=by_duration:PT",
			"share.delivery.count.limit=1", "share.delivery.count.limit=11", "share.record.lock.duration.ms=1000",
			"share.isolation.level=x",
			"consumer.session.timeout.ms=10", "errors.deadletterqueue.topic.name=__x",
		} {
			c.ask(bad, configureGroup(group, bad))
		}
		c.change("set", configureGroup(group, "share.auto.offset.reset=by_duration:P1DT2.5S",
			"share.heartbeat.interval.ms=7000", "consumer.heartbeat.interval.ms=6000"))
		c.ask("set", describe(group))
		c.ask("list", &kmsg.ListConfigResourcesRequest{ResourceTypes: []int8{int8(kmsg.ConfigResourceTypeGroupConfig)}})
		c.ask("a consumer group follows them", c.consumer("m", c.topic("t", 1)).join())
		c.change("unset", configureGroup(group, "share.heartbeat.interval.ms"))
		c.ask("unset", describe(group))
	})
}
