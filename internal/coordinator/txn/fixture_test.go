package txn

import (
	"context"
	"encoding/binary"
	"hash/crc32"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"skerry/internal/coordinator/caller"

	"skerry/internal/base/memory"
	"skerry/internal/catalog"
	"skerry/internal/catalog/settings"
	"skerry/internal/coordinator/group"
	"skerry/internal/coordinator/offsets"
	"skerry/internal/coordinator/txn/state"
	"skerry/internal/testkit/memdisk"
	"skerry/protocol"
	"skerry/storage"
)

const timeoutMillis = 60_000

// outputs are the partitions that the tests' transactions write to.
var outputs = []state.Partition{{Topic: "out", Index: 0}, {Topic: "out", Index: 1}}

// A node is both coordinators with their catalog and store, on a disk in memory.
type node struct {
	*Coordinator
	groups   *group.Coordinator
	t        *testing.T
	disk     *memdisk.Disk
	stop     func()
	warnings *strings.Builder
}

func boot(t *testing.T, disk *memdisk.Disk) *node {
	t.Helper()
	return bootScaled(t, disk, memory.Scale{})
}

func bootScaled(t *testing.T, disk *memdisk.Disk, scale memory.Scale) *node {
	t.Helper()
	warnings := new(strings.Builder)
	log := slog.New(slog.NewTextHandler(warnings, &slog.HandlerOptions{Level: slog.LevelWarn}))
	broker, err := settings.ParseBroker(map[string]string{"transactional.id.expiration.ms": "90m"})
	must(t, err)
	store, err := storage.Open(storage.Options{FS: disk, JournalBytes: 1 << 20, TailBytes: 4 << 20, Scale: scale})
	must(t, err)
	topics, err := catalog.Open(store, broker, log)
	must(t, err)
	groups, err := group.Open(store, topics, broker, log)
	must(t, err)
	c, err := Open(store, topics, groups, broker, log)
	must(t, err)
	n := &node{Coordinator: c, groups: groups, t: t, disk: disk, warnings: warnings, stop: sync.OnceFunc(func() {
		c.Close()
		groups.Close()
		_ = store.Close() // fails after a power cut
	})}
	t.Cleanup(n.stop)
	return n
}

// bootWithTopics starts on a new disk, with the topics "in" and "out".
func bootWithTopics(t *testing.T, seed uint64) *node {
	t.Helper()
	n := boot(t, memdisk.New(seed))
	for _, err := range n.topics.Edit(t.Context(), catalog.Commit, 2, func(d *catalog.Draft, i int) error {
		_, err := d.Create([]string{"in", "out"}[i], len(outputs), nil)
		return err
	}) {
		must(t, err)
	}
	return n
}

