package group

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"skerry/internal/coordinator/caller"

	"skerry/internal/testkit/memdisk"
)

// progress is what one client of the workload was told.
type progress struct {
	member      caller.Member
	settled     bool
	acked, seen int64
}

// run settles a group and commits rising offsets until something fails. Large
// metadata takes the journal through a checkpoint.
func (p *progress) run(n *node, groupID string) (finished bool) {
	var err error
	if p.member, err = n.join(n.t.Context(), groupID); err != nil || n.sync(p.member) != nil {
		return false
	}
	p.settled = true
	for offset := int64(1); offset <= 24; offset++ {
		records := n.records("t", offset, strings.Repeat("m", int(offset%3)*2000))
		if n.Commit(n.t.Context(), p.member, BrokerRetention, records) != nil {
			return false
		}
		p.acked = offset
	}
	return true
}

// peek notes the furthest offset that a read showed, which may be ahead of the last acknowledged.
func (p *progress) peek(n *node, groupID string) {
	var seen int64
	err := n.ReadOffsets(n.t.Context(), groupID, func(view Offsets) {
		for _, position := range view.All(groupID) {
			seen = position.Offset
		}
	})
	if err == nil {
		p.seen = seen
	}
}

func TestPowerCutAtEveryWrite(t *testing.T) {
	seeds := uint64(1)
	if os.Getenv("SKERRY_SOAK") == "1" {
		seeds = 30
	}
	for seed := range seeds {
		for step, finished := 1, false; !finished && !t.Failed(); step++ {
			synctest.Test(t, func(t *testing.T) { finished = cutPowerAt(t, seed<<32|uint64(step), step) })
		}
	}
}

// cutPowerAt reports whether the workload ended before that step came.
func cutPowerAt(t *testing.T, seed uint64, step int) (finished bool) {
	n := boot(t, memdisk.New(seed))
	n.createTopic("t")
	synctest.Wait()
	n.disk.CutPowerAt(step)

	var clients [3]progress
	var done [len(clients)]bool
	var running sync.WaitGroup
	for i := range clients {
		running.Go(func() { done[i] = clients[i].run(n, fmt.Sprint(i)) })
		running.Go(func() {
			for range 100 {
				clients[i].peek(n, fmt.Sprint(i))
			}
		})
	}
	running.Wait()

	n = n.powerCycle()
	for i, p := range clients {
		got := max(n.offset(fmt.Sprint(i), "t"), 0)
		if got < max(p.acked, p.seen) || got > p.acked+1 {
			t.Errorf("seed %d, step %d: offset %d survived, but %d was acknowledged and %d was read",
				seed, step, got, p.acked, p.seen)
		}
		if p.settled {
			if err := n.commit(p.member, "t", 100); err != nil {
				t.Errorf("seed %d, step %d: a settled member cannot commit: %v", seed, step, err)
			}
		}
	}
	return done == [len(clients)]bool{true, true, true}
}
