package group

import (
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"skerry/internal/base/memory"
	"skerry/internal/coordinator/offsets"
	"skerry/internal/testkit/memdisk"
	"skerry/protocol"
	"skerry/storage"
)

// churnGroups is more than fit unpacked in a node of bootChurned, and too few for any to move to the disk.
const churnGroups = 116

// bootChurned returns a small node in which each of many groups has committed its own number in three topics.
func bootChurned(t *testing.T) *node {
	t.Helper()
	n := bootScaled(t, memdisk.New(1), memory.Divide(1<<20).Scale)
	topics := []string{"t", "u", "v"}
	for _, topic := range topics {
		n.createTopic(topic)
	}
	for i := range churnGroups {
		for _, topic := range topics {
			must(t, n.commit(nonMember(strconv.Itoa(i)), topic, int64(i)))
		}
	}
	return n
}

func TestPackedOffsetsAreFetchedDeletedAndExpired(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := bootChurned(t)
		must(t, n.Delete(t.Context(), []string{"0"})[0])
		_, err := n.DeleteOffsets(t.Context(), "1", map[string][]int32{"t": {0, 1, 2, 3}})
		must(t, err)
		n = n.powerCycle()
		n.wantOffset("0", "u", -1)
		n.wantOffset("1", "t", -1)
		time.Sleep(retention - time.Minute)
		for i := 1; i < churnGroups; i++ {
			n.wantOffset(strconv.Itoa(i), "u", int64(i))
		}
		time.Sleep(2 * time.Hour)
		if bytes, _ := n.state.offsets.Held(); len(n.Names()) > 0 || bytes > 0 {
			t.Errorf("%d groups and %d bytes are left", len(n.Names()), bytes)
		}
	})
}

// loggedOffsets returns the offsets in a topic that a reader of the log would take for committed.
func (n *node) loggedOffsets(topic string) map[offsets.Key]bool {
	n.t.Helper()
	must(n.t, n.ReadOffsets(n.t.Context(), "", func(Offsets) {}))
	keys := map[offsets.Key]bool{}
	must(n.t, n.shell.Load(func(batch protocol.Batch) error {
		if batch.IsTransactional() {
			return nil
		}
		return n.shell.Records(batch, func(key, value []byte) error {
			r, err := offsets.Decode(key, value)
			if r.Deleted {
				delete(keys, r.Key)
			} else if r.Topic == topic {
				keys[r.Key] = true
			}
			return err
		})
	}))
	return keys
}

func TestATopicWithManyOffsetsTakesThemWithIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := bootChurned(t)
		must(t, n.deleteTopic("t"))
		if len(n.loggedOffsets("t")) != churnGroups*partitions+1 {
			t.Fatal("the deletion needed no drop, so nothing is tested")
		}
		n.createTopic("t")
		must(t, n.commit(nonMember("1"), "t", 1000))
		const producer = 7
		_, err := n.Stage(nonMember("2"), producer, 0, n.records("t", 2000, ""))
		must(t, err)
		check := func() {
			t.Helper()
			for range 2 {
				for i := 2; i < churnGroups; i++ {
					n.wantOffset(strconv.Itoa(i), "t", -1)
					n.wantOffset(strconv.Itoa(i), "u", int64(i))
				}
				n.wantOffset("1", "t", 1000)
				n.wantState("", "")
				n = n.powerCycle()
			}
		}
		check()
		time.Sleep(time.Hour)
		check()

		var abort storage.Change
		abort.Append(n.shell.Log(), protocol.NewMarker(producer, 0, false, 0, n.store.Clock().Now()))
		_, err = n.EndTransaction(&abort, producer, false)
		must(t, err)
		time.Sleep(time.Hour)
		if left := n.loggedOffsets("t"); len(left) != partitions || len(n.state.offsets.Dropped()) > 0 {
			t.Errorf("the log still has %v", left)
		}
		check()
	})
}
