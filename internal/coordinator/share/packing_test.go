package share

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/base/memory"
	"skerry/internal/catalog"
	"skerry/internal/coordinator/share/window"
	"skerry/internal/testkit/memdisk"
	"skerry/protocol"
	"skerry/storage"
)

// bootSmall starts a node with room for 15 groups, 156 queues and 128 KiB of packed groups.
func bootSmall(t *testing.T, disk *memdisk.Disk) *node {
	t.Helper()
	return bootWith(t, disk, storage.Options{Scale: memory.Divide(1 << 20).Scale})
}

func bootSmallQueue(t *testing.T) *node {
	t.Helper()
	n := bootSmall(t, memdisk.New(1))
	n.createTopic("t")
	n.edit(func(d *catalog.Draft) error {
		_, err := d.Create("wide", 50, nil)
		return err
	})
	must(t, n.AlterOffsets(t.Context(), "g", map[Partition]int64{n.partition(): 0}))
	return n
}

func (n *node) rebootSmall() *node {
	disk := n.disk.Reboot()
	n.stop()
	return bootSmall(n.t, disk)
}

// pass acts as one start of a program with a group id of its own, on some partitions of the wide topic.
func (n *node) pass(id string, partitions int32) error {
	time.Sleep(time.Millisecond)
	starts := map[Partition]int64{}
	for i := range partitions {
		starts[Partition{n.topics.Topic("wide").ID, i}] = int64(i) * 1000
	}
	return n.AlterOffsets(n.t.Context(), id, starts)
}

func (n *node) churn(prefix string, count int, partitions int32) {
	n.t.Helper()
	for i := range count {
		must(n.t, n.pass(prefix+strconv.Itoa(i), partitions))
	}
}

func (n *node) isPacked(id string) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.groups.infos.byID[id].isPacked()
}

func TestAPackedGroupIsUnpackedUnchanged(t *testing.T) {
	for _, partitions := range []int32{1, 50} { // one meets the limit on groups, and the other that on queues
		for _, restart := range []bool{false, true} {
			synctest.Test(t, func(t *testing.T) {
				n := bootSmallQueue(t)
				n.produce("a", "b", "c")
				w := n.worker("w")
				want(t, "the first delivery", w.take(0), "a b c")
				must(t, w.ack(acks(window.Accept, 0, 0), acks(window.Release, 1, 1), acks(window.Accept, 2, 2)))
				n.churn("early-", 20, partitions)
				want(t, "a group with a session is packed", n.isPacked("g"), false)
				n.Disconnect('w')
				n.churn("late-", 20, partitions)
				if restart {
					n = n.rebootSmall()
				}
				n.produce("d")
				want(t, "a group that was left is packed", n.isPacked("g"), true)
				queues, err := n.Offsets(t.Context(), "g")
				must(t, err)
				want(t, "its start and lag", []int64{queues[0].Start, queues[0].Lag()}, []int64{1, 2})
				queues, err = n.Offsets(t.Context(), "early-3")
				must(t, err)
				want(t, "another's last start", queues[partitions-1].Start, int64(partitions-1)*1000)
				want(t, "what it is given on its return", n.worker("x").take(0), "b*2 d")
				want(t, "it is packed after a restart", n.rebootSmall().isPacked("g"), false)
			})
		}
	}
}

func TestAGroupWithDelayedRecordsIsNotPacked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := bootSmallQueue(t)
		n.produce("later skerry-delay=1h")
		n.churn("other-", 40, 1)
		want(t, "it is packed", n.isPacked("g"), false)
		time.Sleep(2 * time.Hour)
		w := n.worker("w")
		want(t, "the delivery", w.take(time.Second), "later")
		must(t, w.ack(acks(window.Accept, 0, 0)))
		n.Disconnect('w')
		n.churn("more-", 40, 1)
		want(t, "it is packed once that is done", n.isPacked("g"), true)
		n.produce("again skerry-delay=1h")
		w = n.rebootSmall().worker("x")
		want(t, "the early delivery", w.take(time.Second), "")
		time.Sleep(2 * time.Hour)
		want(t, "the delivery of what came while it was packed", w.take(time.Second), "again")
	})
}

func TestOnlyShortLivedGroupsExpire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const day = 24 * time.Hour
		n := bootSmallQueue(t)
		set := func(id, setting string) {
			n.edit(func(d *catalog.Draft) error { return d.SetGroupSettings(id, values([]string{setting})) })
			must(t, n.pass(id, 1))
		}
		set("short-lived", startSetting+"=earliest")
		set("tuned", "share.delivery.count.limit=3")
		time.Sleep(day)
		must(t, n.worker("w").join(0))
		must(t, n.worker("w").join(-1))
		n = n.rebootSmall()
		must(t, n.pass("widest", 50))
		n.churn("other-", 40, 50)
		must(t, n.pass("last", 1))
		time.Sleep(6 * day)
		want(t, "the short-lived group is there after six days", n.Has("short-lived"), true)
		time.Sleep(day + time.Hour)
		n = n.rebootSmall()
		for id, kept := range map[string]bool{
			"short-lived": false, "other-0": false, "tuned": true, "g": true, "last": true,
		} {
			want(t, id+" is kept", n.Has(id), kept)
		}
		want(t, "the groups with settings", len(n.topics.ConfiguredGroups()), 1)
		want(t, "the long-lived group is watched", slices.Contains(n.Names(), "g"), true)
	})
}

func TestPackedGroupsHaveALimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := bootSmallQueue(t)
		var err error
		for i := 0; err == nil && i < 1000; i++ {
			err = n.pass(strings.Repeat("x", 1000)+strconv.Itoa(i), 1)
		}
		packedGroups := n.Usage()[2]
		if !errors.Is(err, kerr.GroupMaxSizeReached) || packedGroups.Held < packedGroups.Limit {
			t.Fatalf("got %v at %+v", err, packedGroups)
		}
		n.produce("a")
		want(t, "what a packed group is given even so", n.worker("w").take(0), "a")
	})
}

func TestAPackedGroupCanBeChangedAndDeleted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := bootSmallQueue(t)
		n.churn("other-", 20, 50)
		wide := n.topics.Topic("wide").ID
		known, err := n.DeleteOffsets(t.Context(), "other-0", map[[16]byte]bool{wide: true})
		must(t, errors.Join(err, n.pass("other-1", 1), n.Delete(t.Context(), "other-2")))
		want(t, "the topic was known", known[wide], true)
		n = n.rebootSmall()
		for id, partitions := range map[string]int{"other-0": 0, "other-1": 50, "other-2": 0} {
			queues, err := n.Offsets(t.Context(), id)
			must(t, err)
			want(t, "the partitions of "+id, len(queues), partitions)
		}
	})
}

func TestAGroupOfTheFirstFormatIsLongLived(t *testing.T) {
	l, err := decodeGroupInfo(kbin.AppendInt16(nil, 1))
	must(t, err)
	want(t, "its record", l, groupInfo{})
}

func TestADelayedRecordOutlivesRetentionThoughItsGroupWasPacked(t *testing.T) {
	for _, longLived := range []bool{false, true} {
		for _, restart := range []bool{false, true} {
			synctest.Test(t, func(t *testing.T) {
				n := bootSmallQueue(t)
				n.setTopic("t", "retention.ms=1000")
				if longLived {
					n.configure("share.delivery.count.limit=3")
					for i := range 40 { // They are left behind on the same topic, and must not crowd it out.
						must(t, n.AlterOffsets(t.Context(), "left-"+strconv.Itoa(i),
							map[Partition]int64{n.partition(): 0}))
					}
				}
				n.mu.Lock()
				err := n.groups.packGroup("g")
				n.mu.Unlock()
				must(t, err)
				n.churn("other-", 40, 1)
				if restart {
					n = n.rebootSmall()
					n.Close() // so that the crash comes before the copy
				}
				n.produce("brief skerry-ttl=1s")
				want(t, "it stays packed after a record that only expires", n.isPacked("g"), true)
				n.produce("job skerry-delay=3h")
				if restart {
					n = n.rebootSmall()
				}
				n.churn("more-", 40, 1)
				time.Sleep(90 * time.Minute)
				want(t, "retention has run", n.source().Bounds().Start, 2)
				want(t, "delivered", n.worker("w").take(2*time.Hour), "job")
			})
		}
	}
}

func TestAGroupThatIsPackedDuringAnAppendIsUnpacked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := bootSmallQueue(t)
		now := time.Now().UnixMilli()
		batch, err := n.topics.Topic("t").Rules.Admit(protocol.NewBatch(now, record("job skerry-delay=3h")), 9, now)
		must(t, err)
		must(t, n.ExpectScheduled(n.partition(), batch))
		n.churn("other-", 40, 1)
		want(t, "it is packed", n.isPacked("g"), true)
		stored, err := n.source().Append(batch, now)
		must(t, err)
		n.Scheduled(n.partition(), batch)
		must(t, n.store.Wait(t.Context(), stored.Seq))
		time.Sleep(time.Second)
		want(t, "delayed", n.queueStatus().Delayed, 1)
	})
}

func TestADelayedRecordDoesNotUnpackManyAbandonedGroups(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := bootSmallQueue(t)
		for i := range 40 {
			must(t, n.AlterOffsets(t.Context(), "left-"+strconv.Itoa(i), map[Partition]int64{n.partition(): 0}))
		}
		n.churn("other-", 40, 1)
		n.produce("job skerry-delay=3h")
		n.churn("more-", 40, 1)
		want(t, "the groups that cannot make room", n.Usage()[0].Held, 0)
	})
}
