//go:build conformance

package conformance

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"skerry/internal/testkit/launch"
)

func TestStreamsCountsExactlyThroughKills(t *testing.T) {
	t.Parallel()
	b := startBroker(t)
	createTopic(t, b, "lines", 3, nil)
	createTopic(t, b, "counts", 3, nil)
	stateDir := t.TempDir()
	app := startService(t, "WordCount", b.Addr, stateDir)
	finishInput := feedLines(t, b)
	for range sized(3, 20) {
		app.awaitWork(t, b, "counts")
		b.Kill()
		check(t, b.Restart(t.Context()))
	}

	// The successor aborts the open transaction and restores its store from the changelog.
	app.awaitWork(t, b, "counts")
	app.end(t, syscall.SIGKILL)
	app = startService(t, "WordCount", b.Addr, stateDir)
	app.awaitWork(t, b, "counts")

	want := finishInput()
	words := 0
	for _, count := range want {
		words += count
	}
	poll(t, newClient(t, b, kgo.ConsumeTopics("counts"), kgo.FetchIsolationLevel(kgo.ReadCommitted())), words)
	app.end(t, syscall.SIGTERM)
	wantEqual(t, "counts", finalCounts(t, readCommitted(t, b, "counts")), want)
	t.Logf("%d words counted", words)

	admin := newAdmin(t, b)
	if logged, err := offsetSum(admin.ListEndOffsets(stepContext(t), "word-count-totals-changelog")); err != nil ||
		logged < int64(words) {
		t.Errorf("the changelog has %d offsets for %d words; error: %v", logged, words, err)
	}
	purged, err := offsetSum(admin.ListStartOffsets(stepContext(t), "word-count-totals-repartition"))
	if err != nil || purged == 0 {
		t.Errorf("nothing was purged from the repartition topic; error: %v", err)
	}
}

// feedLines produces random lines at a steady pace, through every outage.
// finish stops it and returns how often each word was sent.
func feedLines(t *testing.T, b *launch.Broker) (finish func() map[string]int) {
	client := newClient(t, b, kgo.StopProducerOnDataLossDetected(), kgo.AlwaysRetryEOF())
	feeding, stop := context.WithCancel(t.Context())
	counts := map[string]int{}
	var feeder sync.WaitGroup
	feeder.Go(func() {
		random, pace := rand.New(rand.NewPCG(3, 4)), time.Tick(10*time.Millisecond)
		for ; feeding.Err() == nil; <-pace {
			words := make([]string, 10)
			for i := range words {
				words[i] = fmt.Sprint("w", random.IntN(100))
				counts[words[i]]++
			}
			line := &kgo.Record{Topic: "lines", Partition: random.Int32N(3), Value: []byte(strings.Join(words, " "))}
			if err := client.ProduceSync(t.Context(), line).FirstErr(); err != nil && t.Context().Err() == nil {
				t.Errorf("produce a line: %v", err)
				return
			}
		}
	})
	t.Cleanup(func() { client.Close(); feeder.Wait() })
	return func() map[string]int {
		stop()
		feeder.Wait()
		return counts
	}
}
