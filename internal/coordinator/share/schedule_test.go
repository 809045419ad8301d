package share

import (
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/catalog"
	"skerry/internal/coordinator/share/window"
	"skerry/protocol"
	"skerry/storage"
)

func TestHeadersActOnSingleRecordsOfABatch(t *testing.T) {
	for _, codec := range []string{"producer", "zstd"} {
		synctest.Test(t, func(t *testing.T) {
			n := bootQueue(t, 1, "skerry.share.filter=site=north, south")
			n.setTopic("t", "compression.type="+codec)
			began := time.Now()
			n.produce(
				"week site=north skerry-delay=7d",
				"plain site=south",
				"elsewhere site=east",
				"unmarked",
				fmt.Sprint("stale site=north skerry-expires-at=", began.UnixMilli()),
				"fresh site=north skerry-ttl=10s",
				"minute site=north skerry-deliver-at="+began.Add(time.Minute).Format(time.RFC3339),
				"never site=north skerry-delay=2m skerry-ttl=1m",
				"not-here site=east skerry-delay=1m",
			)
			w := n.worker("w")
			want(t, "at once", w.take(time.Second), "plain fresh")
			s := n.queueStatus()
			want(t, "depth, in flight, delayed", []int64{s.Depth, s.InFlight, s.Delayed}, []int64{0, 2, 3})
			want(t, "the lock outlasts the record", w.take(time.Hour, acks(window.Accept, 1, 1)), "minute")
			want(t, "after", time.Since(began), time.Minute)
			must(t, w.ack(acks(window.Accept, 6, 6)))
			want(t, "for the next hour", w.take(time.Hour), "")
			s = n.queueStatus()
			want(t, "start, expired, filtered", []int64{s.Start, s.Totals.Expired, s.Totals.Filtered}, []int64{9, 3, 3})
		})
	}
}

func TestDelayedRecordsOutliveTheirTopicsRecords(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := bootQueue(t, 1)
		n.setTopic("t", "retention.ms=1000")
		began := time.Now()
		n.produce("a skerry-delay=3h", "b skerry-delay=2h") // and nobody consumes
		time.Sleep(90 * time.Minute)
		n.produce("c skerry-delay=2h")
		time.Sleep(time.Second)
		want(t, "retention has run", n.source().Bounds().Start, 2)
		n.apply(func(c *storage.Change) { c.Trim(n.source(), 3) })
		w := n.powerCycle().worker("w")
		var got []delivery
		for _, due := range []string{"b 2h0m0s", "a 3h0m0s", "c 3h30m0s"} {
			got, _ = w.poll(4*time.Hour, acceptAll(got)...)
			want(t, "due", fmt.Sprint(got[0].value, " ", time.Since(began)), due)
		}
		want(t, "lost", w.queueStatus().Totals.Lost, 0)
	})
}

func TestAFirstDelayedRecordOutlivesACrashBeforeItIsCopied(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := bootQueue(t, 1)
		n.setTopic("t", "retention.ms=1000")
		n.Close() // so that no task copies it
		n.produce("a skerry-delay=3h")
		n = n.powerCycle()
		time.Sleep(90 * time.Minute)
		want(t, "retention has run", n.source().Bounds().Start, 1)
		want(t, "delivered", n.worker("w").take(2*time.Hour), "a")
	})
}

func TestManyDelayedRecordsComeDueOnTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const batches, each = 100, 60
		n := bootQueue(t, 1)
		random := rand.New(rand.NewPCG(1, 2))
		var dues []time.Time
		for range batches {
			var texts []string
			for range each {
				dues = append(dues, time.Now().Add(time.Minute+time.Duration(random.IntN(30))*time.Second))
				texts = append(texts, fmt.Sprint("r skerry-deliver-at=", dues[len(dues)-1].UnixMilli()))
			}
			n.produce(texts...)
			time.Sleep(100 * time.Millisecond)
		}
		n = n.powerCycle()
		want(t, "delayed", n.queueStatus().Delayed, batches*each)
		w, seen := n.worker("w"), map[int64]bool{}
		for got, err := w.poll(time.Minute); len(got) > 0; got, err = w.poll(time.Minute, acceptAll(got)...) {
			must(t, err)
			for _, d := range got {
				if late := time.Since(dues[d.offset]); late < 0 || late > 2*promotePause || seen[d.offset] {
					t.Fatalf("offset %d came %v after its time; again: %v", d.offset, late, seen[d.offset])
				}
				seen[d.offset] = true
			}
		}
		want(t, "delivered, lag", []int64{int64(len(seen)), n.queueStatus().Lag()}, []int64{batches * each, 0})
		for level := uint8(1); level <= 2; level++ {
			if b := n.lookUp("g", n.partition()).levelLog(level).Bounds(); b.Start != b.End || b.End == 0 {
				t.Errorf("level %d is %+v; want it used, and trimmed to its end", level, b)
			}
		}
	})
}

func TestABatchOfMoreDelayedRecordsThanOneStepTakes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const count = 20_000
		n := bootQueue(t, 1)
		texts := make([]string, count)
		for i := range texts {
			texts[i] = []string{"d skerry-delay=1h", "d skerry-delay=1h", "p"}[i%3]
		}
		n.produce(texts...)
		time.Sleep(time.Second)
		s := n.queueStatus()
		want(t, "depth, delayed", []int64{s.Depth, s.Delayed}, []int64{count / 3, count - count/3})
	})
}

