package group

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/base/memory"
	"skerry/internal/catalog"
	"skerry/internal/catalog/topicname"
	"skerry/internal/coordinator/group/idle"
	"skerry/internal/coordinator/offsets"
	"skerry/internal/testkit/memdisk"
	"skerry/protocol"
	"skerry/storage"
)

// pageAll moves every group to the disk that can go, and returns how many went.
func (n *node) pageAll() (moved int) {
	for _, id := range n.Names() {
		_, _ = n.locked(func(now time.Time) error {
			if n.state.canPageOut(id) && n.state.pageOut(now, id) == nil {
				moved++
			}
			return nil
		})
	}
	return moved
}

func (n *node) listAll() map[string]kmsg.ListGroupsResponseGroup {
	n.t.Helper()
	all := map[string]kmsg.ListGroupsResponseGroup{}
	add := func(g kmsg.ListGroupsResponseGroup) bool {
		if _, twice := all[g.Group]; twice {
			n.t.Errorf("group %s is listed twice", g.Group)
		}
		all[g.Group] = g
		return true
	}
	listed, err := n.List(n.t.Context())
	must(n.t, err)
	for _, g := range listed {
		add(g)
	}
	must(n.t, n.ListIdle(n.t.Context(), listed, add))
	return all
}

// visible is what clients can learn of someGroups, but for the ids that are random.
func (n *node) visible() map[string]any {
	state, ctx := map[string]any{"listed": n.listAll()}, n.t.Context()
	classics, err := n.Describe(ctx, someGroups)
	must(n.t, err)
	consumers, err := n.DescribeConsumers(ctx, someGroups, 1<<20)
	must(n.t, err)
	for i, id := range someGroups {
		a, b := classics[id], consumers[i]
		state[id] = []any{
			n.Has(id), a.ErrorCode, a.State, a.ProtocolType, b.ErrorMessage, b.State, b.Epoch, len(b.Members),
		}
		must(n.t, n.ReadOffsets(ctx, id, func(view Offsets) {
			for key, position := range view.All(id) {
				state[fmt.Sprint(key)] = []any{position, view.IsStaged(key)}
			}
		}))
	}
	return state
}

// randomHistory plays random requests, expiry and power cuts, on a log that is compacted all the time.
func randomHistory(t *testing.T, seed uint64, paged bool) (states []map[string]any, moved int) {
	synctest.Test(t, func(t *testing.T) {
		n, random := bootWithTopic(t, seed), rand.New(rand.NewPCG(seed, 0))
		n.createTopic("u")
		must(t, n.topics.Edit(t.Context(), catalog.Commit, 1, func(d *catalog.Draft, _ int) error {
			topic := n.topics.Topic(topicname.Offsets)
			own := maps.Clone(topic.Settings)
			own["internal.segment.bytes"], own["delete.retention.ms"], own["min.cleanable.dirty.ratio"] =
				"1024", "0", "0"
			return d.SetTopicSettings(topic, own)
		})[0])
		for range 150 {
			broker := *n.state.settings
			broker.OffsetsRetention, broker.OffsetsRetentionCheckInterval = 3*time.Minute, time.Minute
			n.Configure(&broker)
			id := someGroups[random.IntN(len(someGroups))]
			switch random.IntN(12) {
			case 0, 1:
				time.Sleep(time.Duration(random.IntN(240))*time.Second + time.Millisecond)
			case 2:
				_ = n.Commit(t.Context(), nonMember(id), random.Int64N(400_000), n.records("t", 5, "own")[2:])
			case 3:
				_ = n.commit(nonMember(id), "u", random.Int64N(1000))
			case 4:
				// A group with neither offsets nor a record is lost in a restart, unless it is on the disk.
				for _, id := range someGroups {
					_ = n.commit(nonMember(id), "t", 1)
				}
				n = n.powerCycle()
			default:
				n.actAtRandom(random)
			}
			synctest.Wait()
			if paged {
				moved += n.pageAll()
			}
			states = append(states, n.visible())
		}
	})
	return states, moved
}

func TestAGroupOnTheDiskBehavesLikeOneInMemory(t *testing.T) {
	for seed := range uint64(4) {
		want, _ := randomHistory(t, seed, false)
		got, moved := randomHistory(t, seed, true)
		if moved < 5 {
			t.Errorf("seed %d: only %d groups moved", seed, moved)
		}
		for step := range want {
			if diff := cmp.Diff(want[step], got[step], cmpopts.IgnoreTypes(kmsg.Tags{})); diff != "" {
				t.Fatalf("seed %d, step %d: -in memory +on the disk:\n%s", seed, step, diff)
			}
		}
	}
}

