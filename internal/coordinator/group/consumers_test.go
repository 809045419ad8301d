package group

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"skerry/internal/coordinator/caller"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// beat sends the heartbeat of a member that subscribes to "t" and owns nothing, and takes in its new epoch.
func (n *node) beat(from *caller.Member) error {
	resp, err := n.ConsumerHeartbeat(context.Background(), caller.Client{ID: "client"},
		&kmsg.ConsumerGroupHeartbeatRequest{
			Version: 1, Group: from.Group, MemberID: from.MemberID, MemberEpoch: from.Generation,
			RebalanceTimeoutMillis: 60_000,
			SubscribedTopicNames:   []string{"t"}, Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{},
		})
	if err == nil {
		from.Generation = resp.MemberEpoch
	}
	return err
}

func modern(groupID string) *caller.Member {
	return &caller.Member{Group: groupID, MemberID: "modern", Version: 9}
}

func (n *node) quit(from *caller.Member) error {
	from.Generation = -1
	return n.beat(from)
}

// kinds lists the type and state of every group.
func (n *node) kinds() string {
	n.t.Helper()
	groups, err := n.List(context.Background())
	must(n.t, err)
	var kinds []string
	for _, g := range groups {
		kinds = append(kinds, g.GroupType+" "+g.GroupState)
	}
	return fmt.Sprint(kinds)
}

func (n *node) wantKinds(want string) {
	n.t.Helper()
	if got := n.kinds(); got != want {
		n.t.Errorf("the groups are %s, want %s", got, want)
	}
}

func TestAPowerCutLeavesAGroupUnderOneProtocol(t *testing.T) {
	for cut, finished := 0, false; !finished; cut++ {
		n := bootWithTopic(t, uint64(cut))
		must(t, n.commit(n.settle("g"), "t", 7))
		n.disk.CutPowerAt(cut)
		member, states := modern("g"), []string{"[classic Stable]", "[consumer Reconciling]", "[classic Stable]"}
		if n.beat(member) == nil {
			states = states[1:]
			if n.quit(member) == nil {
				states, finished = states[1:], true
			}
		}
		n = n.powerCycle()
		if got := n.kinds(); got != states[0] && (finished || got != states[1]) {
			t.Errorf("cut at %d: the groups are %s, want %s or the next state", cut, got, states[0])
		}
		n.wantOffset("g", "t", 7)
		n.stop()
	}
}

func TestAnEmptyGroupKeepsItsOffsetsUnderEitherProtocol(t *testing.T) {
	n := bootWithTopic(t, 1)
	must(t, n.commit(nonMember("g"), "t", 7))
	member := modern("g")
	must(t, n.beat(member))
	must(t, n.quit(member))
	n = n.powerCycle()
	n.wantKinds("[consumer Empty]")
	must(t, n.commit(nonMember("g"), "t", 8))
	n.wantKinds("[consumer Empty]")

	_, err := n.join(t.Context(), "g")
	must(t, err)
	n = n.powerCycle()
	n.wantKinds("[classic Empty]")
	n.wantOffset("g", "t", 8)
}

func TestAnUpgradeReleasesMembersThatAreWaiting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := bootWithTopic(t, 1)
		n.settle("g")
		resp := make(chan *kmsg.JoinGroupResponse)
		subscription := kmsg.ConsumerMemberMetadata{Topics: []string{"t"}}
		go func() {
			resp <- n.Join(t.Context(), caller.Client{}, &kmsg.JoinGroupRequest{
				Group: "g", SessionTimeoutMillis: 60_000, ProtocolType: "consumer",
				Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "range", Metadata: subscription.AppendTo(nil)}},
			}, func() {})
		}()
		synctest.Wait()
		must(t, n.beat(modern("g")))
		if code := (<-resp).ErrorCode; code != kerr.RebalanceInProgress.Code {
			t.Errorf("the waiting member got %v", kerr.ErrorForCode(code))
		}
		n.mu.Lock()
		groups, bytes := n.state.classic.Held()
		n.mu.Unlock()
		if groups != 0 || bytes != 0 {
			t.Errorf("the classic machine still holds %d groups and %d bytes", groups, bytes)
		}
		time.Sleep(50 * time.Second) // the modern member's session expires
		n.wantKinds("[classic PreparingRebalance]")
	})
}

func TestExpiryInAConsumerGroup(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := bootWithTopic(t, 1)
		n.createTopic("dropped")
		member := modern("g")
		must(t, n.beat(member))
		must(t, n.commit(*member, "t", 1))
		must(t, n.commit(*member, "dropped", 2))
		for range (retention + time.Hour) / (40 * time.Second) {
			time.Sleep(40 * time.Second)
			must(t, n.beat(member))
		}
		n.wantOffset("g", "t", 1)
		n.wantOffset("g", "dropped", -1)

		time.Sleep(time.Hour)
		if _, found := n.Rebalances("g"); found {
			t.Error("the group has outlived its offsets")
		}
		n = n.powerCycle()
		n.wantOffset("g", "t", -1)
		n.wantKinds("[]")
	})
}

func TestHistoryTimesARebalanceAcrossTheProtocols(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := bootWithTopic(t, 1)
		first, second := modern("g"), &caller.Member{Group: "g", MemberID: "second"}
		must(t, n.beat(first))
		must(t, n.beat(second))
		time.Sleep(3 * time.Second)
		must(t, n.beat(first))
		time.Sleep(2 * time.Second)
		must(t, n.beat(second))
		must(t, n.quit(first))
		time.Sleep(time.Minute)
		member, err := n.join(t.Context(), "g")
		must(t, err)
		time.Sleep(time.Second / 2)
		must(t, n.sync(member))

		report, _ := n.Rebalances("g")
		var got []string
		for _, r := range report.Rebalances {
			for _, e := range r.Events {
				got = append(got, string(e.Cause))
			}
			got = append(got, fmt.Sprint(*r.TookSeconds, ";"))
		}
		if want := "[joined 0; joined 5; left session expired 45; joined 0.5;]"; fmt.Sprint(got) != want {
			t.Errorf("got %s, want %s", got, want)
		}
	})
}
