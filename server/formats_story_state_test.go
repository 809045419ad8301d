package server_test

import (
	"cmp"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/protocol"
)

func (s *story) setUpAccess() {
	s.alterUser(upsertion("alice", 1, "wonderland"), nil)
	s.alterUser(upsertion("alice", 2, "wonderland"), nil)
	s.alterUser(upsertion("bob", 1, "builder"), nil)
	s.alterUser(deletion("bob", 1), nil)

	acls := []kmsg.CreateACLsRequestCreation{
		{
			ResourceType: kmsg.ACLResourceTypeTopic, ResourceName: "ev",
			ResourcePatternType: kmsg.ACLResourcePatternTypePrefixed, Operation: kmsg.ACLOperationAll,
		},
		{
			ResourceType: kmsg.ACLResourceTypeTopic, ResourceName: "events", Operation: kmsg.ACLOperationWrite,
			PermissionType: kmsg.ACLPermissionTypeDeny,
		},
		{
			ResourceType: kmsg.ACLResourceTypeGroup, ResourceName: "*", Operation: kmsg.ACLOperationRead,
			Host: "192.0.2.7",
		},
		{ResourceType: kmsg.ACLResourceTypeTransactionalId, ResourceName: "open", Operation: kmsg.ACLOperationDescribe},
		{
			ResourceType: kmsg.ACLResourceTypeCluster, ResourceName: "kafka-cluster",
			Operation: kmsg.ACLOperationDescribeConfigs,
		},
		// deleted below
		{ResourceType: kmsg.ACLResourceTypeTopic, ResourceName: "orders", Operation: kmsg.ACLOperationRead},
	}
	for _, a := range acls {
		a.Principal, a.Host = "User:alice", cmp.Or(a.Host, "*")
		a.ResourcePatternType, a.PermissionType = cmp.Or(a.ResourcePatternType, kmsg.ACLResourcePatternTypeLiteral),
			cmp.Or(a.PermissionType, kmsg.ACLPermissionTypeAllow)
		s.expect(a, request[*kmsg.CreateACLsResponse](s.operator, 3,
			&kmsg.CreateACLsRequest{Creations: []kmsg.CreateACLsRequestCreation{a}}).Results[0].ErrorCode, nil)
	}
	request[*kmsg.DeleteACLsResponse](s.operator, 3, &kmsg.DeleteACLsRequest{Filters: []kmsg.DeleteACLsRequestFilter{{
		ResourceType: kmsg.ACLResourceTypeTopic, ResourceName: new("orders"),
		ResourcePatternType: kmsg.ACLResourcePatternTypeAny, Operation: kmsg.ACLOperationAny,
		PermissionType: kmsg.ACLPermissionTypeAny,
	}}})

	s.limitProducers(5e9)
	s.expect("a quota",
		request[*kmsg.AlterClientQuotasResponse](s.operator, 1,
			&kmsg.AlterClientQuotasRequest{Entries: []kmsg.AlterClientQuotasRequestEntry{{
				Entity: []kmsg.AlterClientQuotasRequestEntryEntity{
					{Type: "user", Name: new("alice")}, {Type: "client-id", Name: new("sensor")},
				},
				Ops: []kmsg.AlterClientQuotasRequestEntryOp{
					{Key: "producer_byte_rate", Value: 1000}, {Key: "consumer_byte_rate", Value: 2000},
				},
			}}}).Entries[0].ErrorCode, nil)
}

func (x *transactor) send(topic string, timestamp int64, value string) {
	batch := protocol.NewTransactionalBatch(x.producer, x.epoch, timestamp, record(value))
	x.o.sendBatch(topic, &x.id, fromProducer(batch, x.producer, x.epoch, 0))
}

// transact leaves "orders" with each outcome, and the group "billing" with an offset of each.
func (s *story) transact() {
	order := func(x *transactor, value string, offset int64) {
		x.send("orders", s.nextTime(), value)
		req := x.offsetRequest(offset)
		req.Group, req.Topics[0].Topic = "billing", "events"
		s.expect("an offset", x.sendOffset(5, req), nil)
	}
	committed, aborted := s.transactor("committed", 60_000), s.transactor("aborted", 120_000)
	order(committed, "committed", 1)
	s.expect("commit", committed.end(5, true), nil)
	for range 17 { // one more than a checkpoint keeps, for a file of aborts
		order(aborted, "aborted", 2)
		s.expect("abort", aborted.end(5, false), nil)
	}
	order(s.transactor("open", 900_000), "open", 3)
	s.transactor("unused", 60_000)
}

