package group

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/catalog"
	"skerry/internal/coordinator/group/idle"
	"skerry/internal/coordinator/offsets"
	"skerry/internal/testkit/memdisk"
	"skerry/protocol"
	"skerry/storage"
)

func wantError(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Errorf("got error %v, want %v", got, want)
	}
}

func TestStableGroupSurvivesAPowerCut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := bootWithTopic(t, 1)
		member := n.settle("g")
		must(t, n.commit(member, "t", 7))

		n = n.powerCycle()
		n.wantOffset("g", "t", 7)
		time.Sleep(29 * time.Minute)
		must(t, n.Heartbeat(t.Context(), member))
		time.Sleep(29 * time.Minute)
		n.wantState("g", "Stable")

		// Nobody waits for the record of an expired session, and it is stored even so.
		time.Sleep(2 * time.Minute)
		n.powerCycle().wantState("g", "Empty")
	})
}

func TestNothingIsAnsweredBeforeItIsDurable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := bootWithTopic(t, 1)
		alive := n.settle("alive")
		leader, err := n.join(t.Context(), "g")
		must(t, err)
		must(t, n.commit(nonMember("doomed"), "t", 1))

		resume := n.stallWrites()
		var answered atomic.Int32
		var requests sync.WaitGroup
		for _, request := range []func(){
			func() { wantError(t, n.commit(nonMember("tool"), "t", 5), nil) },
			func() { n.wantOffset("tool", "t", 5) },
			func() { wantError(t, n.sync(leader), nil) },
			func() { wantError(t, n.sync(leader), nil) },
			func() { n.wantState("g", "Stable") },
			func() { wantError(t, n.Delete(t.Context(), []string{"doomed"})[0], nil) },
			func() { n.wantState("doomed", "") },
		} {
			requests.Go(func() { request(); answered.Add(1) })
			synctest.Wait()
		}
		wantError(t, n.Heartbeat(t.Context(), alive), nil)
		if got := answered.Load(); got != 0 {
			t.Errorf("%d requests were answered while the disk was stalled", got)
		}
		resume()
		requests.Wait()
	})
}

func TestConcurrentCommitsShareJournalCommits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := bootWithTopic(t, 1)
		must(t, n.commit(nonMember("first"), "t", 1))
		before := n.store.Durable()
		// A stalled allocation would keep most commits from being taken, and leave their grouping to the scheduler.
		stall := make(chan struct{})
		n.disk.Intercept(func(call memdisk.Call) memdisk.Fault {
			if call.Kind == memdisk.WriteDurable {
				return memdisk.Fault{Stall: stall}
			}
			return memdisk.Fault{}
		})
		var commits sync.WaitGroup
		for i := range 100 {
			commits.Go(func() { wantError(t, n.commit(nonMember(fmt.Sprint(i)), "t", 1), nil) })
		}
		synctest.Wait()
		close(stall)
		commits.Wait()
		if used := n.store.Durable() - before; used > 10 {
			t.Errorf("100 offset commits took %d journal commits", used)
		}
	})
}

func TestIdleGroupsWriteNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := bootWithTopic(t, 1)
		member := n.settle("g")
		must(t, n.commit(member, "t", 1))
		must(t, n.commit(nonMember("tool"), "t", 1))
		time.Sleep(20 * time.Minute)

		before := n.disk.Steps()
		for range 12 {
			must(t, n.Heartbeat(t.Context(), member))
			n.wantOffset("g", "t", 1)
			time.Sleep(10 * time.Minute)
		}
		if steps := n.disk.Steps() - before; steps != 0 {
			t.Errorf("two idle hours changed the disk %d times", steps)
		}
	})
}

func TestFullDiskRefusesACommitAndChangesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := bootWithTopic(t, 1)
		n.disk.SetCapacity(0)
		var err error
		offset := int64(0)
		for ; err == nil && offset < 1000; offset++ {
			err = n.Commit(t.Context(), nonMember("g"), BrokerRetention,
				n.records("t", offset, strings.Repeat("m", 4000)))
		}
		wantError(t, err, kerr.CoordinatorNotAvailable)
		n.wantOffset("g", "t", offset-2)

		n.disk.SetCapacity(1 << 30)
		time.Sleep(time.Minute)
		must(t, n.commit(nonMember("g"), "t", 5000))
		n.powerCycle().wantOffset("g", "t", 5000)
	})
}

func TestExpiry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := bootWithTopic(t, 1)
		n.createTopic("dropped")
		member := n.settle("g")
		must(t, n.commit(member, "t", 1))
		must(t, n.commit(member, "dropped", 2))
		must(t, n.commit(nonMember("tool"), "t", 3))
		must(t, n.Commit(t.Context(), nonMember("brief"), time.Hour.Milliseconds(), n.records("t", 4, "")))
		keepAlive := func(d time.Duration) {
			for range d / (20 * time.Minute) {
				time.Sleep(20 * time.Minute)
				must(t, n.Heartbeat(t.Context(), member))
			}
		}

		keepAlive(retention - time.Hour)
		n.wantState("brief", "")
		n.wantOffset("tool", "t", 3)
		keepAlive(2 * time.Hour)
		n.wantState("tool", "")
		n.wantOffset("g", "dropped", -1)

		// Retention starts again when the last member goes.
		time.Sleep(retention)
		n.wantOffset("g", "t", 1)
		time.Sleep(time.Hour)
		n = n.powerCycle()
		n.wantOffset("g", "t", -1)
		n.wantState("g", "")
	})
}

