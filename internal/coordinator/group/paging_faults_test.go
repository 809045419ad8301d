package group

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/base/memory"
	"skerry/internal/catalog/topicname"
	"skerry/internal/coordinator/group/idle"
	"skerry/protocol"
)

// A start-up that cannot store anything leaves a group in both places, with some or none of its offsets in memory.
func TestAGroupThatStaysInBothPlacesKeepsItsOffsets(t *testing.T) {
	for name, next := range map[string]func(*node){
		"fetch": func(*node) {}, "expiry": func(n *node) { n.expire(n.t.Context()) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				n := bootWithTopic(t, 1)
				must(t, n.commit(nonMember("g"), "t", 7))
				n.pageAll()
				n.mu.Lock()
				n.state.classic.ApplyOffset("g")
				n.mu.Unlock()
				next(n)
				n.wantOffset("g", "t", 7)
				n.powerCycle().wantOffset("g", "t", 7)
			})
		})
	}
}

func TestAGroupThatStaysInBothPlacesExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := bootWithTopic(t, 1)
		must(t, n.commit(nonMember("g"), "t", 7))
		n.pageAll()
		n.mu.Lock()
		n.state.classic.ApplyOffset("g")
		n.mu.Unlock()
		time.Sleep(retention + time.Hour)
		if n.Has("g") {
			t.Error("the group has not expired")
		}
	})
}

func TestAnIdleGroupComesBackAfterTheMemoryLimitIsLowered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n, small := bootWithTopic(t, 1), memory.Divide(1<<20).Scale
		must(t, n.commit(nonMember("g"), "t", 7))
		n.pageAll()
		for i := 0; n.held(memory.Offsets).Held < 3*small.Of(maxOffsetBytes); i++ {
			records := n.records("t", 1, "")
			for p := range records {
				records[p].Metadata = fmt.Sprint(p, strings.Repeat("m", 4000))
			}
			must(t, n.Commit(t.Context(), nonMember(fmt.Sprint(i)), BrokerRetention, records))
		}
		n.stop()
		n = bootScaled(t, n.disk.Reboot(), small)
		must(t, n.commit(nonMember("g"), "t", 8))
		n.wantOffset("g", "t", 8)
	})
}

func TestAGroupThatComesBackDuringAListingIsListed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := bootWithTopic(t, 1)
		must(t, n.commit(nonMember("g"), "t", 7))
		n.pageAll()
		listed, err := n.List(t.Context())
		must(t, err)
		must(t, n.commit(nonMember("g"), "t", 8))
		var found []string
		must(t, n.ListIdle(t.Context(), listed, func(g kmsg.ListGroupsResponseGroup) bool {
			found = append(found, g.Group)
			return true
		}))
		if len(found) != 1 {
			t.Errorf("the groups are %q", found)
		}
	})
}

func TestTombstonesOfOffsetsStayForAnHour(t *testing.T) {
	n := bootWithTopic(t, 1)
	for topic, want := range map[string]time.Duration{topicname.Offsets: time.Hour, "t": 24 * time.Hour} {
		if got := n.topics.Topic(topic).Log.DeleteRetentionMillis; got != want.Milliseconds() {
			t.Errorf("tombstones in %s stay for %d ms, want %v", topic, got, want)
		}
	}
}

// Compaction replaces segments in order, so a start-up may find a group's offsets without its earlier records.
func TestAConsumerGroupLeavesNoClassicGroupBehind(t *testing.T) {
	for name, remove := range map[string]func(*node){
		"moved":   func(n *node) { n.pageAll() },
		"deleted": func(n *node) { must(n.t, n.Delete(n.t.Context(), []string{"g"})[0]) },
	} {
		t.Run(name, func(t *testing.T) {
			n, member := bootWithTopic(t, 1), modern("g")
			must(t, n.beat(member))
			must(t, n.quit(member))
			compactedTo := n.shell.Log().Bounds().End
			must(t, n.commit(nonMember("g"), "t", 7))
			remove(n)
			n = n.powerCycle()
			replayed := n.state.unpack(&idle.Record{Group: "other"})
			must(t, n.shell.Log().Scan(compactedTo, func(batch protocol.Batch) error {
				return n.shell.Records(batch, func(key, value []byte) error {
					return replayed.replayRecord(key, value, nil)
				})
			}))
			if replayed.holds("g") {
				t.Error("the group is still in memory")
			}
		})
	}
}
