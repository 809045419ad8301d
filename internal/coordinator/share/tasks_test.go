package share

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"skerry/internal/coordinator/share/delays"
)

func TestMergingGivesWayWhileOverdueRecordsMove(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := bootQueue(t, 1, "share.partition.max.record.locks=100")
		n.Close() // the test does the tasks
		q := n.lookUp("g", n.partition())
		var texts []string
		for i := range 50 {
			texts = append(texts, fmt.Sprintf("r skerry-delay=%ds", 10+i))
		}
		for range 16 {
			n.produce(texts...)
			_, err := q.indexDelayed(t.Context(), q.settings())
			must(t, err)
		}
		time.Sleep(time.Minute)
		mergesInARound := func() bool {
			q.doTasks(t.Context())
			return q.levelLog(delays.Merged).Bounds().End > 0
		}
		w := n.worker("w")
		for range 2 {
			want(t, "merged while a member keeps up", mergesInARound(), false)
			got, err := w.poll(0)
			must(t, err)
			must(t, w.ack(acceptAll(got)...))
			time.Sleep(mergePause / 2)
		}
		want(t, "merged as the window fills", mergesInARound(), false)
		time.Sleep(mergePause)
		want(t, "merged once nothing moves", mergesInARound(), true)
	})
}

func TestDueRecordsKeepToTheLimitOnAllWindows(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := bootQueue(t, 1)
		n.env.spans.Add(maxSpans)
		n.produce(slices.Repeat([]string{"r skerry-delay=1s"}, 100)...)
		time.Sleep(time.Minute)
		want(t, "spans past the limit", n.env.spans.Load()-maxSpans, fewCopies)
		n.env.spans.Add(-maxSpans)
		time.Sleep(2 * retryPause)
		want(t, "spans once there is room", n.env.spans.Load(), 100)
	})
}
