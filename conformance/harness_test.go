//go:build conformance

package conformance

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"skerry/internal/testkit/launch"
)

// sized picks the size for CI, or the full one under `make soak`.
func sized[T any](reduced, full T) T {
	if os.Getenv("SKERRY_SOAK") == "1" {
		return full
	}
	return reduced
}

// patience bounds one step of a test, so that a hang fails with a message.
var patience = sized(3*time.Minute, 30*time.Minute)

func stepContext(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

var retrySoon = kgo.RetryBackoffFn(func(int) time.Duration { return 20 * time.Millisecond })

func newClient(t *testing.T, b *launch.Broker, opts ...kgo.Opt) *kgo.Client {
	t.Helper()
	defaults := []kgo.Opt{
		kgo.SeedBrokers(b.Addr),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.FetchMaxWait(200 * time.Millisecond),
		kgo.MetadataMinAge(100 * time.Millisecond),
	}
	client, err := kgo.NewClient(append(defaults, opts...)...)
	check(t, err)
	t.Cleanup(client.Close)
	return client
}

func newAdmin(t *testing.T, b *launch.Broker) *kadm.Client {
	t.Helper()
	return kadm.NewClient(newClient(t, b))
}

func createTopic(t *testing.T, b *launch.Broker, topic string, partitions int32, config map[string]*string) {
	t.Helper()
	_, err := newAdmin(t, b).CreateTopic(stepContext(t), partitions, 1, config, topic)
	check(t, err)
}

func produce(t *testing.T, client *kgo.Client, records ...*kgo.Record) {
	t.Helper()
	check(t, client.ProduceSync(stepContext(t), records...).FirstErr())
}

// poll returns the client's next count records.
func poll(t *testing.T, client *kgo.Client, count int) []*kgo.Record {
	t.Helper()
	ctx := stepContext(t)
	var records []*kgo.Record
	for len(records) < count {
		fetches := client.PollRecords(ctx, count-len(records))
		if err := fetches.Err(); err != nil {
			t.Fatalf("after %d of %d records: %v", len(records), count, err)
		}
		records = append(records, fetches.Records()...)
	}
	return records
}

// readAll returns all that a topic holds, each partition in order.
func readAll(t *testing.T, b *launch.Broker, topic string) []*kgo.Record {
	t.Helper()
	ends, err := newAdmin(t, b).ListEndOffsets(stepContext(t), topic)
	check(t, err)
	check(t, ends.Error())
	count := 0
	for _, end := range ends[topic] {
		count += int(end.Offset)
	}
	client := newClient(t, b, kgo.ConsumeTopics(topic))
	defer client.Close()
	return poll(t, client, count)
}

// output runs cmd, which must succeed, and returns its standard output.
func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s\n%s", cmd, err, lastPart(stdout), lastPart(stderr.Bytes()))
	}
	return string(stdout)
}

func lastPart(text []byte) []byte { return text[max(0, len(text)-8000):] }

// eventually waits until condition returns nil.
func eventually(t *testing.T, condition func() error) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for err := condition(); err != nil; err = condition() {
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
		time.Sleep(20 * time.Millisecond)
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantEqual[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}
