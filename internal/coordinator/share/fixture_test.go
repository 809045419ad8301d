package share

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/catalog"
	"skerry/internal/catalog/settings"
	"skerry/internal/coordinator/caller"
	"skerry/internal/coordinator/group"
	"skerry/internal/coordinator/share/window"
	"skerry/internal/testkit/memdisk"
	"skerry/protocol"
	"skerry/storage"
)

// A node is a coordinator with all beneath it, on a disk in memory. Its tests run in fake time.
type node struct {
	*Coordinator
	t       *testing.T
	disk    *memdisk.Disk
	others  *group.Coordinator
	stopped bool
}

func boot(t *testing.T, disk *memdisk.Disk, broker ...string) *node {
	t.Helper()
	return bootWithBucket(t, disk, nil, broker...)
}

func bootWithBucket(t *testing.T, disk *memdisk.Disk, bucket storage.Remote, broker ...string) *node {
	t.Helper()
	return bootWith(t, disk, storage.Options{Remote: bucket}, broker...)
}

func bootWith(t *testing.T, disk *memdisk.Disk, o storage.Options, broker ...string) *node {
	t.Helper()
	o.FS, o.JournalBytes, o.TailBytes = disk, 4<<20, 8<<20
	o.Tuning = storage.Tuning{RetentionInterval: time.Hour, CleanerInterval: time.Hour}
	log := slog.New(slog.DiscardHandler)
	parsed, err := settings.ParseBroker(values(broker))
	must(t, err)
	parsed.Tiered = o.Remote != nil
	store, err := storage.Open(o)
	must(t, err)
	defer store.PauseRetention()()
	topics, err := catalog.Open(store, parsed, log)
	must(t, err)
	n := &node{t: t, disk: disk}
	n.others, err = group.Open(store, topics, parsed, log)
	must(t, err)
	n.Coordinator, err = Open(Options{
		Store: store, Topics: topics, Names: n.others, Log: log, Now: time.Now, Deadlines: store.Clock().ForDeadlines,
		Append: func(change *storage.Change, topic *catalog.Topic, partition int32, batch protocol.Batch) error {
			change.Append(topic.Partition(partition), batch)
			return nil
		},
	})
	must(t, err)
	t.Cleanup(n.stop)
	return n
}

// bootQueue starts on a new disk with the topic "t", and the group "g" at its start.
func bootQueue(t *testing.T, seed uint64, groupSettings ...string) *node {
	t.Helper()
	n := boot(t, memdisk.New(seed))
	n.createTopic("t")
	n.configure(groupSettings...)
	must(t, n.AlterOffsets(t.Context(), "g", map[Partition]int64{n.partition(): 0}))
	return n
}

func (n *node) stop() {
	if !n.stopped {
		n.stopped = true
		n.Close()
		n.others.Close()
		_ = n.store.Close() // fails after a power cut
	}
}

func (n *node) powerCycle() *node {
	n.t.Helper()
	disk := n.disk.Reboot()
	n.stop()
	return boot(n.t, disk)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func want[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if fmt.Sprintf("%+v", got) != fmt.Sprintf("%+v", want) {
		t.Errorf("%s: got %+v; want %+v", what, got, want)
	}
}

func values(pairs []string) settings.Values {
	all := settings.Values{}
	for _, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		all[name] = value
	}
	return all
}

func (n *node) edit(change func(*catalog.Draft) error) {
	n.t.Helper()
	must(n.t, n.topics.Edit(context.Background(), catalog.Commit, 1,
		func(d *catalog.Draft, _ int) error { return change(d) })[0])
}

func (n *node) createTopic(name string, own ...string) {
	n.t.Helper()
	n.edit(func(d *catalog.Draft) error {
		_, err := d.Create(name, 1, values(own))
		return err
	})
}

func (n *node) setTopic(name string, own ...string) {
	n.t.Helper()
	n.edit(func(d *catalog.Draft) error { return d.SetTopicSettings(n.topics.Topic(name), values(own)) })
}

func (n *node) configure(own ...string) {
	n.t.Helper()
	n.edit(func(d *catalog.Draft) error { return d.SetGroupSettings("g", values(own)) })
}

func (n *node) partition() Partition { return Partition{TopicID: n.topics.Topic("t").ID} }
func (n *node) source() *storage.Log { return n.topics.Topic("t").Partition(0) }

// record reads "value header=value header=value". Its key is its value.
func record(text string) protocol.Record {
	fields := strings.Fields(text)
	r := protocol.Record{Key: []byte(fields[0]), Value: []byte(fields[0])}
	for _, header := range fields[1:] {
		key, value, _ := strings.Cut(header, "=")
		r.Headers = append(r.Headers, protocol.RecordHeader{Key: []byte(key), Value: []byte(value)})
	}
	return r
}

func records(texts []string) (all []protocol.Record) {
	for _, text := range texts {
		all = append(all, record(text))
	}
	return all
}