func (s *story) formGroups() {
	const halfAnHour = 1_800_000
	join := joinRequest(9, "classic", "events")
	join.InstanceID, join.SessionTimeoutMillis = new("box-1"), halfAnHour
	member := requestAsIs[*kmsg.JoinGroupResponse](s.operator, join).MemberID
	s.expect("sync", request[*kmsg.SyncGroupResponse](s.operator, 3, &kmsg.SyncGroupRequest{
		Group: "classic", Generation: 1, MemberID: member, InstanceID: join.InstanceID,
		GroupAssignment: []kmsg.SyncGroupRequestGroupAssignment{
			{MemberID: member, MemberAssignment: []byte("its assignment")},
		},
	}).ErrorCode, nil)

	beat := &kmsg.ConsumerGroupHeartbeatRequest{
		Group: "consumer", MemberID: "m", InstanceID: new("box-2"), RackID: new("shelf"),
		RebalanceTimeoutMillis: halfAnHour, ServerAssignor: new("range"),
		SubscribedTopicNames: []string{"events"}, SubscribedTopicRegex: new("ord.*"),
		Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{},
	}
	s.until("the pattern's topic to be assigned", func() bool {
		resp := request[*kmsg.ConsumerGroupHeartbeatResponse](s.operator, 1, beat)
		s.expect("heartbeat", resp.ErrorCode, nil)
		beat.MemberEpoch = resp.MemberEpoch
		return resp.Assignment != nil && len(resp.Assignment.Topics) == 2
	})
	// a member of the old protocol, which leaves the group between two assignments
	join = joinRequest(3, "consumer", "events")
	join.SessionTimeoutMillis, join.RebalanceTimeoutMillis = halfAnHour, halfAnHour
	s.expect("join", requestAsIs[*kmsg.JoinGroupResponse](s.operator, join).ErrorCode, nil)

	s.commitAt("offsets-only", "orders", 1, 0)
	old := commitRequest(2, "offsets-only", "alarms", 0)
	old.RetentionTimeMillis = 100 * 365 * 86_400_000 // an old client's own retention has a format of its own
	s.expectEqual("an old client's commit", commitOffsets(s.operator, old), []int16{0})
	s.commitAt("deleted", "events", 1, 0, 1)
	s.expect("delete", request[*kmsg.DeleteGroupsResponse](s.operator, 2,
		&kmsg.DeleteGroupsRequest{Groups: []string{"deleted"}}).Groups[0].ErrorCode, nil)
}

// queue leaves records of "jobs" in each state. The group "stuck" has dead letters that wait for their topic.
func (s *story) queue() {
	const longAgo = "2025-06-01T00:00:00Z"
	s.create(topicSpec("jobs", 1), topicSpec("dlq.workers", 1, "errors.deadletterqueue.group.enable", "true"))
	for _, group := range []string{"workers", "stuck"} {
		s.set(kmsg.ConfigResourceTypeGroupConfig, group, "errors.deadletterqueue.topic.name", "dlq."+group,
			"errors.deadletterqueue.copy.record.enable", "true")
		s.expect("begin", request[*kmsg.AlterShareGroupOffsetsResponse](s.operator, 0,
			&kmsg.AlterShareGroupOffsetsRequest{GroupID: group, Topics: []kmsg.AlterShareGroupOffsetsRequestTopic{
				{Topic: "jobs", Partitions: make([]kmsg.AlterShareGroupOffsetsRequestTopicPartition, 1)},
			}}).ErrorCode, nil)
	}
	s.send("jobs", record("released"), record("accepted"), record("rejected"), record("locked"),
		record("due and released", "skerry-deliver-at", longAgo))
	s.send("jobs", record("expired", "skerry-expires-at", longAgo))
	for _, group := range []string{"workers", "stuck"} {
		m := s.shareMember(group)
		m.take(5)
		m.acknowledge(map[int64]kgo.AckStatus{0: kgo.AckRelease, 1: kgo.AckAccept, 2: kgo.AckReject, 4: kgo.AckRelease})
	}
	s.until("the dead letters", func() bool { return s.listOffset("dlq.workers", -1).Offset == 2 })
	for year := 2109; year >= 2100; year-- { // each is due before the last, so the index has runs to merge
		s.send("jobs", record(fmt.Sprint("due in ", year), "skerry-deliver-at", fmt.Sprint(year, "-01-01T00:00:00Z")))
		s.awaitUpload("jobs")
	}
	s.send("jobs", record("new"))
}
