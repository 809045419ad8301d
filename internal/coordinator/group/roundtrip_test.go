package group

import (
	"context"
	"math"
	"reflect"
	"testing"

	"skerry/internal/coordinator/caller"

	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	"skerry/internal/coordinator/offsets"
	"skerry/internal/testkit/fuzztest"
)

// A tally fails a property whose requests are all accepted, or all refused.
type tally struct{ accepted, refused int }

func (c *tally) note(accepted bool) {
	if accepted {
		c.accepted++
	} else {
		c.refused++
	}
}

func (c *tally) check(t *testing.T) {
	t.Helper()
	if c.accepted == 0 || c.refused == 0 {
		t.Errorf("%d requests were accepted and %d refused, so a limit was not tested", c.accepted, c.refused)
	}
}

func anyText(t *rapid.T) string { return fuzztest.Text(t, math.MaxInt32) }

func optionalText(t *rapid.T) *string {
	if rapid.Bool().Draw(t, "null") {
		return nil
	}
	return new(anyText(t))
}

// expectKept compares what read shows before and after a power cut.
func expectKept[V any](n *node, read func(*node) V) {
	n.t.Helper()
	if before, after := read(n), read(n.powerCycle()); !reflect.DeepEqual(before, after) {
		n.t.Errorf("a restart has changed\n%.40v\nto\n%.40v", before, after)
	}
}

func TestAnAcceptedOffsetIsReadBackEqual(t *testing.T) {
	type commit struct {
		offsets.Record
		retention int64
	}
	var counts tally
	fuzztest.EachSeed(t, 60, func(t *rapid.T) (c commit) {
		c.Key = offsets.Key{Group: anyText(t), Topic: "t", Partition: partitions - 1}
		c.Offset, c.Metadata = fuzztest.Integer[int64](t), anyText(t)
		// No version of the request has both a retention and a leader epoch.
		c.retention, c.LeaderEpoch = BrokerRetention, fuzztest.Integer[int32](t)
		if rapid.Bool().Draw(t, "old") {
			c.retention, c.LeaderEpoch = fuzztest.Integer[int64](t), -1
		}
		return c
	}, func(t *testing.T, c commit) {
		n := bootWithTopic(t, 1)
		c.TopicID = n.topics.Topic("t").ID
		accepted := n.MetadataFits(c.Metadata) &&
			n.Commit(t.Context(), nonMember(c.Group), c.retention, []offsets.Record{c.Record}) == nil
		counts.note(accepted)
		expectKept(n, func(n *node) (p offsets.Position) {
			var found bool
			must(t, n.ReadOffsets(t.Context(), c.Group, func(view Offsets) { p, found = view.Get(c.Key) }))
			if found != accepted || found && (p.Offset != c.Offset || p.Metadata != c.Metadata) {
				t.Errorf("accepted: %v, and the group has %.40v", accepted, p)
			}
			return p
		})
	})
	counts.check(t)
}

func TestAnAcceptedClassicMemberIsReadBackEqual(t *testing.T) {
	type join struct {
		client     caller.Client
		request    kmsg.JoinGroupRequest
		assignment []byte
	}
	var counts tally
	fuzztest.EachSeed(t, 60, func(t *rapid.T) join {
		return join{caller.Client{ID: anyText(t), Host: "/127.0.0.1"}, kmsg.JoinGroupRequest{
			Group: anyText(t), InstanceID: optionalText(t), ProtocolType: anyText(t),
			SessionTimeoutMillis: 60_000, RebalanceTimeoutMillis: math.MaxInt32,
			Protocols: []kmsg.JoinGroupRequestProtocol{{Name: anyText(t), Metadata: []byte(anyText(t))}},
		}, []byte(anyText(t))}
	}, func(t *testing.T, j join) {
		n := bootWithTopic(t, 1)
		j.request.Version = 3
		joined := n.Join(context.Background(), j.client, &j.request, func() {})
		counts.note(joined.ErrorCode == 0)
		if joined.ErrorCode != 0 {
			return
		}
		given := kmsg.SyncGroupRequestGroupAssignment{MemberID: joined.MemberID, MemberAssignment: j.assignment}
		synced := n.Sync(context.Background(), &kmsg.SyncGroupRequest{
			Group: j.request.Group, Generation: joined.Generation, MemberID: joined.MemberID,
			GroupAssignment: []kmsg.SyncGroupRequestGroupAssignment{given},
		}, func() {})
		if synced.ErrorCode != 0 {
			t.Fatalf("the assignment got the error %d", synced.ErrorCode)
		}
		expectKept(n, func(n *node) any {
			groups, err := n.Describe(t.Context(), []string{j.request.Group})
			must(t, err)
			return groups
		})
	})
	counts.check(t)
}

func TestAnAcceptedModernMemberIsReadBackEqual(t *testing.T) {
	var counts tally
	fuzztest.EachSeed(t, 80, func(t *rapid.T) *kmsg.ConsumerGroupHeartbeatRequest {
		req := &kmsg.ConsumerGroupHeartbeatRequest{
			Version: 1, Group: anyText(t), MemberID: anyText(t), InstanceID: optionalText(t), RackID: optionalText(t),
			RebalanceTimeoutMillis: fuzztest.Integer[int32](t), SubscribedTopicNames: []string{"t", anyText(t)},
			Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{},
		}
		if rapid.IntRange(0, 3).Draw(t, "pattern") == 3 {
			req.SubscribedTopicRegex = new(anyText(t))
		}
		return req
	}, func(t *testing.T, req *kmsg.ConsumerGroupHeartbeatRequest) {
		n := bootWithTopic(t, 1)
		_, err := n.ConsumerHeartbeat(t.Context(), caller.Client{ID: "client"}, req)
		counts.note(err == nil)
		expectKept(n, func(n *node) any {
			groups, err := n.DescribeConsumers(t.Context(), []string{req.Group}, 1<<20)
			must(t, err)
			return groups
		})
	})
	counts.check(t)
}
