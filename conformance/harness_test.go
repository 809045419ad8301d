//go:build conformance

package conformance

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"skerry/internal/launch"
)

var againstKafka = flag.Bool("kafka", false, "run against Apache Kafka, to check the tests' own expectations")

var buildSkerry = sync.OnceValues(func() (string, error) { return launch.BuildSkerry(context.Background()) })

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

// startBroker starts Skerry, or Kafka under -kafka, with settings under their
// Kafka names, each as "name=value". Groups form without a delay by default.
func startBroker(t *testing.T, settings ...string) *launch.Broker {
	t.Helper()
	properties := map[string]string{"group.initial.rebalance.delay.ms": "0"}
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		properties[name] = value
	}
	if !*againstKafka {
		config := "[kafka]\n"
		for name, value := range properties {
			config += fmt.Sprintf("%q = %s\n", name, value)
		}
		return startSkerry(t, config)
	}
	b, err := launch.Kafka(t.Context(), launch.KafkaOptions{Dir: t.TempDir(), Properties: properties})
	check(t, err)
	t.Cleanup(b.Kill)
	return b
}

// startSkerry starts a broker that must shut down cleanly when the test ends.
func startSkerry(t *testing.T, config string, listeners ...launch.Listener) *launch.Broker {
	t.Helper()
	if *againstKafka {
		t.Skip("this test is about Skerry alone")
	}
	binary, err := buildSkerry()
	check(t, err)
	b, err := launch.Skerry(t.Context(), launch.SkerryOptions{Binary: binary, Dir: t.TempDir(), Config: config, Listeners: listeners})
	check(t, err)
	t.Cleanup(func() {
		if err := b.Stop(); err != nil {
			t.Error(err)
		} else if t.Failed() {
			t.Logf("the broker's log:\n%s", b.LogText())
		}
	})
	return b
}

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
