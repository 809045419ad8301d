package share

import (
	"bytes"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"skerry/internal/catalog"
	"skerry/internal/coordinator/share/delays"
	"skerry/internal/coordinator/share/window"
	"skerry/internal/testkit/memdisk"
	"skerry/protocol"
	"skerry/storage"
)

// rot flips a bit of a text in each segment that has it, and returns the node that comes up afterwards.
func (n *node) rot(text string, inFile func(data []byte) bool) *node {
	n.stop()
	disk := n.disk.Reboot()
	for _, name := range disk.Files() {
		data, err := disk.ReadFile(name)
		must(n.t, err)
		if at := bytes.Index(data, []byte(text)); at >= 0 && strings.HasSuffix(name, ".log") && inFile(data) {
			data[at] ^= 1
			must(n.t, disk.WriteFile(name, data))
		}
	}
	return boot(n.t, disk)
}

func TestAQueueGetsPastDamage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := bootQueue(t, 1)
		for _, text := range []string{"rotten", "sound", "lost-copy skerry-delay=1h", "later skerry-delay=2h"} {
			n.produce(text)
			time.Sleep(time.Minute) // so that each copy has a page to itself
		}
		n = n.rot("rotten", func([]byte) bool { return true })
		n = n.rot("lost-copy", func(data []byte) bool { return !bytes.Contains(data, []byte("sound")) })
		w := n.worker("a")
		var got []string
		for range 30 {
			deliveries, _ := w.poll(time.Second) // damage is an error until it is repaired
			for _, d := range deliveries {
				got = append(got, d.value)
			}
			if len(deliveries) > 0 {
				must(t, w.ack(acceptAll(deliveries)...))
			}
			time.Sleep(5 * time.Minute)
			w = n.worker("a")
		}
		want(t, "delivered", got, []string{"sound", "later"})
		want(t, "losses", n.store.Ledger().Losses, 2)
		want(t, "lost to the queue", n.queueStatus().Totals.Lost, 2)
	})
}

func TestDamagedCopiesCountAsLost(t *testing.T) {
	for name, age := range map[string]time.Duration{"in the index": time.Minute, "in the window": 2 * time.Hour} {
		synctest.Test(t, func(t *testing.T) {
			n := bootQueue(t, 1)
			n.produce("lost-copy skerry-delay=1h")
			time.Sleep(age)
			n = n.rot("lost-copy", func([]byte) bool { return true })
			for range 30 {
				_, _ = n.worker("a").poll(time.Second) // damage is an error until it is repaired
				time.Sleep(5 * time.Minute)
			}
			want(t, "lost "+name, n.queueStatus().Totals.Lost, 1)
		})
	}
}

func TestRecordsOfANewerVersionStopStartUp(t *testing.T) {
	n := bootQueue(t, 1)
	q := n.lookUp("g", n.partition())
	for name, r := range map[string]protocol.Record{
		"group": groupRecord("g", &groupInfo{}), "queue": q.record(&state{}),
	} {
		r.Value[1]++
		if _, err := decodeRecord(r.Key, r.Value); !errors.Is(err, catalog.ErrNewer) {
			t.Errorf("a %s: got %v", name, err)
		}
	}
}

// storeCutShort stores a record with only the start of its value.
func (n *node) storeCutShort(r protocol.Record) {
	r.Value = r.Value[:3]
	n.apply(func(c *storage.Change) { c.Append(n.shell.Log(), protocol.NewBatch(0, r)) })
}

func TestAMalformedKeyLeavesThePreviousRecordInForce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := bootQueue(t, 1)
		n.produce("a", "b")
		w := n.worker("w")
		want(t, "delivered", w.take(0), "a b")
		must(t, w.ack(acks(window.Accept, 0, 0)))
		r := n.lookUp("g", n.partition()).record(&state{})
		r.Key = r.Key[:len(r.Key)-1]
		n.apply(func(c *storage.Change) {
			c.Append(n.shell.Log(), protocol.NewBatch(0, r, protocol.Record{Key: []byte{0}}))
		})
		want(t, "delivered after a restart", n.powerCycle().worker("w").take(0), "b")
	})
}

func TestASkippedRecordMakesNoQueuePassOverJobs(t *testing.T) {
	ofQueue := func(n *node) protocol.Record { return (&queue{group: "g", Partition: n.partition()}).record(&state{}) }
	for name, prepare := range map[string]func(*node){
		"a queue's only record": func(n *node) { n.storeCutShort(ofQueue(n)) },
		"a reset to the start": func(n *node) {
			must(n.t, n.AlterOffsets(n.t.Context(), "g", map[Partition]int64{n.partition(): 2}))
			n.storeCutShort(ofQueue(n))
		},
		"a packed group": func(n *node) { n.storeCutShort(groupRecord("g", &groupInfo{packedAt: 1})) },
	} {
		synctest.Test(t, func(t *testing.T) {
			n := boot(t, memdisk.New(1))
			n.createTopic("t")
			must(t, n.Prepare(t.Context()))
			n.produce("a", "b")
			prepare(n)
			n = n.powerCycle()
			_ = n.locked(func(time.Time) error { return n.groups.packGroup("g") })
			must(t, n.shell.Await(t.Context(), n.shell.Latest(), nil))
			n = n.powerCycle()
			w := n.worker("w")
			must(t, w.join(0))
			want(t, name, w.take(0), "a b")
		})
	}
}

func TestASkippedRecordKeepsDelayedJobsThatOnlyTheIndexHas(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := bootQueue(t, 1)
		n.produce("later skerry-delay=1h")
		time.Sleep(time.Minute)
		n.apply(func(c *storage.Change) { c.Trim(n.source(), 1) })
		n.storeCutShort(n.lookUp("g", n.partition()).record(&state{}))
		n = n.powerCycle()
		time.Sleep(time.Hour)
		want(t, "delivered", n.worker("w").take(time.Second), "later")
	})
}

func TestAnIndexThatASkippedRecordTrimmedStaysWithItsQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := bootQueue(t, 1)
		n.produce("later skerry-delay=1h")
		time.Sleep(time.Minute)
		q := n.lookUp("g", n.partition())
		fresh, merged := q.levelLog(delays.Fresh), q.levelLog(delays.Merged)
		n.apply(func(c *storage.Change) { c.Trim(fresh, fresh.Bounds().End) })
		n.storeCutShort(q.record(&state{}))
		n = n.powerCycle()
		want(t, "delivered early", n.worker("w").take(time.Second), "")
		time.Sleep(time.Minute)
		n = n.powerCycle()
		time.Sleep(time.Hour)
		want(t, "delivered", n.worker("w").take(time.Second), "later")

		must(t, n.locked(func(time.Time) error { return n.groups.erase("g") }))
		if n.store.Log(fresh.ID()) != nil || n.store.Log(merged.ID()) != nil {
			t.Error("the logs of the index have outlived their group")
		}
	})
}
