package group

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/catalog"
	"skerry/internal/catalog/settings"
	"skerry/internal/catalog/topicname"
	"skerry/internal/coordinator/caller"
	"skerry/internal/coordinator/offsets"
	"skerry/protocol"
	"skerry/storage"
)

var (
	someGroups = []string{"a", "b", "c"}
	someTopics = []string{"t", "u"}
)

// Both protocols, transactions and deletions write to a log that is compacted all the time.
func TestARestartFindsWhatWasLiveAfterCompaction(t *testing.T) {
	for seed := range uint64(5) {
		synctest.Test(t, func(t *testing.T) {
			n, random := bootWithTopic(t, seed), rand.New(rand.NewPCG(seed, 0))
			n.createTopic("u")
			must(t, n.topics.Edit(t.Context(), catalog.Commit, 1, func(d *catalog.Draft, _ int) error {
				topic := n.topics.Topic(topicname.Offsets)
				own := maps.Clone(topic.Settings)
				maps.Copy(own, settings.Values{
					"internal.segment.bytes": "1024", "delete.retention.ms": "0", "min.cleanable.dirty.ratio": "0",
				})
				return d.SetTopicSettings(topic, own)
			})[0])
			for round := range 6 {
				for range 60 {
					n.actAtRandom(random)
				}
				live := n.durableState()
				n = n.powerCycle()
				diff := cmp.Diff(live, n.durableState(), cmpopts.EquateEmpty(), cmpopts.IgnoreTypes(kmsg.Tags{}))
				if diff != "" {
					t.Fatalf("seed %d, round %d: -live +recovered:\n%s", seed, round, diff)
				}
			}
			records := int64(0)
			must(t, n.shell.Log().Scan(0, func(b protocol.Batch) error { records += int64(b.Count()); return nil }))
			if records == n.shell.Log().Bounds().End {
				t.Errorf("seed %d: nothing was compacted", seed)
			}
		})
	}
}

// actAtRandom ignores refusals: they too must leave the log and the memory alike.
func (n *node) actAtRandom(random *rand.Rand) {
	ctx := n.t.Context()
	groupID, topic := someGroups[random.IntN(len(someGroups))], someTopics[random.IntN(len(someTopics))]
	memberID, producerID := fmt.Sprint("m", random.IntN(3)), 1+random.Int64N(3)
	switch random.IntN(14) {
	case 0:
		_ = n.commit(nonMember(groupID), topic, random.Int64N(1000))
	case 1:
		_, _ = n.Stage(nonMember(groupID), producerID, 0,
			n.records(topic, random.Int64N(1000), "staged")[random.IntN(partitions):])
	case 2, 3:
		var change storage.Change
		commit := random.IntN(3) > 0
		change.Append(n.shell.Log(), protocol.NewMarker(producerID, 0, commit, 0, 0))
		_, err := n.EndTransaction(&change, producerID, commit)
		must(n.t, err)
	case 4:
		n.Delete(ctx, []string{groupID})
		_, _ = n.DeleteOffsets(ctx, someGroups[0], map[string][]int32{topic: {0, 1}})
	case 5:
		must(n.t, n.deleteTopic("u"))
		n.createTopic("u")
	case 6, 7:
		req := &kmsg.ConsumerGroupHeartbeatRequest{
			Group: groupID, MemberID: memberID, RebalanceTimeoutMillis: 60_000,
			Topics:               []kmsg.ConsumerGroupHeartbeatRequestTopic{},
			SubscribedTopicNames: []string{topic}, SubscribedTopicRegex: &[]string{"", "t|u"}[random.IntN(2)],
		}
		_, _ = n.ConsumerHeartbeat(ctx, caller.Client{}, req)
	case 8, 9:
		_, _ = n.ConsumerHeartbeat(ctx, caller.Client{},
			&kmsg.ConsumerGroupHeartbeatRequest{Group: groupID, MemberID: memberID, MemberEpoch: -1})
	case 10:
		if member, err := n.join(ctx, groupID); err == nil {
			_ = n.sync(member)
		}
	default:
		time.Sleep(time.Duration(random.IntN(20_000)) * time.Millisecond)
	}
}

// durableState leaves out the classic groups that have no record, and the rebalances that are not stored.
func (n *node) durableState() map[string]any {
	state := map[string]any{}
	consumers, err := n.DescribeConsumers(n.t.Context(), someGroups, 1<<20)
	must(n.t, err)
	for _, g := range consumers {
		if g.ErrorCode == 0 {
			state[g.Group] = g
		}
	}
	must(n.t, n.ReadOffsets(n.t.Context(), "", func(view Offsets) {
		for _, groupID := range someGroups {
			if n.state.consumer.Has(groupID) && n.state.classic.Has(groupID) {
				n.t.Errorf("group %s is of both protocols", groupID)
			}
			for _, key := range n.state.offsets.KeysOfGroup(groupID) {
				position, _ := view.Get(key)
				state[fmt.Sprint(key)] = struct {
					offsets.Position
					Staged, HasGroup bool
				}{position, view.IsStaged(key), n.state.consumer.Has(groupID) || n.state.classic.Has(groupID)}
			}
		}
	}))
	return state
}
