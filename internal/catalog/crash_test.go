package catalog

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"skerry/internal/catalog/settings"
	"skerry/internal/catalog/topicname"
	"skerry/internal/testkit/memdisk"
	"skerry/protocol"
	"skerry/storage"
)

// A model is what a catalog should hold, apart from the ids, which are random.
type model struct {
	topics    [4]modelTopic
	retention string // the cluster's default
	deletions int64  // as recorded by a Deleter
}

type modelTopic struct {
	partitions int // 0 if there is no such topic
	segmentMS  string
}

func topicName(i int) string { return fmt.Sprint("t", i) }

func (w *world) model() (m model) {
	for i := range m.topics {
		if topic := w.Topic(topicName(i)); topic != nil {
			m.topics[i] = modelTopic{len(topic.Partitions), topic.Settings["segment.ms"]}
		}
	}
	m.retention = w.Layers().Cluster["log.retention.ms"]
	m.deletions = w.Topic(topicname.Offsets).Partitions[0].Bounds().End
	return m
}

// identities lists the ids of all topics and of their logs.
func (w *world) identities() string {
	var ids strings.Builder
	for _, topic := range w.Topics() {
		fmt.Fprintln(&ids, topic.Name, topic.ID, recordOf(topic, nil).state.Logs)
	}
	return ids.String()
}

// randomEdit makes one change, and returns the model with it made.
func (w *world) randomEdit(random *rand.Rand, m model) (model, error) {
	i, count, value := random.IntN(len(m.topics)), 1+random.IntN(3), fmt.Sprint(1+random.IntN(1e9))
	name, topic := topicName(i), &m.topics[i]
	var err error
	switch choice := random.IntN(5); {
	case topic.partitions == 0:
		*topic = modelTopic{count, value}
		err = w.create(name, count, settings.Values{"segment.ms": value})
	case choice == 0:
		topic.partitions += count
		err = w.grow(name, count)
	case choice == 1:
		topic.segmentMS = value
		err = w.set(name, settings.Values{"segment.ms": value})
	case choice == 2:
		m.retention = value
		err = w.edit(func(d *Draft) error { return d.SetClusterSettings(settings.Values{"log.retention.ms": value}) })
	default:
		*topic = modelTopic{}
		m.deletions++
		err = w.delete(name)
	}
	return m, err
}

// After a power cut at any write, the catalog holds every acknowledged edit, and
// all or none of the one in flight: its record, its logs and what its hook added.
func TestPowerCutAtEveryWrite(t *testing.T) {
	seeds := uint64(2)
	if os.Getenv("SKERRY_SOAK") == "1" {
		seeds = 50
	}
	for seed := range seeds {
		for step, finished := 1, false; !finished; step++ {
			if !t.Run(fmt.Sprintf("seed %d step %d", seed, step), func(t *testing.T) {
				finished = cutPower(t, seed, step)
			}) {
				return
			}
		}
	}
}

func cutPower(t *testing.T, seed uint64, step int) (finished bool) {
	const edits = 30
	w := open(t, memdisk.New(seed<<32|uint64(step)), nil)
	offsets, err := w.EnsureInternal(t.Context(), topicname.Offsets)
	must(t, err)
	w.SetDeleter(func(topics []*Topic, change *storage.Change) (storage.Seq, error) {
		change.Append(offsets.Partitions[0], protocol.NewBatch(0, protocol.Record{Key: []byte(topics[0].Name)}))
		return w.store.Apply(change)
	})

	w.disk.CutPowerAt(step)
	random := rand.New(rand.NewPCG(seed, 0))
	var acknowledged, attempted model
	everSeen := map[storage.LogID]bool{}
	for n := 0; n < edits && err == nil; n++ {
		if attempted, err = w.randomEdit(random, acknowledged); err == nil {
			acknowledged = attempted
		}
		if got := w.model(); got != acknowledged {
			t.Fatalf("edit %d (%v): clients see %+v; want %+v", n, err, got, acknowledged)
		}
		addLogs(everSeen, w.Topics())
	}

	after := open(t, w.disk.Reboot(), nil)
	got := after.model()
	if got != acknowledged && got != attempted {
		t.Fatalf("recovered %+v; want %+v or %+v", got, acknowledged, attempted)
	}
	if got == acknowledged && after.identities() != w.identities() {
		t.Fatalf("ids were\n%sand are\n%s", w.identities(), after.identities())
	}
	live := map[storage.LogID]bool{}
	addLogs(live, after.Topics())
	for id := range everSeen {
		if !live[id] && after.store.Log(id) != nil {
			t.Errorf("log %d outlived its topic", id)
		}
	}
	return err == nil
}

func addLogs(ids map[storage.LogID]bool, topics []*Topic) {
	for _, topic := range topics {
		for _, partition := range topic.Partitions {
			ids[partition.ID()] = true
		}
	}
}
