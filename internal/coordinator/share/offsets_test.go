package share

import (
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/catalog"
	"skerry/protocol"
	"skerry/storage"
)

func TestNoQueueBeginsOnATopicThatHasJustBeenDeleted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := bootQueue(t, 1)
		topic := n.topics.Topic("t") // as a fetch has found it
		n.edit(func(d *catalog.Draft) error { return d.Delete(topic) })
		synctest.Wait()
		_, _, err := n.open("g", topic, 0)
		want[error](t, "error", err, kerr.UnknownTopicID)
		want(t, "queues", n.groups.queues, 0)
	})
}

func TestDiscardedDelayedRecordsAreLogged(t *testing.T) {
	for name, discard := range map[string]func(n *node) error{
		"reset": func(n *node) error {
			return n.AlterOffsets(n.t.Context(), "g", map[Partition]int64{n.partition(): 3})
		},
		"offsets deleted": func(n *node) error {
			_, err := n.DeleteOffsets(n.t.Context(), "g", map[[16]byte]bool{n.partition().TopicID: true})
			return err
		},
		"group deleted": func(n *node) error { return n.Delete(n.t.Context(), "g") },
		"topic deleted": func(n *node) error {
			n.edit(func(d *catalog.Draft) error { return d.Delete(n.topics.Topic("t")) })
			return nil
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			n := bootQueue(t, 1)
			var logged strings.Builder
			n.mu.Lock()
			n.groups.log = slog.New(slog.NewTextHandler(&logged, nil))
			n.mu.Unlock()
			must(t, n.AlterOffsets(t.Context(), "g", map[Partition]int64{n.partition(): 0}))
			want(t, "logged with nothing to lose", logged.String(), "")
			n.produce("a skerry-delay=7d", "b", "c skerry-delay=7d")
			time.Sleep(time.Minute)
			must(t, discard(n))
			synctest.Wait()
			if !strings.Contains(logged.String(), "group=g delayed=2 dead_letters=0") {
				t.Errorf("%s: logged %q", name, &logged)
			}
		})
	}
}

func TestATopicThatIsRecreatedIsReadFromItsStart(t *testing.T) {
	for _, powerCut := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			n := bootQueue(t, 1)
			_, _, err := n.open("g", n.topics.Topic("t"), 0)
			must(t, err)
			n.configure("share.auto.offset.reset=latest")
			n.edit(func(d *catalog.Draft) error { return d.Delete(n.topics.Topic("t")) })
			synctest.Wait()
			for _, name := range []string{"t", "other"} {
				n.edit(func(d *catalog.Draft) error {
					_, err := d.Create(name, 2, nil)
					return err
				})
				synctest.Wait()
				for _, log := range n.topics.Topic(name).Partitions {
					n.apply(func(c *storage.Change) { c.Append(log, protocol.NewBatch(1, record("job"))) })
				}
			}
			if powerCut {
				n = n.powerCycle()
			}
			for name, depth := range map[string]int64{"t": 1, "other": 0} {
				for _, index := range []int32{1, 0} {
					q, _, err := n.open("g", n.topics.Topic(name), index)
					must(t, err)
					want(t, "depth of "+name, q.status().Depth, depth)
				}
			}
		})
	}
}
