package group

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"skerry/internal/coordinator/caller"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/coordinator/group/classic"
)

func (n *node) joinConsumer(groupID, memberID string) error {
	_, err := n.ConsumerHeartbeat(n.t.Context(), caller.Client{}, &kmsg.ConsumerGroupHeartbeatRequest{
		Group: groupID, MemberID: memberID, RebalanceTimeoutMillis: 60_000,
		SubscribedTopicNames: []string{"t"}, Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{},
	})
	return err
}

// Every record of every member repeats the group's id, and one step can write them all.
func TestALongGroupIDCountsForEachMember(t *testing.T) {
	n, groupID := bootWithTopic(t, 1), strings.Repeat("g", classic.MaxNameBytes)
	const recordsPerMember = 3
	var err error
	for i := 0; err == nil && i <= maxGroupBytes/(recordsPerMember*len(groupID)); i++ {
		err = n.joinConsumer(groupID, fmt.Sprint(i))
	}
	if !errors.Is(err, kerr.GroupMaxSizeReached) {
		t.Errorf("the member whose records pass the limit got %v", err)
	}
}

// A few bytes of a request can stand for a list entry that takes many times as much memory.
func TestLongListsAreRefusedUnread(t *testing.T) {
	const entries = 700_000
	manyTopics := (&kmsg.ConsumerMemberMetadata{Topics: make([]string, 2*entries)}).AppendTo(nil)
	manyOwned := (&kmsg.ConsumerMemberMetadata{
		Version: 1, OwnedPartitions: []kmsg.ConsumerMemberMetadataOwnedPartition{
			{Topic: "t", Partitions: make([]int32, entries)},
		},
	}).AppendTo(nil)
	manyAssigned := (&kmsg.ConsumerMemberAssignment{
		Topics: []kmsg.ConsumerMemberAssignmentTopic{{Topic: "t", Partitions: make([]int32, entries)}},
	}).AppendTo(nil)
	join := func(n *node, memberID string, metadata []byte) *kmsg.JoinGroupResponse {
		return n.Join(t.Context(), caller.Client{}, &kmsg.JoinGroupRequest{
			Group: "g", MemberID: memberID, SessionTimeoutMillis: 60_000, RebalanceTimeoutMillis: 60_000,
			ProtocolType: "consumer",
			Protocols:    []kmsg.JoinGroupRequestProtocol{{Name: "range", Metadata: metadata}},
		}, func() {})
	}
	joinMixed := func(metadata []byte) func(*node) func() error {
		return func(n *node) func() error {
			must(t, n.joinConsumer("g", "m"))
			return func() error { return kerr.ErrorForCode(join(n, "", metadata).ErrorCode) }
		}
	}
	for name, c := range map[string]struct {
		prepare func(*node) (request func() error)
		want    error
	}{
		"a classic member's topics":     {joinMixed(manyTopics), kerr.InconsistentGroupProtocol},
		"a classic member's partitions": {joinMixed(manyOwned), kerr.InconsistentGroupProtocol},
		"a rejoin's topics": {func(n *node) func() error {
			member := n.settle("g")
			return func() error { return kerr.ErrorForCode(join(n, member.MemberID, manyTopics).ErrorCode) }
		}, nil},
		"an assignment in an upgrade": {func(n *node) func() error {
			member, err := n.join(t.Context(), "g")
			must(t, err)
			must(t, kerr.ErrorForCode(n.Sync(t.Context(), &kmsg.SyncGroupRequest{
				Group: "g", Generation: member.Generation, MemberID: member.MemberID,
				GroupAssignment: []kmsg.SyncGroupRequestGroupAssignment{
					{MemberID: member.MemberID, MemberAssignment: manyAssigned},
				},
			}, func() {}).ErrorCode))
			return func() error { return n.joinConsumer("g", "m") }
		}, kerr.GroupIDNotFound},
		"a heartbeat's partitions": {func(n *node) func() error {
			must(t, n.joinConsumer("g", "m"))
			req := &kmsg.ConsumerGroupHeartbeatRequest{
				Group: "g", MemberID: "m", MemberEpoch: 2,
				Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{{Partitions: make([]int32, entries)}},
			}
			return func() error { _, err := n.ConsumerHeartbeat(t.Context(), caller.Client{}, req); return err }
		}, kerr.InvalidRequest},
	} {
		request := c.prepare(bootWithTopic(t, 1))
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		err := request()
		runtime.ReadMemStats(&after)
		if allocated := after.TotalAlloc - before.TotalAlloc; !errors.Is(err, c.want) || allocated > 4*maxGroupBytes {
			t.Errorf("%s: got %v after allocating %d MiB, want %v", name, err, allocated>>20, c.want)
		}
	}
}
