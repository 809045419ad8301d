package share

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"skerry/protocol"
)

func TestALongBatchIsSiftedWholeAndThenClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := bootQueue(t, 1)
		n.setTopic("t", "compression.type=zstd", "max.message.bytes=8000000")
		const count = 3000
		texts := make([]string, count)
		for i := range texts {
			texts[i] = fmt.Sprintf("%01000d skerry-delay=1h", i)
		}
		must(t, n.append(protocol.NewBatch(time.Now().UnixMilli(), records(texts)...)))
		time.Sleep(time.Minute)
		synctest.Wait()
		want(t, "delayed", n.queueStatus().Delayed, count)
		want(t, "left open", n.longBatch.cursor != nil, false)

		w, seen := n.worker("w"), map[string]bool{}
		for got := []delivery(nil); len(seen) < count; {
			if got, _ = w.poll(2*time.Hour, acceptAll(got)...); len(got) == 0 {
				t.Fatalf("only %d came due", len(seen))
			}
			for _, d := range got {
				seen[d.value] = true
			}
		}
		want(t, "the last", seen[fmt.Sprintf("%01000d", count-1)], true)
	})
}
