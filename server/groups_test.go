package server_test

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const noJoinDelay = "group.initial.rebalance.delay.ms = 0"

// requestAsIs sends a request in the version that it carries.
func requestAsIs[Response kmsg.Response](o *operator, req kmsg.Request) Response {
	o.t.Helper()
	return request[Response](o, req.GetVersion(), req)
}

func wantGroupAnswer[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.IgnoreTypes(kmsg.Tags{}), cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func joinRequest(version int16, group string, topics ...string) *kmsg.JoinGroupRequest {
	subscription := kmsg.ConsumerMemberMetadata{Topics: topics}
	return &kmsg.JoinGroupRequest{
		Version: version, Group: group, SessionTimeoutMillis: 60_000, RebalanceTimeoutMillis: 60_000,
		ProtocolType: "consumer",
		Protocols:    []kmsg.JoinGroupRequestProtocol{{Name: "range", Metadata: subscription.AppendTo(nil)}},
	}
}

// settleGroup makes a stable group of one member, in generation 1, and returns its id.
func settleGroup(o *operator, group string, topics ...string) string {
	o.t.Helper()
	id := requestAsIs[*kmsg.JoinGroupResponse](o, joinRequest(3, group, topics...)).MemberID
	synced := requestAsIs[*kmsg.SyncGroupResponse](o, &kmsg.SyncGroupRequest{
		Group: group, Generation: 1, MemberID: id,
		GroupAssignment: []kmsg.SyncGroupRequestGroupAssignment{{MemberID: id, MemberAssignment: []byte("mine")}},
	})
	o.expect("sync", synced.ErrorCode, nil)
	return id
}

func TestFindCoordinator(t *testing.T) {
	o := newOperator(t, noJoinDelay)
	for version := range int16(7) {
		req := &kmsg.FindCoordinatorRequest{Version: version, CoordinatorKey: "a", CoordinatorKeys: []string{"a", ""}}
		resp := requestAsIs[*kmsg.FindCoordinatorResponse](o, req)
		if version >= 4 {
			first, second := resp.Coordinators[0], resp.Coordinators[1]
			wantGroupAnswer(t, []string{first.Key, second.Key}, req.CoordinatorKeys)
			resp.ErrorCode, resp.NodeID, resp.Host, resp.Port =
				second.ErrorCode, second.NodeID, second.Host, second.Port
		}
		wantGroupAnswer(t, []any{resp.ErrorCode, resp.NodeID, net.JoinHostPort(resp.Host, fmt.Sprint(resp.Port))},
			[]any{int16(0), int32(1), o.broker.Addr()})
	}
}

func TestFindCoordinatorRefusesOtherKeysForGood(t *testing.T) {
	o := newOperator(t, noJoinDelay)
	for keyType, want := range map[int8]*kerr.Error{3: kerr.InvalidRequest, 9: kerr.InvalidRequest} {
		old := requestAsIs[*kmsg.FindCoordinatorResponse](o,
			&kmsg.FindCoordinatorRequest{Version: 3, CoordinatorType: keyType})
		batched := requestAsIs[*kmsg.FindCoordinatorResponse](o,
			&kmsg.FindCoordinatorRequest{Version: 6, CoordinatorType: keyType, CoordinatorKeys: []string{"a"}})
		wantGroupAnswer(t, []int16{old.ErrorCode, batched.Coordinators[0].ErrorCode}, []int16{want.Code, want.Code})
		wantGroupAnswer(t, []int32{old.NodeID, batched.Coordinators[0].NodeID}, []int32{-1, -1})
	}
}

func TestMembershipInEveryVersion(t *testing.T) {
	o := newOperator(t, noJoinDelay)
	for version := range int16(10) {
		group := fmt.Sprint("members-", version)
		join := joinRequest(version, group, "t")
		joined := requestAsIs[*kmsg.JoinGroupResponse](o, join)
		id := joined.MemberID
		if version >= 4 {
			want := &kmsg.JoinGroupResponse{
				Version: version, ErrorCode: kerr.MemberIDRequired.Code, Generation: -1, MemberID: id,
			}
			if version < 7 {
				want.Protocol = new("")
			}
			wantGroupAnswer(t, joined, want)
			join.MemberID = id
			joined = requestAsIs[*kmsg.JoinGroupResponse](o, join)
		}
		want := &kmsg.JoinGroupResponse{
			Version: version, Generation: 1, Protocol: new("range"), LeaderID: id, MemberID: id,
			Members: []kmsg.JoinGroupResponseMember{{MemberID: id, ProtocolMetadata: join.Protocols[0].Metadata}},
		}
		if version >= 7 {
			want.ProtocolType = new("consumer")
		}
		wantGroupAnswer(t, joined, want)

		synced := requestAsIs[*kmsg.SyncGroupResponse](o, &kmsg.SyncGroupRequest{
			Version: min(version, 5), Group: group, Generation: 1, MemberID: id, ProtocolType: new("consumer"),
			Protocol:        new("range"),
			GroupAssignment: []kmsg.SyncGroupRequestGroupAssignment{{MemberID: id, MemberAssignment: []byte("mine")}},
		})
		wantGroupAnswer(t, string(synced.MemberAssignment), "mine")

		heartbeat := &kmsg.HeartbeatRequest{Version: min(version, 4), Group: group, Generation: 1, MemberID: id}
		wantGroupAnswer(t, requestAsIs[*kmsg.HeartbeatResponse](o, heartbeat).ErrorCode, 0)
		left := requestAsIs[*kmsg.LeaveGroupResponse](o, &kmsg.LeaveGroupRequest{
			Version: min(version, 5), Group: group, MemberID: id,
			Members: []kmsg.LeaveGroupRequestMember{{MemberID: id}},
		})
		wantGroupAnswer(t, left.ErrorCode, 0)
		wantGroupAnswer(t, requestAsIs[*kmsg.HeartbeatResponse](o, heartbeat).ErrorCode, kerr.UnknownMemberID.Code)
	}
}

func TestDescribeGroups(t *testing.T) {
	o := newOperator(t, noJoinDelay)
	id := settleGroup(o, "described", "t")
	for version := range int16(7) {
		stable, missing := kmsg.NewDescribeGroupsResponseGroup(), kmsg.NewDescribeGroupsResponseGroup()
		stable.Group, stable.State, stable.ProtocolType, stable.Protocol = "described", "Stable", "consumer", "range"
		stable.Members = []kmsg.DescribeGroupsResponseGroupMember{{
			MemberID: id, ClientHost: "/127.0.0.1",
			ProtocolMetadata: joinRequest(0, "", "t").Protocols[0].Metadata, MemberAssignment: []byte("mine"),
		}}
		missing.Group, missing.State = "missing", "Dead"
		const everyOperation = 3400
		if version >= 3 {
			stable.AuthorizedOperations = everyOperation
		}
		if version >= 6 {
			missing.ErrorCode, missing.ErrorMessage = kerr.GroupIDNotFound.Code, new("Group missing not found.")
		} else {
			missing.AuthorizedOperations = stable.AuthorizedOperations
		}
		req := &kmsg.DescribeGroupsRequest{
			Version: version, Groups: []string{"described", "missing"}, IncludeAuthorizedOperations: true,
		}
		got := requestAsIs[*kmsg.DescribeGroupsResponse](o, req).Groups
		wantGroupAnswer(t, got, []kmsg.DescribeGroupsResponseGroup{stable, missing})
	}
}

func TestListAndDeleteGroups(t *testing.T) {
	o := newOperator(t, noJoinDelay)
	o.create(topicSpec("t", 2))
	settleGroup(o, "busy")
	commitOffsets(o, commitRequest(9, "simple", "t", 0))
	list := func(states, types []string) (listed []string) {
		for _, g := range requestAsIs[*kmsg.ListGroupsResponse](o,
			&kmsg.ListGroupsRequest{Version: 5, StatesFilter: states, TypesFilter: types}).Groups {
			listed = append(listed, strings.Join([]string{g.Group, g.ProtocolType, g.GroupState, g.GroupType}, ","))
		}
		return listed
	}
	busy, simple := "busy,consumer,Stable,classic", "simple,,Empty,classic"
	wantGroupAnswer(t, list(nil, nil), []string{busy, simple})
	wantGroupAnswer(t, list([]string{" STABLE ", "odd"}, []string{"Classic"}), []string{busy})
	wantGroupAnswer(t, list(nil, []string{"consumer"}), nil)

	req := &kmsg.DeleteGroupsRequest{Version: 3, Groups: []string{"busy", "simple", "simple", "missing"}}
	got := requestAsIs[*kmsg.DeleteGroupsResponse](o, req).Groups
	wantGroupAnswer(t, got, []kmsg.DeleteGroupsResponseGroup{
		{Group: "busy", ErrorCode: kerr.NonEmptyGroup.Code},
		{Group: "simple"},
		{Group: "missing", ErrorCode: kerr.GroupIDNotFound.Code},
	})
	wantGroupAnswer(t, list(nil, nil), []string{busy})
	wantGroupAnswer(t, fetchOffsets(o, 9, "simple", nil), nil)
}

func TestRequestThatRepeatsALargeGroupIsCutShort(t *testing.T) {
	o := newOperator(t, noJoinDelay)
	settleGroup(o, "large", slices.Repeat([]string{strings.Repeat("t", 200)}, 2000)...)
	groups := requestAsIs[*kmsg.DescribeGroupsResponse](o,
		&kmsg.DescribeGroupsRequest{Groups: slices.Repeat([]string{"large"}, 100)}).Groups
	wantGroupAnswer(t, []int16{groups[0].ErrorCode, groups[99].ErrorCode}, []int16{0, kerr.InvalidRequest.Code})
}

func TestRequestThatNamesTooManyGroupsIsRefused(t *testing.T) {
	o := newOperator(t, "")
	names := make([]string, 20_001)
	found := request[*kmsg.FindCoordinatorResponse](o, 6,
		&kmsg.FindCoordinatorRequest{CoordinatorKeys: names}).Coordinators
	described := request[*kmsg.DescribeGroupsResponse](o, 6, &kmsg.DescribeGroupsRequest{Groups: names}).Groups
	deleted := request[*kmsg.DeleteGroupsResponse](o, 2, &kmsg.DeleteGroupsRequest{Groups: names}).Groups
	wantGroupAnswer(t, []int{len(found), len(described), len(deleted)}, []int{1, 1, 1})
	for _, code := range []int16{found[0].ErrorCode, described[0].ErrorCode, deleted[0].ErrorCode} {
		o.expect("too many groups", code, kerr.InvalidRequest)
	}
}

func TestMemberCarriesOnAfterARestart(t *testing.T) {
	o := newOperator(t, noJoinDelay)
	o.create(topicSpec("t", 2))
	commit := commitRequest(9, "g", "t", 0)
	commit.Generation, commit.MemberID = 1, settleGroup(o, "g", "t")
	wantGroupAnswer(t, commitOffsets(o, commit), []int16{0})

	o.restart()
	wantGroupAnswer(t, fetchOffsets(o, 9, "g", nil), []string{`0 42 3 "note" 0`})
	heartbeat := &kmsg.HeartbeatRequest{Group: "g", Generation: 1, MemberID: commit.MemberID}
	o.expect("heartbeat", request[*kmsg.HeartbeatResponse](o, 4, heartbeat).ErrorCode, nil)
}
