package share

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"skerry/internal/coordinator/share/window"
	"skerry/internal/testkit/memdisk"
)

func TestAStalledDiskHoldsUpNeitherHeartbeatsNorMonitoring(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := bootQueue(t, 1)
		n.produce("a")
		// After a restart, storage has to read a log's last block before it takes a write.
		n = n.powerCycle()
		w := n.worker("w")
		must(t, w.join(0))
		want(t, "delivered", w.take(0), "a")
		beating := n.worker("beating")
		must(t, beating.join(0))
		epoch := n.memberEpoch(beating.id)

		resume := n.disk.Stall(memdisk.Read)
		t.Cleanup(resume)
		var running sync.WaitGroup
		running.Go(func() { must(t, w.ack(acks(window.Accept, 0, 0))) })
		synctest.Wait()
		running.Go(func() { must(t, n.AlterOffsets(t.Context(), "new", map[Partition]int64{n.partition(): 0})) })
		synctest.Wait()
		q := n.lookUp("g", n.partition())
		if !q.mu.Writing() || !n.mu.Writing() {
			t.Error("storage took a write without waiting, so nothing is tested")
		}
		for range 10 {
			time.Sleep(20 * time.Second)
			must(t, beating.join(epoch))
			status, _ := n.Status("g")
			want(t, "in flight", status.Queues[0].InFlight, 1)
		}
		resume()
		running.Wait()
		want(t, "accepted", n.queueStatus().Start, 1)
	})
}

func (n *node) memberEpoch(id string) int32 {
	groups, err := n.Describe(n.t.Context(), []string{"g"}, 1<<20)
	must(n.t, err)
	for _, m := range groups[0].Members {
		if m.MemberID == id {
			return m.MemberEpoch
		}
	}
	return -1
}
