package simulation

import (
	"flag"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"testing/cryptotest"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"skerry/internal/testkit/memdisk"
)

var (
	onlySeed  = flag.Int64("seed", -1, "replay this seed until it fails, at most 200 times")
	firstSeed = flag.Uint64("first", 0, "the seed to start from")
	cutsGoal  = flag.Int("cuts", 0, "how many power cuts to simulate")
)

func TestMain(m *testing.M) {
	// One thread and few collections leave the scheduler the least to choose.
	runtime.GOMAXPROCS(1)
	debug.SetGCPercent(400)
	// Its sync.Pool keeps a closed store for two collections, so without a limit each comes later than the last.
	debug.SetMemoryLimit(512 << 20)
	goleak.VerifyTestMain(m)
}

// simulate runs one seed. If lies is set, it picks the syncs that the disk only pretends to do.
func simulate(t *testing.T, seed uint64, lies func(memdisk.Call) bool) (w *world) {
	// A goroutine that waits for a mutex stops simulated time, so a deadlock has to be noticed in real time.
	watchdog := time.AfterFunc(2*time.Minute, func() {
		debug.SetTraceback("all")
		panic(fmt.Sprintf("seed %d hangs", seed))
	})
	defer watchdog.Stop()
	cryptotest.SetGlobalRandom(t, seed)
	synctest.Test(t, func(t *testing.T) {
		w = newWorld(t.Context(), seed, lies)
		w.run()
	})
	return w
}

func wantNoFailure(t *testing.T, w *world) {
	t.Helper()
	if w.failure != nil {
		t.Fatalf("%s\n\n%v\nreplay: go test ./internal/testkit/simulation -run Promise -seed %d",
			w.trace.last(150), w.failure, w.seed)
	}
}

func TestEveryPromiseHoldsUnderFaults(t *testing.T) {
	if *onlySeed >= 0 {
		for try := 1; try <= 200; try++ {
			t.Log("try", try)
			wantNoFailure(t, simulate(t, uint64(*onlySeed), nil))
		}
		return
	}
	goal := 250
	if *cutsGoal > 0 {
		goal = *cutsGoal
	} else if os.Getenv("SKERRY_SOAK") == "1" {
		goal = 10_000
	}
	total, seed := map[event]int{}, *firstSeed
	unmet := func(e event) bool { return total[e] == 0 }
	for ; total[powerCut] < goal || slices.ContainsFunc(events, unmet) && seed < *firstSeed+100; seed++ {
		w := simulate(t, seed, nil)
		wantNoFailure(t, w)
		for e, count := range w.counts {
			total[e] += count
		}
	}
	var summary strings.Builder
	for _, e := range events {
		fmt.Fprintf(&summary, "\n%8d %s", total[e], e)
		if unmet(e) {
			t.Errorf("there were no %s", e)
		}
	}
	t.Logf("%d seeds:%s", seed-*firstSeed, &summary)
}

// The test above means something only if it can fail.
func TestADiskThatLiesIsFoundOut(t *testing.T) {
	for _, suffix := range []string{"journal/0", ".log"} {
		lies := func(c memdisk.Call) bool { return strings.HasSuffix(c.Name, suffix) }
		var failure error
		for seed := uint64(0); failure == nil; seed++ {
			if failure = simulate(t, seed, lies).failure; failure == nil && seed == 20 {
				t.Fatalf("nothing was lost with no sync of %s", suffix)
			}
		}
		t.Logf("with no sync of %s: %v", suffix, failure)
	}
}