func TestExpiryReachesEveryGroup(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := bootWithTopic(t, 1)
		for i := range 2*groupsPerLock + 1 {
			must(t, n.Commit(t.Context(), nonMember(fmt.Sprint(i)), 0, n.records("t", 1, "")))
		}
		time.Sleep(n.state.settings.OffsetsRetentionCheckInterval + time.Second)
		if left := n.Names(); len(left) > 0 {
			t.Errorf("after one round these groups are left: %s", left)
		}
	})
}

func TestDeletedTopicTakesItsOffsets(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := bootWithTopic(t, 1)
		n.createTopic("kept")
		must(t, n.commit(nonMember("g"), "t", 1))
		must(t, n.commit(nonMember("g"), "kept", 2))
		stale := n.records("t", 3, "")

		// A read waits for the deletion, and a commit made while the catalog still shows the topic is dropped.
		resume := n.stallWrites()
		var answered atomic.Int32
		var requests sync.WaitGroup
		for _, request := range []func(){
			func() { wantError(t, n.deleteTopic("t"), nil) },
			func() { n.wantOffset("g", "t", -1) },
			func() { wantError(t, n.commit(nonMember("g"), "t", 3), nil) },
		} {
			requests.Go(func() { request(); answered.Add(1) })
			synctest.Wait()
		}
		if got := answered.Load(); got != 0 {
			t.Errorf("%d requests were answered while the disk was stalled", got)
		}
		resume()
		requests.Wait()

		must(t, n.deleteTopic("kept"))
		n.createTopic("t")
		must(t, n.Commit(t.Context(), nonMember("g"), BrokerRetention, stale))
		n.wantOffset("g", "t", -1)
		n = n.powerCycle()
		n.wantOffset("g", "t", -1)
		n.wantOffset("g", "kept", -1)
	})
}

func TestParkedJoinEndsWithItsContextOrTheCoordinator(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := bootWithTopic(t, 1)
		member := n.settle("g")
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := n.join(ctx, "g")
		wantError(t, err, kerr.CoordinatorNotAvailable)

		time.AfterFunc(time.Second, n.Close)
		_, err = n.join(t.Context(), "g")
		wantError(t, err, kerr.CoordinatorNotAvailable)
		wantError(t, n.Heartbeat(t.Context(), member), kerr.CoordinatorNotAvailable)
		must(t, n.store.Close())
	})
}

func TestCommitThatALongGroupIDWouldMultiplyIsRefused(t *testing.T) {
	n := bootWithTopic(t, 1)
	var records []offsets.Record
	for range 50 {
		records = append(records, n.records("t", 1, "")...)
	}
	groupID := strings.Repeat("g", 30_000)
	wantError(t, n.Commit(t.Context(), nonMember(groupID), BrokerRetention, records), kerr.InvalidCommitOffsetSize)
	n.wantState(groupID, "")
	wantError(t, n.commit(nonMember(groupID+groupID), "t", 1), kerr.InvalidGroupID)
}

func TestUnreadableRecordsAreSkipped(t *testing.T) {
	n := bootWithTopic(t, 1)
	must(t, n.commit(nonMember("g"), "t", 1))
	key, _ := offsets.Tombstone(offsets.Key{Group: "g", Topic: "t"}).Encode()
	var change storage.Change
	change.Append(n.shell.Log(), protocol.NewBatch(0,
		protocol.Record{Key: []byte{0}},
		protocol.Record{Key: []byte{0, 99}},
		protocol.Record{Key: []byte{0, 2, 0}},
		protocol.Record{Key: key, Value: []byte{0}},
	))
	_, err := n.store.Apply(&change)
	must(t, err)
	must(t, n.commit(nonMember("later"), "t", 2))

	n = n.powerCycle()
	n.wantOffset("g", "t", 1)
	n.wantOffset("later", "t", 2)
}

func BenchmarkReplay(b *testing.B) {
	n := bootWithTopic(b, 1)
	const commits = 10_000
	for i := range int64(commits) {
		must(b, n.commit(nonMember(fmt.Sprint(i%100)), "t", i))
	}
	b.ReportAllocs()
	for b.Loop() {
		must(b, n.state.replay())
	}
}

func TestAnIdleGroupInANewerFormatStopsStartUp(t *testing.T) {
	n := bootWithTopic(t, 1)
	key, value := (&idle.Record{Group: "g"}).Encode()
	value[1]++
	seq, err := n.shell.Append(new(storage.Change), protocol.Record{Key: key, Value: value})
	must(t, n.shell.Await(t.Context(), seq, err))
	if _, err := Open(n.store, n.topics, n.topics.Layers().Broker, n.log); !errors.Is(err, catalog.ErrNewer) {
		t.Errorf("got %v, want %v", err, catalog.ErrNewer)
	}
}
