//go:build conformance

package conformance

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/testkit/launch"
)

func TestLibrdkafkaGoesOnInATopicThatWasDeletedAndMadeAgain(t *testing.T) {
	t.Parallel()
	b := startSkerry(t, "")
	createTopic(t, b, "events", 1, nil)
	// kcat sends nothing until it has read a buffer's worth.
	line := strings.Repeat("x", 4095) + "\n"
	producer := kcat(t, b, "-P", "-E", "-t", "events", "-X", "enable.idempotence=true",
		"-X", "topic.metadata.refresh.interval.ms=-1", "-X", "reconnect.backoff.max.ms=100")
	var complaints strings.Builder
	producer.Stderr = &complaints
	input, err := producer.StdinPipe()
	check(t, errors.Join(err, producer.Start()))
	send := func() {
		_, err := input.Write([]byte(line))
		check(t, err)
	}
	send()
	poll(t, newClient(t, b, kgo.ConsumeTopics("events")), 1)

	_, err = newAdmin(t, b).DeleteTopic(stepContext(t), "events")
	check(t, err)
	createTopic(t, b, "events", 1, nil)
	check(t, b.Restart(t.Context()))
	send()
	if err := errors.Join(input.Close(), producer.Wait()); err != nil {
		t.Fatalf("kcat: %v\n%s", err, &complaints)
	}
	wantEqual(t, "records", len(readAll(t, b, "events")), 1)
}

func TestNoProducerIDIsGivenTwiceOnAFullDisk(t *testing.T) {
	onSmallDisks(t, 320<<20, func(d *smallDisk) {
		given := map[int64]bool{}
		ask := func() error {
			resp, err := d.rawClient().Broker(1).Request(stepContext(d.T), kmsg.NewPtrInitProducerIDRequest())
			check(d.T, err)
			id := resp.(*kmsg.InitProducerIDResponse).ProducerID
			if id < 0 {
				return errors.New("no id is given")
			}
			if given[id] {
				d.Fatalf("the id %d is given again", id)
			}
			given[id] = true
			return nil
		}
		d.broker.Kill()
		for _, name := range []string{"reserve", ".reserve"} {
			check(d.T, os.RemoveAll(filepath.Join(d.dir, "data", name)))
		}
		giveBack := d.take(0)
		for range 2 {
			check(d.T, d.broker.Restart(d.Context()))
			_ = ask() // a refusal is right too
			d.broker.Kill()
		}
		check(d.T, d.broker.Restart(d.Context()))
		giveBack()
		eventually(d.T, ask)
	})
}

func TestARecordDated1970OutlivesAnOldNeighbour(t *testing.T) {
	t.Parallel()
	b := startSkerry(t, launch.KafkaSection(map[string]string{"log.retention.check.interval.ms": "50"}))
	createTopic(t, b, "events", 3, nil)
	client := newClient(t, b, kgo.ManualFlushing(), kgo.ProducerBatchCompression(kgo.GzipCompression()))
	batch := func(partition int32, times ...time.Time) {
		for _, at := range times {
			record := &kgo.Record{Topic: "events", Partition: partition, Timestamp: at, Value: make([]byte, 1000)}
			client.Produce(t.Context(), record, nil)
		}
		check(t, client.Flush(stepContext(t)))
	}
	old, undated := time.Now().Add(-2*time.Hour), time.Unix(5, 0)
	batch(0, old)
	batch(0, undated)
	batch(1, old, undated, old)
	batch(2, old)
	check(t, b.Restart(t.Context()))
	output(t, skerryCommand(t, "topic", "alter", "events", "--set", "retention.ms=3600000", "--broker", b.Addr))

	// A round of retention takes all partitions at once.
	eventually(t, func() error {
		starts, err := newAdmin(t, b).ListStartOffsets(stepContext(t), "events")
		if err == nil && starts["events"][2].Offset == 0 {
			err = errors.New("the believable record is still there")
		}
		return err
	})
	kept := map[int32]int{}
	for _, record := range poll(t, newClient(t, b, kgo.ConsumeTopics("events")), 5) {
		kept[record.Partition]++
	}
	wantEqual(t, "records of partition 0", kept[0], 2)
	wantEqual(t, "records of partition 1", kept[1], 3)
}

func TestAWideTransactionEndsAfterTheMemoryLimitIsLowered(t *testing.T) {
	t.Parallel()
	skipOnKafka(t)
	const partitions = 3000
	dir := t.TempDir()
	b := launchSkerry(t, launch.SkerryOptions{Dir: dir, Config: "memory_limit = '128MiB'\n"})
	createTopic(t, b, "wide", partitions, nil)
	client := newClient(t, b, kgo.TransactionalID("wide"), kgo.TransactionTimeout(10*time.Minute), retrySoon)
	check(t, client.BeginTransaction())
	var records []*kgo.Record
	for partition := range int32(partitions) {
		records = append(records, &kgo.Record{Topic: "wide", Partition: partition})
	}
	produce(t, client, records...)

	path := filepath.Join(dir, "broker.toml")
	config, err := os.ReadFile(path)
	check(t, err)
	check(t, os.WriteFile(path, []byte(strings.Replace(string(config), "128MiB", "64MiB", 1)), 0o600))
	check(t, b.Restart(t.Context()))
	check(t, client.EndTransaction(stepContext(t), kgo.TryCommit))
	b.Kill()
	check(t, b.Restart(t.Context()))
	poll(t, newClient(t, b, kgo.ConsumeTopics("wide"), kgo.FetchIsolationLevel(kgo.ReadCommitted())), partitions)
}
