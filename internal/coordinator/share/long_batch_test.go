package share

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"skerry/internal/catalog"
	"skerry/internal/catalog/settings"
	"skerry/internal/coordinator/share/window"
	"skerry/protocol"
)

func TestALongBatchIsIndexedWholeAndThenClosed(t *testing.T) {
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
		want(t, "left open", n.env.longBatch.cursor != nil, false)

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

func TestANewDeadLetterTopicTakesItsSourcesLargeRecords(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := bootQueue(t, 1, deadLetters, "errors.deadletterqueue.copy.record.enable=true")
		n.edit(func(d *catalog.Draft) error {
			return d.SetClusterSettings(settings.Values{"errors.deadletterqueue.auto.create.topics.enable": "true"})
		})
		n.setTopic("t", "max.message.bytes=2000000")
		n.produce(strings.Repeat("x", 600_000)) // which is its key too
		w := n.worker("w")
		want(t, "bytes delivered", len(w.take(0)), 600_000)
		must(t, w.ack(acks(window.Reject, 0, 0)))
		time.Sleep(2 * time.Second)
		want(t, "what blocks the letter", n.queueStatus().LettersBlocked, "")
		want(t, "letters", len(n.letters("dlq.t")), 1)
	})
}
