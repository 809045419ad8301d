package share

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/catalog"
	"skerry/internal/coordinator/share/window"
	"skerry/internal/testkit/memdisk"
	"skerry/protocol"
	"skerry/storage"
)

func TestLocksTimeOutUnlessRenewed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := bootQueue(t, 1)
		n.produce("a", "b")
		a, b, began := n.worker("a"), n.worker("b"), time.Now()
		want(t, "first", a.take(0), "a b")
		time.Sleep(20 * time.Second)
		must(t, a.ack(acks(window.Renew, 1, 1)))
		want(t, "timed out", b.take(time.Hour), "a*2")
		want(t, "after", time.Since(began), 30*time.Second)
		want(t, "too late", errors.Is(a.ack(acks(window.Accept, 0, 0)), kerr.InvalidRecordState), true)
		want(t, "renewed", b.take(time.Hour), "b*2")
		want(t, "after", time.Since(began), 50*time.Second)
		n.Disconnect('b')
		want(t, "released with the connection", a.take(0), "a*3 b*3")
	})
}

func TestBackoffDoublesAndTheLastAttemptIsAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := bootQueue(t, 1, "skerry.share.backoff.ms=1000", "skerry.share.backoff.max.ms=5000")
		n.produce("a", "b")
		w := n.worker("w")
		w.take(0)
		var waits []time.Duration
		for _, expected := range []string{"a*2 b*2", "a*3 b*3", "a*4 b*4", "a*5"} {
			began := time.Now()
			want(t, "redelivery", w.take(time.Hour, acks(window.Release, 0, 1)), expected)
			waits = append(waits, time.Since(began)/time.Second)
		}
		want(t, "seconds", waits, []time.Duration{1, 2, 4, 5})
		want(t, "the other", w.take(0, acks(window.Release, 0, 0)), "b*5")
		want(t, "given up", n.queueStatus().Totals.Exhausted, 1)
	})
}

// The window holds only four members' worth, so those that have just been served must not be served again first.
func TestTwentyConsumersOfOnePartitionAllGetRecords(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := bootQueue(t, 1, "share.partition.max.record.locks=100")
		for range 4 {
			n.produce(slices.Repeat([]string{"r"}, 1000)...)
		}
		var done [20]int
		var running sync.WaitGroup
		for i := range done {
			running.Go(func() {
				w := n.worker(fmt.Sprint(i))
				w.limit = 25
				for got, err := w.poll(time.Minute); len(got) > 0 &&
					err == nil; got, err = w.poll(time.Minute, acceptAll(got)...) {
					done[i] += len(got)
					time.Sleep(time.Second)
				}
			})
		}
		running.Wait()
		if slices.Min(done[:]) < 175 || n.queueStatus().Totals.Accepted != 4000 {
			t.Errorf("the members did %v of 4000", done)
		}
	})
}

func TestOneStuckRecordHoldsBackNoOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := bootQueue(t, 1, "share.partition.max.record.locks=100")
		n.produce("stuck")
		n.worker("a").take(0)
		n.produce(slices.Repeat([]string{"r"}, 300)...)
		b := n.worker("b")
		for got, err := b.poll(0); len(got) > 0; got, err = b.poll(0, acceptAll(got)...) {
			must(t, err)
		}
		s := n.queueStatus()
		want(t, "start, accepted, lag", []int64{s.Start, s.Totals.Accepted, s.Lag()}, []int64{0, 300, 1})
	})
}

func TestReadCommitted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := bootQueue(t, 1, "share.isolation.level=read_committed")
		write := func(sequence int32, texts ...string) {
			batch := protocol.NewTransactionalBatch(7, int16(sequence), time.Now().UnixMilli(), records(texts)...)
			batch, err := n.topics.Topic("t").Rules.Admit(withSequence(batch), 9, time.Now().UnixMilli())
			must(t, err)
			n.apply(func(c *storage.Change) { c.Append(n.source(), batch) })
			n.Scheduled(n.partition(), batch)
		}
		end := func(epoch int16, commit bool) {
			n.apply(func(c *storage.Change) {
				c.Append(n.source(), protocol.NewMarker(7, epoch, commit, 0, time.Now().UnixMilli()))
			})
		}
		w := n.worker("w")
		write(0, "aborted", "aborted-later skerry-delay=1s")
		n.produce("plain")
		want(t, "behind an open transaction", w.take(2*time.Second), "")
		end(0, false)
		write(1, "committed", "later skerry-delay=1s")
		end(1, true)
		want(t, "after both have ended", w.take(time.Second), "plain committed")
		want(t, "delayed", w.take(2*time.Second), "later")
		want(t, "nothing more", w.take(2*time.Second), "")
		want(t, "depth", n.queueStatus().Depth, 0)
	})
}