func (n *node) held(kind memory.Kind) memory.Usage {
	all := n.Usage()
	return all[slices.IndexFunc(all, func(u memory.Usage) bool { return u.Kind == kind })]
}

func TestNewGroupIDsAreServedUpToTheLimitOnIdleGroups(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := bootScaled(t, memdisk.New(1), memory.Divide(1<<20).Scale)
		n.createTopic("t")
		const longLived = "billing-2027"
		must(t, n.commit(nonMember("archive"), "t", 1))
		time.Sleep(time.Hour)
		for _, id := range []string{"archive", longLived} {
			must(t, n.commit(nonMember(id), "t", 2))
		}
		time.Sleep(2 * time.Hour)
		must(t, n.commit(nonMember(longLived), "t", 3))
		name := func(i int) string { return fmt.Sprintf("run-%06d", i) }
		made, limit := 0, n.held(memory.IdleGroups).Limit
		for ; n.commit(nonMember(name(made)), "t", int64(made)) == nil; made++ {
			time.Sleep(time.Second)
			if inMemory := n.held(memory.Groups); made < limit && inMemory.Held*10 >= inMemory.Limit*8 {
				t.Fatalf("doctor would warn of %+v", inMemory)
			}
			if made == limit/2 {
				if !n.Status(longLived, time.Now(), new(Status)) {
					t.Error("a long-lived group has left the metrics")
				}
				n = n.powerCycle()
			}
		}
		if made < limit || made > limit+n.held(memory.Groups).Limit {
			t.Fatalf("%d groups were made, with room for %d on the disk", made, limit)
		}
		if n = n.powerCycle(); !n.Status("archive", time.Now(), new(Status)) {
			t.Error("a long-lived group has left the metrics after a restart")
		}
		if listed := len(n.listAll()); listed != made+2 {
			t.Errorf("%d groups are listed, want %d", listed, made+2)
		}
		for i := range made {
			n.wantOffset(name(i), "t", int64(i))
		}
		must(t, n.commit(nonMember(name(0)), "t", 7))
		n.settle(name(1))
		if n.Reserve(name(2)) {
			t.Error("a share group took the id of an idle group")
		}
		time.Sleep(retention + time.Hour)
		if left := n.listAll(); len(left) > 0 || n.held(memory.IdleGroups).Held > 0 {
			t.Errorf("%d groups have not expired", len(left))
		}
	})
}

func TestIdleGroupsTakeOnlyTheirShareOfTheDisk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := memdisk.New(1)
		disk.SetCapacity(32 << 20)
		n := bootScaled(t, disk, memory.Divide(4<<20).Scale)
		n.createTopic("t")
		var err error
		for i := 0; err == nil; i++ {
			err = n.Commit(t.Context(), nonMember(fmt.Sprint(i)), BrokerRetention,
				n.records("t", 1, strings.Repeat("m", 400)))
		}
		wantError(t, err, kerr.InvalidCommitOffsetSize)
		groups, log := n.held(memory.IdleGroups), n.held(memory.OffsetsLog)
		if groups.Held >= groups.Limit || log.Held != log.Limit {
			t.Errorf("the disk was not the limit: %+v, %+v", groups, log)
		}
		n.wantOffset("0", "t", 1)
	})
}

func TestPowerCutWhileGroupsMove(t *testing.T) {
	for step, finished := 1, false; !finished && !t.Failed(); step++ {
		synctest.Test(t, func(t *testing.T) {
			n := bootWithTopic(t, uint64(step))
			for _, id := range someGroups {
				must(t, n.commit(nonMember(id), "t", 0))
			}
			n.createTopic("u")
			synctest.Wait()
			n.disk.CutPowerAt(step)
			acked := map[string]int64{}
			finished = true
			for round := int64(1); round <= 4 && finished; round++ {
				n.pageAll()
				for _, id := range someGroups {
					if finished = finished && n.commit(nonMember(id), "u", round) == nil; finished {
						acked[id] = round
					}
				}
			}
			n = n.powerCycle()
			for _, id := range someGroups {
				n.wantOffset(id, "t", 0)
				if got := max(n.offset(id, "u"), 0); got != acked[id] && got != acked[id]+1 {
					t.Errorf("step %d: offset %d survived, but %d was acknowledged", step, got, acked[id])
				}
			}
		})
	}
}

