package group

import (
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"skerry/internal/testkit/memdisk"
)

// The catalog shows a topic until its deletion is durable. A commit may arrive before storage has accepted the
// deletion, or after that and before the flush. Neither may leave an offset for a new topic of the same name.
func TestNoCommitSlipsIntoATopicThatIsBeingDeleted(t *testing.T) {
	stalls := map[string]func(*node) (resume func()){
		"before storage accepts it": func(n *node) func() { return n.disk.Stall(memdisk.Read) },
		"before the flush":          (*node).stallWrites,
	}
	for name, stall := range stalls {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				n := bootWithTopic(t, 1)
				must(t, n.commit(nonMember("earlier"), "t", 1))
				n = n.powerCycle() // so that storage has to read before it accepts a write
				resume := sync.OnceFunc(stall(n))
				t.Cleanup(resume)
				var requests sync.WaitGroup
				requests.Go(func() { must(t, n.deleteTopic("t")) })
				synctest.Wait()
				if n.topics.Topic("t") == nil {
					t.Fatal("the deletion did not wait, so nothing is tested")
				}
				requests.Go(func() { must(t, n.commit(nonMember("racing"), "t", 2)) })
				synctest.Wait()
				resume()
				requests.Wait()
				n.createTopic("t")
				for range 2 {
					n.wantOffset("earlier", "t", -1)
					n.wantOffset("racing", "t", -1)
					n = n.powerCycle()
				}
			})
		})
	}
}

func TestConcurrentCommitsLeaveNoOffsetsInADeletedTopic(t *testing.T) {
	n := bootWithTopic(t, 1)
	groups := []string{"a", "b", "c", "d"}
	for range 50 {
		var started, stopped sync.WaitGroup
		var deleted atomic.Bool
		started.Add(len(groups))
		for _, id := range groups {
			records := n.records("t", 7, "")
			stopped.Go(func() {
				committed := sync.OnceFunc(started.Done)
				for !deleted.Load() {
					if err := n.Commit(t.Context(), nonMember(id), BrokerRetention, slices.Clone(records)); err != nil {
						t.Error(err)
					}
					committed()
				}
			})
		}
		started.Wait()
		err := n.deleteTopic("t")
		deleted.Store(true)
		stopped.Wait()
		must(t, err)
		n.createTopic("t")
		for _, id := range groups {
			n.wantOffset(id, "t", -1)
		}
	}
	n = n.powerCycle()
	for _, id := range groups {
		n.wantOffset(id, "t", -1)
	}
}