func (n *node) apply(edit func(*storage.Change)) {
	n.t.Helper()
	var change storage.Change
	edit(&change)
	seq, err := n.store.Apply(&change)
	must(n.t, errors.Join(err, n.store.Wait(n.t.Context(), seq)))
}

func TestWhereAGroupStarts(t *testing.T) {
	for reset, expected := range map[string]string{"latest": "", "earliest": "old new", "by_duration:PT30M": "new"} {
		synctest.Test(t, func(t *testing.T) {
			n := boot(t, memdisk.New(1))
			n.createTopic("t")
			n.configure("share.auto.offset.reset=" + reset)
			n.produce("old")
			time.Sleep(time.Hour)
			n.produce("new")
			w := n.worker("w")
			must(t, w.join(0))
			want(t, reset, w.take(0), expected)

			n.edit(func(d *catalog.Draft) error { return d.AddPartitions(n.topics.Topic("t"), 1) })
			n.apply(func(c *storage.Change) {
				c.Append(n.topics.Topic("t").Partition(1), protocol.NewBatch(1, record("x")))
			})
			added, _, err := n.open("g", n.topics.Topic("t"), 1)
			must(t, err)
			want(t, "depth of an added partition", added.status().Depth, 1)
		})
	}
}

func TestRecordsThatAreDeletedUnreadAreCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := bootQueue(t, 1)
		n.produce("a", "b")
		n.produce("c", "d")
		w := n.worker("w")
		w.limit = 2
		w.take(0)
		must(t, w.ack(acks(window.Release, 1, 1)))
		n.apply(func(c *storage.Change) { c.Trim(n.source(), 3) })
		want(t, "lost", n.queueStatus().Totals.Lost, 2)
		want(t, "what is left", w.take(0, acks(window.Accept, 0, 0)), "d")
	})
}

func TestDeletingAGroupOrATopicLeavesNothing(t *testing.T) {
	for name, remove := range map[string]func(*node){
		"group": func(n *node) { must(n.t, n.Delete(n.t.Context(), "g")) },
		"topic": func(n *node) { n.edit(func(d *catalog.Draft) error { return d.Delete(n.topics.Topic("t")) }) },
	} {
		synctest.Test(t, func(t *testing.T) {
			n := bootQueue(t, 1)
			n.produce("later skerry-delay=1h")
			time.Sleep(time.Second)
			level := n.lookUp("g", n.partition()).levelLog(1).ID()
			remove(n)
			time.Sleep(time.Second)
			n = n.powerCycle()
			want(t, name+": queues, index, name", []any{n.groups.queues, n.store.Log(level) != nil, n.Has("g")},
				[]any{0, false, name == "topic"})
		})
	}
}

func TestSilentMembersLeaveAndIdleGroupsWriteNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := bootQueue(t, 1)
		w := n.worker("w")
		must(t, w.join(0))
		n.produce("now", "later skerry-delay=7d")
		want(t, "taken", w.take(time.Second), "now")
		must(t, w.ack(acks(window.Accept, 0, 0)))
		// The first poll may have stopped before the delayed record, and passing that is a change to store.
		want(t, "not due", w.take(time.Second), "")
		want(t, "in use", n.Delete(t.Context(), "g"), error(kerr.NonEmptyGroup))
		time.Sleep(5 * time.Minute)
		want(t, "expired", errors.Is(w.join(1), kerr.UnknownMemberID), true)
		writes := n.disk.Stats().Writes
		must(t, w.join(0))
		want(t, "an empty poll", w.take(10*time.Minute), "")
		want(t, "writes", n.disk.Stats().Writes, writes)
	})
}
