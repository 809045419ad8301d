//go:build conformance

package conformance

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
	"golang.org/x/sys/unix"

	"skerry/internal/testkit/launch"
	"skerry/internal/testkit/loopfs"
)

// A smallDisk is a broker with its default settings on a volume of the test's own.
type smallDisk struct {
	*testing.T
	broker *launch.Broker
	dir    string
}

func onSmallDisks(t *testing.T, bytes int64, test func(*smallDisk)) {
	t.Parallel()
	for _, kind := range loopfs.Kinds {
		t.Run(kind, func(t *testing.T) {
			volume := loopfs.New(t, kind, bytes)
			b := startSkerryIn(t, filepath.Join(volume.Dir, "data"))
			t.Cleanup(func() {
				log := b.LogText()
				if strings.Contains(log, "damage") || strings.Contains(log, "a write to the disk failed") {
					t.Errorf("the log is:\n%s", lastPart([]byte(log)))
				}
			})
			test(&smallDisk{t, b, volume.Dir})
		})
	}
}

func (d *smallDisk) free() int64 {
	root, err := os.Open(d.dir)
	check(d.T, err)
	defer root.Close()
	var volume unix.Statfs_t
	// The count of btrfs is exact only after a sync.
	check(d.T, errors.Join(unix.Syncfs(int(root.Fd())), unix.Statfs(d.dir, &volume)))
	return int64(volume.Bavail) * volume.Frsize
}

// take has a neighbour take all but so many bytes. With 0 it takes root's share too. It returns how to give them back.
func (d *smallDisk) take(leave int64) (giveBack func()) {
	file, err := os.CreateTemp(d.dir, "neighbour")
	check(d.T, err)
	defer file.Close()
	for size, step := int64(0), int64(64<<20); step >= 4096; {
		if leave > 0 && d.free()-step < leave || unix.Fallocate(int(file.Fd()), 0, size, step) != nil {
			step /= 2
		} else {
			size += step
		}
	}
	return func() { check(d.T, os.Remove(file.Name())) }
}

// send produces a batch to each partition, with no retry, and returns how many were stored and how many refused as
// retriable.
func (d *smallDisk) send(client *kgo.Client, req *kmsg.ProduceRequest) (stored, refused int) {
	resp, err := client.Broker(1).Request(stepContext(d.T), req)
	check(d.T, err)
	for _, p := range resp.(*kmsg.ProduceResponse).Topics[0].Partitions {
		switch err := kerr.ErrorForCode(p.ErrorCode); {
		case err == nil:
			stored++
		case errors.Is(err, kerr.KafkaStorageError):
			refused++
		default:
			d.Fatal(err)
		}
	}
	return stored, refused
}

func (d *smallDisk) rawClient() *kgo.Client {
	return newClient(d.T, d.broker, kgo.MaxVersions(kversion.V3_8_0()), kgo.BrokerMaxWriteBytes(100<<20))
}

func (d *smallDisk) fill(topic string, partitions int32, batchBytes int) (stored int) {
	client, req := d.rawClient(), produceRequest(topic, partitions, batchBytes)
	for {
		more, refused := d.send(client, req)
		stored += more
		if refused > 0 {
			return stored
		}
	}
}

func (d *smallDisk) awaitRoom(topic string) {
	client := d.rawClient()
	eventually(d.T, func() error {
		if stored, _ := d.send(client, produceRequest(topic, 1, 900_000)); stored == 0 {
			return errors.New("producers are still refused")
		}
		return nil
	})
}

func (d *smallDisk) commit(topic string, from, to int64) {
	admin := newAdmin(d.T, d.broker)
	for at := from; at < to; at++ {
		var offsets kadm.Offsets
		offsets.Add(kadm.Offset{Topic: topic, At: at, Metadata: strings.Repeat("m", 4000)})
		check(d.T, admin.CommitAllOffsets(stepContext(d.T), "readers", offsets))
	}
}

func (d *smallDisk) awaitMetric(line string) {
	eventually(d.T, func() error {
		if !strings.Contains(string(adminPage(d.T, d.broker, "/metrics")), "\n"+line) {
			return fmt.Errorf("the metrics lack %q", line)
		}
		return nil
	})
}

func (d *smallDisk) beginTransaction(topic string) *kgo.Client {
	client := newClient(d.T, d.broker, kgo.TransactionalID("ledger"))
	check(d.T, client.BeginTransaction())
	produce(d.T, client, &kgo.Record{Topic: topic, Value: []byte("entry")})
	return client
}