const deadLetters = "errors.deadletterqueue.topic.name=dlq.t"

func TestDeadLetters(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := bootQueue(t, 1, deadLetters, "errors.deadletterqueue.copy.record.enable=true",
			"share.delivery.count.limit=2")
		n.createTopic("dlq.t", "errors.deadletterqueue.group.enable=true")
		n.produce("bad own=1", "slow", "stale skerry-ttl=0", "late skerry-delay=5m")
		w := n.worker("w")
		want(t, "first", w.take(time.Second), "bad slow")
		want(t, "second", w.take(time.Minute, acks(window.Reject, 0, 0)), "slow*2")
		want(t, "delayed", w.take(time.Hour), "late")
		must(t, w.ack(acks(window.Reject, 3, 3)))
		time.Sleep(time.Second)
		const origin = " topic=t partition=0 offset="
		want(t, "letters", slices.Sorted(slices.Values(n.letters("dlq.t"))), []string{
			"bad own=1" + origin + "0 group=g delivery.count=1 message=Offset rejected by client.",
			"late skerry-delay=5m" + origin + "3 group=g delivery.count=1 message=Offset rejected by client.",
			"slow" + origin + "1 group=g delivery.count=2 message=Offset delivery count exceeded the threshold.",
			"stale skerry-ttl=0" + origin +
				"2 group=g delivery.count=0 message=Offset expired before it was delivered.",
		})
	})
}

func TestADeadLetterWaitsUntilItsTopicCanTakeIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const copying, enabled = "errors.deadletterqueue.copy.record.enable=true",
			"errors.deadletterqueue.group.enable=true"
		n := bootQueue(t, 1, "errors.deadletterqueue.topic.name=elsewhere", copying)
		n.setTopic("t", "retention.ms=1000")
		n.produce(strings.Repeat("x", 500))
		w := n.worker("w")
		w.take(0)
		must(t, w.ack(acks(window.Reject, 0, 0)))
		n.produce("next")
		want(t, "the queue goes on", w.take(0), "next")
		must(t, w.ack(acks(window.Accept, 1, 1)))
		for _, step := range []struct {
			reason string
			repair func()
		}{
			{`does not start with "dlq."`, func() { n.configure(deadLetters, copying) }},
			{`"dlq.t" does not exist`, func() { n.createTopic("dlq.t"); n = n.powerCycle(); time.Sleep(time.Hour) }},
			{"does not have " + enabled, func() { n.setTopic("dlq.t", enabled, "max.message.bytes=1100") }},
			{"max.message.bytes", func() { n.setTopic("dlq.t", enabled) }},
		} {
			time.Sleep(2 * time.Second)
			if s := n.queueStatus(); s.DeadWaiting != 1 || !strings.Contains(s.LettersBlocked, step.reason) {
				t.Errorf("%d letters wait because %q; want 1 because %q", s.DeadWaiting, s.LettersBlocked, step.reason)
			}
			step.repair()
		}
		time.Sleep(2 * time.Second)
		letters := n.letters("dlq.t")
		if len(letters) != 1 || !strings.HasPrefix(letters[0], "xxx") || n.queueStatus().LettersBlocked != "" {
			t.Errorf("got the letters %q and %+v", letters, n.queueStatus())
		}
		time.Sleep(time.Hour)
		want(t, "retention is free again", n.source().Bounds().Start, 2)
	})
}

func TestADeadLetterTopicIsCreatedOnRequestAndNeedsNoRecord(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := bootQueue(t, 1, deadLetters, "errors.deadletterqueue.copy.record.enable=true")
		n.produce("a", "b")
		w := n.worker("w")
		w.take(0)
		n.apply(func(c *storage.Change) { c.Trim(n.source(), 1) })
		declared := catalog.Declaration{Partitions: 2, Settings: values([]string{"retention.ms=-1"})}
		n.topics.Declare(map[string]catalog.Declaration{"dlq.t": declared})
		n.edit(func(d *catalog.Draft) error {
			return d.SetClusterSettings(values([]string{"errors.deadletterqueue.auto.create.topics.enable=true"}))
		})
		must(t, w.ack(acks(window.Reject, 0, 1)))
		time.Sleep(time.Second)
		letters := n.letters("dlq.t")
		if len(letters) != 2 || !strings.HasPrefix(letters[0], " topic=t partition=0 offset=0") ||
			!strings.HasPrefix(letters[1], "b topic=t") {
			t.Errorf("got the letters %q", letters)
		}
		want(t, "its declared retention", n.topics.Topic("dlq.t").Settings["retention.ms"], "-1")
		want(t, "its declared partitions", len(n.topics.Topic("dlq.t").Partitions), 2)
	})
}

// withSequence makes a batch of the broker's own pass for a producer's.
func withSequence(batch protocol.Batch) protocol.Batch {
	var decoded kmsg.RecordBatch
	_ = decoded.ReadFrom(batch)
	decoded.FirstSequence = 0
	decoded.CRC = int32(crc32.Checksum(decoded.AppendTo(nil)[21:], crc32.MakeTable(crc32.Castagnoli)))
	return decoded.AppendTo(nil)
}