func TestIdleGroupsCostNoReadsAndHoldNobodyUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := bootWithTopic(t, 1)
		must(t, n.commit(nonMember("idle"), "t", 7))
		n.pageAll()
		for range 20 { // these take the record out of the log's last block, which stays in memory
			must(t, n.Commit(t.Context(), nonMember("busy"), BrokerRetention,
				n.records("t", 1, strings.Repeat("m", 4000))))
		}
		n.stop()
		n = boot(t, n.disk.Reboot())
		must(t, n.commit(nonMember("busy"), "t", 2))
		var reads atomic.Int64
		stall := make(chan struct{})
		n.disk.Intercept(func(call memdisk.Call) memdisk.Fault {
			if call.Kind != memdisk.Read {
				return memdisk.Fault{}
			}
			reads.Add(1)
			return memdisk.Fault{Stall: stall}
		})
		n.expire(t.Context())
		if reads.Load() > 0 {
			t.Error("expiry read a group that was not due")
		}
		var running sync.WaitGroup
		running.Go(func() { must(t, n.commit(nonMember("idle"), "t", 8)) })
		synctest.Wait()
		if reads.Load() == 0 {
			t.Error("nothing waits for the disk, so nothing is tested")
		}
		must(t, n.commit(nonMember("busy"), "t", 3))
		close(stall)
		running.Wait()
		n.wantOffset("idle", "t", 8)
	})
}

// Damage, or a restore that ends within a move, leaves a group in both places.
func TestAGroupInBothPlacesIsJoinedUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := bootWithTopic(t, 1)
		n.createTopic("u")
		must(t, n.commit(nonMember("g"), "t", 1))
		must(t, n.commit(nonMember("g"), "u", 2))
		n.pageAll()
		var change storage.Change
		newer := update{commits: n.state.complete(time.Now(), "g", BrokerRetention, n.records("t", 3, ""))}
		newer.appendTo(&change, n.shell.Log(), n.store.Clock().Now())
		seq, err := n.store.Apply(&change)
		must(t, n.shell.Await(t.Context(), seq, err))
		n = n.powerCycle()
		n.wantOffset("g", "t", 3)
		n.wantOffset("g", "u", 2)
		must(t, n.Delete(t.Context(), []string{"g"})[0])
		n = n.powerCycle()
		wantError(t, n.Delete(t.Context(), []string{"g"})[0], kerr.GroupIDNotFound)
	})
}

func TestAnIdleGroupKeepsItsGenerationAndItsTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := bootWithTopic(t, 1)
		must(t, n.commit(n.settle("g"), "t", 7))
		time.Sleep(time.Hour) // its session ends after half of this
		if n.pageAll() != 1 {
			t.Fatal("the group did not move")
		}
		time.Sleep(time.Hour)
		_, err := n.DeleteOffsets(t.Context(), "g", nil)
		must(t, err)
		if n = n.powerCycle(); n.state.classic.EmptyRecord("g").Value.Generation != 2 {
			t.Error("the generation has changed")
		}
		n.pageAll()
		time.Sleep(retention - 2*time.Hour + 25*time.Minute)
		n.wantOffset("g", "t", 7)
		time.Sleep(20 * time.Minute)
		n.wantState("g", "")
	})
}

func TestTheStoredFormOfAnIdleGroup(t *testing.T) {
	key := "\x27\x10\x00\x01g"
	value := "\x00\x01\x00\x07classic\x00\x00" + strings.Repeat("\x00\x00\x00\x00\x00\x00\x00\x05", 3) +
		"\x00\x00\x00\x01\x00\x00\x00\x01k\x00\x00\x00\x01v" +
		"\x00\x00\x00\x01" + "0123456789abcdef\x00\x01t\x00\x00\x00\x05\x09\x02\x0a\x0e\x02"
	r, err := idle.InBatch(protocol.NewBatch(0, protocol.Record{Key: []byte(key), Value: []byte(value)}))
	must(t, err)
	want := map[int32]offsets.Position{
		0: {Offset: 7, CommittedAt: 5, ExpiresAt: offsets.NoExpiry},
		1: {Offset: 8, CommittedAt: 5, ExpiresAt: offsets.NoExpiry},
	}
	if diff := cmp.Diff(want, maps.Collect(r.Blocks[0].All)); diff != "" {
		t.Error(diff)
	}
	if k, v := r.Encode(); string(k) != key || string(v) != value {
		t.Errorf("it is stored as %q, %q", k, v)
	}
	for cut := range len(value) {
		if _, err := idle.Decode([]byte(key), []byte(value)[:cut]); err == nil {
			t.Errorf("a value of %d bytes was read", cut)
		}
	}
}
