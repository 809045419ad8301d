package group

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"skerry/internal/coordinator/caller"

	"skerry/internal/testkit/memdisk"
)

// restartAndStall returns a node whose disk is stalled. After a restart, storage
// has to read a log's last block before it takes a write, so every write waits.
func (n *node) restartAndStall() (restarted *node, resume func()) {
	restarted = n.powerCycle()
	resume = restarted.disk.Stall(memdisk.Read)
	n.t.Cleanup(resume)
	return restarted, resume
}

func TestAStalledDiskCostsNoMemberItsSession(t *testing.T) {
	writes := map[string]func(n *node, classicMember, modernMember caller.Member) error{
		"a classic member's commit": func(n *node, from, _ caller.Member) error { return n.commit(from, "t", 7) },
		"a modern member's commit":  func(n *node, _, from caller.Member) error { return n.commit(from, "t", 7) },
		"a topic's deletion":        func(n *node, _, _ caller.Member) error { return n.deleteTopic("other") },
		"a join":                    func(n *node, _, _ caller.Member) error { return n.beat(modern("new")) },
	}
	for name, write := range writes {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				n := bootWithTopic(t, 1)
				n.createTopic("other")
				classics := []caller.Member{n.settle("a"), n.settle("b")}
				moderns := []*caller.Member{modern("c"), modern("d")}
				must(t, n.beat(moderns[0]))
				must(t, n.beat(moderns[1]))
				var writing sync.WaitGroup
				n, resume := n.restartAndStall()
				writing.Go(func() { must(t, write(n, classics[0], *moderns[0])) })
				synctest.Wait()
				n.mu.LockDuringWrite()
				blocked := n.mu.Writing()
				n.mu.Unlock()
				if !blocked {
					t.Error("storage took the write without waiting, so nothing is tested")
				}

				// The stall is longer than any session. A member that waits for its commit cannot heartbeat.
				for range 120 {
					time.Sleep(20 * time.Second)
					for i := range 2 {
						if i > 0 || name != "a classic member's commit" {
							must(t, n.Heartbeat(context.Background(), classics[i]))
						}
						if i > 0 || name != "a modern member's commit" {
							must(t, n.beat(moderns[i]))
						}
					}
					if !n.Status("b", time.Now(), new(Status)) {
						t.Error("monitoring does not find a group")
					}
				}
				resume()
				writing.Wait()
				time.Sleep(10 * time.Second)
				for i := range 2 {
					must(t, n.Heartbeat(context.Background(), classics[i]))
					must(t, n.beat(moderns[i]))
				}
			})
		})
	}
}

func TestAHeartbeatDoesNotWaitForAnotherGroupsCommit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := bootWithTopic(t, 1)
		member := modern("g")
		must(t, n.beat(member))
		resume := n.stallWrites()
		var running sync.WaitGroup
		running.Go(func() { must(t, n.commit(nonMember("other"), "t", 7)) })
		synctest.Wait()
		must(t, n.beat(member))
		resume()
		running.Wait()
	})
}

func TestAShareGroupCannotTakeAnIDThatIsBeingStored(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := bootWithTopic(t, 1)
		var running sync.WaitGroup
		must(t, n.commit(nonMember("other"), "t", 7))
		n, resume := n.restartAndStall()
		running.Go(func() { must(t, n.commit(nonMember("g"), "t", 7)) })
		synctest.Wait()
		if n.Reserve("g") {
			t.Error("the id was reserved")
		}
		resume()
		running.Wait()
	})
}