func TestAFullDiskRefusesProducersAndNothingElse(t *testing.T) {
	onSmallDisks(t, 320<<20, func(d *smallDisk) {
		t, b := d.T, d.broker
		d.take(40 << 20)
		for _, topic := range []string{"bulk", "spare", "ledger"} {
			createTopic(t, b, topic, 1, nil)
		}
		d.awaitRoom("spare")
		transaction := d.beginTransaction("ledger")
		newQueue(t, b, "jobs")
		produce(t, newClient(t, b), &kgo.Record{Topic: "jobs"})
		stored := d.fill("bulk", 1, 500_000)
		if free := d.free(); free > 2<<20 {
			t.Errorf("the first refusal came with %d bytes free", free)
		}
		d.awaitMetric(`skerry_findings{rule="disk-full",severity="critical"} 1`)

		check(t, transaction.EndTransaction(stepContext(t), kgo.TryCommit))
		wantEqual(t, "committed records", len(readCommitted(t, b, "ledger")), 1)
		work(t, b, "jobs", 1, func(int, *kgo.Record) bool { return false })
		d.awaitMetric(`skerry_queue_records_total{group="jobs",outcome="accepted"} 1`)

		d.commit("bulk", 0, sized[int64](300, 6000)) // in a soak, more than twice the reserve
		if strings.Contains(b.LogText(), "cannot compact") {
			t.Error("the offsets cannot be compacted, so they will use up the reserve")
		}

		b.Kill()
		check(t, os.Remove(filepath.Join(d.dir, "data", "reserve")))
		d.take(1) // all that a user other than root can
		check(t, b.Restart(t.Context()))
		wantEqual(t, "records", len(readAll(t, b, "bulk")), stored)
		d.awaitMetric(`skerry_queue_depth_records{group="jobs"} 0`)
		wantEqual(t, "more records", d.fill("bulk", 1, 900_000), 0)
		d.commit("bulk", 0, 10)
		_, err := newAdmin(t, b).DeleteTopic(stepContext(t), "spare")
		check(t, err)
		var end kadm.Offsets
		end.Add(kadm.Offset{Topic: "bulk", At: int64(stored)})
		deleted, err := newAdmin(t, b).DeleteRecords(stepContext(t), end)
		check(t, errors.Join(err, deleted.Error()))
		d.awaitRoom("bulk")
		d.awaitMetric("skerry_disk_full 0")
	})
}

func TestANeighbourTakesEveryBlock(t *testing.T) {
	onSmallDisks(t, 320<<20, func(d *smallDisk) {
		t, b := d.T, d.broker
		createTopic(t, b, "events", 1, nil)
		d.awaitRoom("events")
		d.commit("events", 0, 1)
		giveBack := d.take(0)
		stored := 1 + d.fill("events", 1, 100_000)
		d.commit("events", 0, 100)

		b.Kill()
		check(t, b.Restart(t.Context()))
		wantEqual(t, "records", len(readAll(t, b, "events")), stored)
		fetched, err := newAdmin(t, b).FetchOffsets(stepContext(t), "readers")
		check(t, err)
		wantEqual(t, "committed offset", fetched["events"][0].At, 99)

		giveBack()
		d.awaitRoom("events")
		d.commit("events", 0, 1)
		check(t, b.Stop())
	})
}

func TestWritesResumeAfterARestartOnAFullDisk(t *testing.T) {
	onSmallDisks(t, 320<<20, func(d *smallDisk) { d.restartWhileFull(func() {}) })
}

// After a snapshot, each write needs new space, and giving up the reserve frees none.
func TestWritesResumeOnAFullDiskWithASnapshot(t *testing.T) {
	t.Parallel()
	volume := loopfs.New(t, "btrfs", 320<<20)
	d := &smallDisk{t, startSkerryIn(t, filepath.Join(volume.Dir, "data")), volume.Dir}
	d.restartWhileFull(func() {
		check(t, launch.Run(t.Context(), d.dir, "btrfs", "-q", "subvolume", "snapshot", ".", "snapshot"))
	})
}

// restartWhileFull has recovery rewrite a partial block with no space left.
func (d *smallDisk) restartWhileFull(beforeFilling func()) {
	t, b := d.T, d.broker
	createTopic(t, b, "events", 1, nil)
	d.awaitRoom("events")
	check(t, errors.Join(b.Stop(), b.Restart(t.Context())))
	produce(t, newClient(t, b), &kgo.Record{Topic: "events", Value: []byte("small")})
	b.Kill()
	beforeFilling()
	giveBack := d.take(0)
	check(t, b.Restart(t.Context()))
	wantEqual(t, "records", len(readAll(t, b, "events")), 2)

	giveBack()
	d.awaitRoom("events")
	check(t, errors.Join(b.Stop(), b.Restart(t.Context())))
	wantEqual(t, "records in the end", len(readAll(t, b, "events")), 3)
}

func TestAThousandPartitionsDropTheirOldestRecords(t *testing.T) {
	onSmallDisks(t, sized[int64](320<<20, 2e9), func(d *smallDisk) {
		partitions, room := sized[int32](100, 1000), sized[int64](40<<20, 2e9)
		d.take(room)
		createTopic(d.T, d.broker, "sensors", partitions,
			map[string]*string{"skerry.disk.full.policy": new("drop_oldest")})
		client, req, refusals := d.rawClient(), produceRequest("sensors", partitions, 20_000), 0
		for sent := int64(0); sent < sized(2*room, room+room/4); {
			stored, refused := d.send(client, req)
			sent, refusals = sent+int64(stored)*20_000, refusals+refused
			if refusals > 10*int(partitions) {
				d.Fatalf("%d batches were refused", refusals)
			}
		}
		starts, err := newAdmin(d.T, d.broker).ListStartOffsets(stepContext(d.T), "sensors")
		check(d.T, err)
		log := d.broker.LogText()
		if starts["sensors"][0].Offset == 0 || !strings.Contains(log, "topic=sensors partition=0 first_offset=0 ") {
			d.Errorf("partition 0 starts at %d", starts["sensors"][0].Offset)
		}
		d.awaitMetric(`skerry_findings{rule="records-dropped",severity="notice"} 1`)
		d.Logf("%d batches were refused on the way", refusals)
	})
}