func (n *node) powerCycle() *node {
	n.t.Helper()
	disk := n.disk.Reboot()
	n.stop()
	return bootScaled(n.t, disk, n.store.Scale())
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (n *node) logOf(p state.Partition) *storage.Log {
	return n.topics.Topic(p.Topic).Partition(p.Index)
}

// A client is one incarnation of a transactional producer. Its group has the name of its id.
type client struct {
	state.Claim
	sequences [2]int32
}

func (n *node) connect(id string, flow state.Flow) (*client, error) {
	producer, err := n.Init(context.Background(), state.Claim{ID: id, Producer: state.NoProducer}, timeoutMillis)
	return &client{Claim: state.Claim{ID: id, Producer: producer, Flow: flow}}, err
}

func (n *node) addPartition(c *client, p state.Partition) error {
	if c.Flow == state.Implicit {
		return nil
	}
	return n.AddPartitions(context.Background(), c.Claim, []state.Partition{p})
}

// produce writes a record whose key is the client's id.
func (n *node) produce(c *client, to state.Partition, value []byte) error {
	if err := n.addPartition(c, to); err != nil {
		return err
	}
	const checksumAt, checkedFrom, sequenceAt = 17, 21, 53
	now := time.Now().UnixMilli()
	batch := protocol.NewTransactionalBatch(c.Producer.ID, c.Producer.Epoch, now,
		protocol.Record{Key: []byte(c.ID), Value: value})
	binary.BigEndian.PutUint32(batch[sequenceAt:], uint32(c.sequences[to.Index]))
	binary.BigEndian.PutUint32(batch[checksumAt:],
		crc32.Checksum(batch[checkedFrom:], crc32.MakeTable(crc32.Castagnoli)))
	seq, err := n.Write(c.Claim, to, nil, func() (storage.Seq, error) {
		stored, err := n.logOf(to).Append(batch, now)
		return stored.Seq, err
	})
	if err = n.shell.Await(context.Background(), seq, err); err == nil {
		c.sequences[to.Index]++
	}
	return err
}

func (n *node) sendOffset(c *client, offset int64) error {
	if err := n.addPartition(c, OffsetsPartition); err != nil {
		return err
	}
	return n.CommitOffsets(context.Background(), c.Claim, caller.Member{Group: c.ID, Generation: -1}, []offsets.Record{
		{Key: offsets.Key{Topic: "in"}, Position: offsets.Position{Offset: offset}, TopicID: n.topics.Topic("in").ID},
	})
}

func (n *node) end(c *client, commit bool) error {
	next, err := n.End(context.Background(), c.Claim, commit)
	if err == nil && next != c.Producer {
		c.Producer, c.sequences = next, [2]int32{}
	}
	return err
}

// offset returns what a group has committed in the input, or 0.
func (n *node) offset(groupID string) (offset int64, staged bool, err error) {
	key := offsets.Key{Group: groupID, Topic: "in"}
	err = n.groups.ReadOffsets(context.Background(), groupID, func(view group.Offsets) {
		position, _ := view.Get(key)
		offset, staged = position.Offset, view.IsStaged(key)
	})
	return offset, staged, err
}

// readCommitted returns the values that a consumer with that isolation gets, by key.
func (n *node) readCommitted(p state.Partition) (map[string][]string, error) {
	values, aborting := map[string][]string{}, map[int64]bool{}
	for offset := int64(0); ; {
		read, err := n.logOf(p).ReadCommitted(offset, 1<<20, true)
		if err != nil || read.Records.Len() == 0 {
			return values, err
		}
		data := make([]byte, read.Records.Len())
		err = read.Records.ReadAt(data, 0)
		read.Records.Release()
		for err == nil && len(data) > 0 {
			batch := protocol.Batch(data[:protocol.Batch(data).Size()])
			data, offset = data[len(batch):], batch.LastOffset()+1
			for _, aborted := range read.Aborted {
				aborting[aborted.ProducerID] = aborting[aborted.ProducerID] || aborted.FirstOffset == batch.BaseOffset()
			}
			if batch.IsControl() {
				delete(aborting, batch.ProducerID())
			} else if !aborting[batch.ProducerID()] {
				err = batch.Records(func(r protocol.Record) bool {
					values[string(r.Key)] = append(values[string(r.Key)], string(r.Value))
					return true
				})
			}
		}
		if err != nil {
			return nil, err
		}
	}
}

// wantNothingOpen fails if a transaction holds up the consumers of any log.
func (n *node) wantNothingOpen() {
	n.t.Helper()
	for _, topic := range n.topics.Topics() {
		for i, log := range topic.Partitions {
			if bounds := log.Bounds(); bounds.Stable != bounds.End {
				n.t.Errorf("a transaction hangs in %s-%d: %+v", topic.Name, i, bounds)
			}
		}
	}
}

// describe returns the same pointer for as long as an id does not change.
func (n *node) describe(id string) *state.Record {
	n.t.Helper()
	records, err := n.Describe(context.Background(), []string{id})
	must(n.t, err)
	return records[0]
}