// append does what Produce does with a batch.
func (n *node) append(batch protocol.Batch) error {
	now := time.Now().UnixMilli()
	batch, err := n.topics.Topic("t").Rules.Admit(batch, 9, now)
	if err == nil && batch.IsScheduled() {
		err = n.ExpectScheduled(n.partition(), batch)
	}
	if err != nil {
		return err
	}
	stored, err := n.source().Append(batch, now)
	if err != nil {
		return err
	}
	if batch.IsScheduled() {
		n.Scheduled(n.partition(), batch)
	}
	return n.store.Wait(context.Background(), stored.Seq)
}

// produce appends one batch.
func (n *node) produce(texts ...string) {
	n.t.Helper()
	must(n.t, n.append(protocol.NewBatch(time.Now().UnixMilli(), records(texts)...)))
}

func (n *node) queueStatus() QueueStatus { return n.lookUp("g", n.partition()).status() }

// letters returns a topic's records as "value header=value ...".
func (n *node) letters(topic string) (all []string) {
	n.t.Helper()
	must(n.t, n.topics.Topic(topic).Partition(0).Scan(0, func(b protocol.Batch) error {
		return b.Records(func(r protocol.Record) bool {
			text := string(r.Value)
			for _, h := range r.Headers {
				text += fmt.Sprintf(" %s=%s", strings.TrimPrefix(string(h.Key), "__dlq.errors."), h.Value)
			}
			all = append(all, text)
			return true
		})
	}))
	return all
}

// A worker is a member of "g" with a session.
type worker struct {
	*node
	id    string
	epoch int32
	limit int64
}

type delivery struct {
	offset     int64
	value      string
	deliveries int16
}

func (n *node) worker(id string) *worker { return &worker{node: n, id: id, limit: 500} }

func (w *worker) join(epoch int32) error {
	_, err := w.Heartbeat(context.Background(), caller.Client{}, &kmsg.ShareGroupHeartbeatRequest{
		GroupID: "g", MemberID: w.id, MemberEpoch: epoch, SubscribedTopicNames: []string{"t"},
	})
	return err
}

func (w *worker) request(acks []window.Ack) Request {
	w.epoch++
	return Request{
		Group: "g", Member: w.id, Epoch: w.epoch - 1, Connection: uint64(w.id[0]),
		MayRead: func(string) bool { return true }, Named: []Named{{w.partition(), acks}},
	}
}

// poll returns what a client would make of one answer, and checks what a client relies on.
func (w *worker) poll(wait time.Duration, acks ...window.Ack) (got []delivery, err error) {
	fetched, err := w.Fetch(context.Background(), &FetchRequest{
		Request: w.request(acks), MaxWait: wait, MaxBytes: 1 << 20, MaxRecords: w.limit, Strict: true,
		Waiting: func() {},
	})
	defer fetched.Release()
	for _, r := range fetched.Results {
		if r.Err != nil || r.AckErr != nil {
			return nil, fmt.Errorf("fetch: %v, acknowledge: %v",
				r.Err, r.AckErr) //nolint:errorlint // one of them is nil
		}
		data := r.Copies
		for _, records := range r.Records {
			more := make([]byte, records.Len())
			if err := records.ReadAt(more, 0); err != nil {
				return nil, err
			}
			data = append(data, more...)
		}
		got = append(got, w.decode(data, r.Acquired)...)
	}
	return got, err
}

func (w *worker) decode(data protocol.Batch, acquired []window.Acquired) (got []delivery) {
	last := int64(-1)
	for ; len(data) > 0; data = data[data.Size():] {
		if !data.ChecksumOK() || data.BaseOffset() <= last {
			w.t.Errorf("the batch at %d is damaged, or overlaps the one that ends at %d", data.BaseOffset(), last)
		}
		last = data.LastOffset()
		must(w.t, data.Records(func(r protocol.Record) bool {
			for len(acquired) > 0 && acquired[0].Last < r.Offset {
				acquired = acquired[1:]
			}
			if len(acquired) > 0 && acquired[0].First <= r.Offset {
				got = append(got, delivery{r.Offset, string(r.Value), acquired[0].Deliveries})
			}
			return true
		}))
	}
	return got
}

// take returns the values of one answer, with "*2" after a second delivery.
func (w *worker) take(wait time.Duration, acks ...window.Ack) string {
	w.t.Helper()
	got, err := w.poll(wait, acks...)
	must(w.t, err)
	var texts []string
	for _, d := range got {
		texts = append(texts, strings.TrimSuffix(fmt.Sprint(d.value, "*", d.deliveries), "*1"))
	}
	return strings.Join(texts, " ")
}

func (w *worker) ack(acks ...window.Ack) error {
	r := w.request(acks)
	r.Renews = true
	results, err := w.Acknowledge(context.Background(), &r)
	if err != nil || len(results) == 0 {
		return err
	}
	return results[0].AckErr
}

func acks(kind int8, first, last int64) window.Ack {
	return window.Ack{First: first, Last: last, Types: []int8{kind}}
}

func acceptAll(got []delivery) (all []window.Ack) {
	for _, d := range got {
		all = append(all, acks(window.Accept, d.offset, d.offset))
	}
	return all
}
