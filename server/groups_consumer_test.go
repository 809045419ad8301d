package server_test

import (
	"math"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func consumerBeat(o *operator, member string, epoch int32) *kmsg.ConsumerGroupHeartbeatResponse {
	o.t.Helper()
	return request[*kmsg.ConsumerGroupHeartbeatResponse](o, 1, &kmsg.ConsumerGroupHeartbeatRequest{
		Group: "g", MemberID: member, MemberEpoch: epoch, RebalanceTimeoutMillis: 60_000,
		SubscribedTopicRegex: new("t"), Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{},
	})
}

func TestAConsumerGroupAsToolsSeeIt(t *testing.T) {
	o := newOperator(t, noJoinDelay)
	id := o.create(topicSpec("t", 2))[0].TopicID
	settleGroup(o, "old", "t")
	wantGroupAnswer(t, consumerBeat(o, "a", 0), &kmsg.ConsumerGroupHeartbeatResponse{
		Version: 1, MemberID: new("a"), MemberEpoch: 2, HeartbeatIntervalMillis: 5000,
		Assignment: &kmsg.ConsumerGroupHeartbeatResponseAssignment{
			Topics: []kmsg.ConsumerGroupHeartbeatResponseAssignmentTopic{{TopicID: id, Partitions: []int32{0, 1}}},
		},
	})
	wantGroupAnswer(t, consumerBeat(o, "b", 2), &kmsg.ConsumerGroupHeartbeatResponse{
		Version: 1, ErrorCode: kerr.UnknownMemberID.Code, ErrorMessage: new("Member b is not a member of group g."),
	})
	o.restart()

	described := request[*kmsg.ConsumerGroupDescribeResponse](o, 1,
		&kmsg.ConsumerGroupDescribeRequest{Groups: []string{"g", "old", "none", ""}})
	both := kmsg.Assignment{
		TopicPartitions: []kmsg.AssignmentTopicPartition{{TopicID: id, Topic: "t", Partitions: []int32{0, 1}}},
	}
	want := []kmsg.ConsumerGroupDescribeResponseGroup{
		{ErrorCode: kerr.InvalidGroupID.Code},
		{Group: "g", State: "Stable", Epoch: 2, AssignmentEpoch: 2, AssignorName: "uniform",
			Members: []kmsg.ConsumerGroupDescribeResponseGroupMember{{
				MemberID: "a", MemberEpoch: 2, ClientID: described.Groups[1].Members[0].ClientID,
				ClientHost:           "/127.0.0.1",
				SubscribedTopicRegex: new("t"), Assignment: both, TargetAssignment: both, MemberType: 1,
			}}},
		{Group: "old", ErrorCode: kerr.GroupIDNotFound.Code, ErrorMessage: new("Group old is not a consumer group.")},
		{Group: "none", ErrorCode: kerr.GroupIDNotFound.Code, ErrorMessage: new("Group none not found.")},
	}
	for i := range want {
		want[i].AuthorizedOperations = math.MinInt32
	}
	wantGroupAnswer(t, described.Groups, want)

	asClassic := request[*kmsg.DescribeGroupsResponse](o, 6,
		&kmsg.DescribeGroupsRequest{Groups: []string{"g"}}).Groups[0]
	wantGroupAnswer(t, []string{asClassic.State, *asClassic.ErrorMessage},
		[]string{"Dead", "Group g is not a classic group."})
	listed := request[*kmsg.ListGroupsResponse](o, 5, &kmsg.ListGroupsRequest{TypesFilter: []string{"Consumer"}})
	wantGroupAnswer(t, listed.Groups, []kmsg.ListGroupsResponseGroup{
		{Group: "g", ProtocolType: "consumer", GroupState: "Stable", GroupType: "consumer"},
	})
}

func TestOffsetsOfAConsumerGroup(t *testing.T) {
	o := newOperator(t, noJoinDelay)
	o.create(topicSpec("t", 1))
	consumerBeat(o, "a", 0)
	commit := func(version int16, epoch int32) int16 {
		req := commitRequest(version, "g", "t", 0)
		req.MemberID, req.Generation = "a", epoch
		return commitOffsets(o, req)[0]
	}
	o.expect("old version", commit(8, 2), kerr.UnsupportedVersion)
	o.expect("old epoch", commit(9, 1), kerr.StaleMemberEpoch)
	o.expect("commit", commit(9, 2), nil)

	stale := &kmsg.OffsetFetchRequest{
		Groups: []kmsg.OffsetFetchRequestGroup{{Group: "g", MemberID: new("a"), MemberEpoch: 1}},
	}
	o.expect("stale fetch", request[*kmsg.OffsetFetchResponse](o, 9, stale).Groups[0].ErrorCode, kerr.StaleMemberEpoch)
	o.expectEqual("topics that an old tool sees",
		len(request[*kmsg.OffsetFetchResponse](o, 5, &kmsg.OffsetFetchRequest{Group: "g"}).Topics), 1)

	x := o.transactor("x", 60_000)
	for version, want := range map[int16]*kerr.Error{5: kerr.IllegalGeneration, 6: kerr.StaleMemberEpoch} {
		req := x.offsetRequest(1)
		req.Group, req.MemberID, req.Generation = "g", "a", 3
		req.Topics[0].TopicID = request[*kmsg.MetadataResponse](o, 12, metadataOf("t")).Topics[0].TopicID
		o.expect("stale transaction", x.sendOffset(version, req), want)
	}

	deleteOffset := &kmsg.OffsetDeleteRequest{
		Group: "g", Topics: []kmsg.OffsetDeleteRequestTopic{
			{Topic: "t", Partitions: make([]kmsg.OffsetDeleteRequestTopicPartition, 1)},
		},
	}
	deleteGroup := &kmsg.DeleteGroupsRequest{Groups: []string{"g"}}
	o.expect("delete offset", request[*kmsg.OffsetDeleteResponse](o, 0, deleteOffset).Topics[0].Partitions[0].ErrorCode,
		kerr.GroupSubscribedToTopic)
	o.expect("delete group", request[*kmsg.DeleteGroupsResponse](o, 2, deleteGroup).Groups[0].ErrorCode,
		kerr.NonEmptyGroup)
	o.expect("leave", consumerBeat(o, "a", -1).ErrorCode, nil)
	o.expect("delete empty group", request[*kmsg.DeleteGroupsResponse](o, 2, deleteGroup).Groups[0].ErrorCode, nil)
	o.restart()
	o.expectEqual("groups", len(request[*kmsg.ListGroupsResponse](o, 5, kmsg.NewPtrListGroupsRequest()).Groups), 0)
}
