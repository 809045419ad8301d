//go:build conformance

package conformance

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"skerry/internal/testkit/launch"
)

const workerProperties = `
bootstrap.servers=%s
listeners=http://%s
group.id=workers
exactly.once.source.support=enabled
key.converter=org.apache.kafka.connect.storage.StringConverter
value.converter=org.apache.kafka.connect.storage.StringConverter
config.storage.topic=connect-configs
offset.storage.topic=connect-offsets
status.storage.topic=connect-status
config.storage.replication.factor=1
offset.storage.replication.factor=1
status.storage.replication.factor=1
# The rest only saves time.
plugin.discovery=service_load
offset.flush.interval.ms=200
scheduled.rebalance.max.delay.ms=0
session.timeout.ms=6000
heartbeat.interval.ms=1000
`

// A worker is a Kafka Connect cluster of one.
type worker struct {
	service
	rest       launch.Port
	properties string
}

func TestConnectResumesExactlyOnce(t *testing.T) {
	t.Parallel()
	b := startBroker(t)
	createTopic(t, b, "numbers", 1, nil) // one partition, so the tasks' transactions interleave
	w, sinkDir := startWorker(t, b), t.TempDir()
	w.call(t, http.MethodPut, "source/config", map[string]string{
		"connector.class": "NumberSource", "tasks.max": "2",
		"exactly.once.support": "required", "transaction.boundary": "interval",
	}, nil)
	w.call(t, http.MethodPut, "sink/config", map[string]string{
		"connector.class": "FileSink", "topics": "numbers", "dir": sinkDir,
		"consumer.override.isolation.level": "read_committed", "consumer.override.group.instance.id": "sink",
	}, nil)
	w.awaitSinkCommit(t, b)

	for range sized(1, 5) {
		w.awaitWork(t, b, "numbers")
		b.Kill()
		check(t, b.Restart(t.Context()))

		// With both gone, the connectors and their offsets come from the broker's disk.
		w.awaitWork(t, b, "numbers")
		w.end(t, syscall.SIGKILL)
		b.Kill()
		check(t, b.Restart(t.Context()))
		w.start(t)
	}
	w.awaitWork(t, b, "numbers")
	w.awaitTasks(t, "RUNNING", "RUNNING")
	w.call(t, http.MethodPut, "source/stop", nil, nil)
	w.awaitTasks(t)

	records := readCommitted(t, b, "numbers")
	counts := finalCounts(t, records)
	wantEqual(t, "keys in the topic", len(counts), 2)
	wantEqual(t, "the source's stored offsets", w.sourceOffsets(t), counts)
	w.wantDelivered(t, sinkDir, records)
	t.Logf("%d records moved", len(records))
}

func startWorker(t *testing.T, b *launch.Broker) *worker {
	rest, err := launch.ReservePort()
	check(t, err)
	w := &worker{rest: rest, properties: filepath.Join(t.TempDir(), "worker.properties")}
	check(t, os.WriteFile(w.properties, fmt.Appendf(nil, workerProperties, b.Addr, rest.Addr), 0o600))
	w.start(t)
	return w
}

func (w *worker) start(t *testing.T) {
	w.service = startService(t, "org.apache.kafka.connect.cli.ConnectDistributed", w.properties)
}

// call repeats a request about a connector until it succeeds, since a worker
// refuses requests while it starts or rebalances.
func (w *worker) call(t *testing.T, method, path string, request, reply any) {
	t.Helper()
	body, err := json.Marshal(request)
	check(t, err)
	ctx := stepContext(t)
	w.await(t, func() error {
		req, err := http.NewRequestWithContext(ctx, method, "http://"+w.rest.Addr+"/connectors/"+path,
			bytes.NewReader(body))
		check(t, err)
		req.Header.Set("Content-Type", "application/json")
		resp, err := http.DefaultClient.Do(req)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		text, err := io.ReadAll(resp.Body)
		if err != nil || resp.StatusCode >= http.StatusMultipleChoices {
			return errors.Join(fmt.Errorf("%s %s: %s: %s", method, path, resp.Status, text), err)
		}
		if reply == nil {
			return nil
		}
		return json.Unmarshal(text, reply)
	})
}

// awaitTasks waits until the source's tasks are in these states.
func (w *worker) awaitTasks(t *testing.T, want ...string) {
	t.Helper()
	w.await(t, func() error {
		var status struct {
			Tasks []struct{ State, Trace string }
		}
		w.call(t, http.MethodGet, "source/status", nil, &status)
		var states []string
		for _, task := range status.Tasks {
			if task.State == "FAILED" {
				t.Fatalf("a source task failed: %s", task.Trace)
			}
			states = append(states, task.State)
		}
		if !slices.Equal(states, want) {
			return fmt.Errorf("the source's tasks are %v, want %v", states, want)
		}
		return nil
	})
}

func (w *worker) awaitSinkCommit(t *testing.T, b *launch.Broker) {
	t.Helper()
	admin, ctx := newAdmin(t, b), stepContext(t)
	w.await(t, func() error {
		offsets, err := admin.FetchOffsets(ctx, "connect-sink")
		if offset, _ := offsets.Lookup("numbers", 0); offset.At <= 0 {
			return errors.Join(errors.New("the sink has committed nothing"), err)
		}
		return nil
	})
}

func (w *worker) sourceOffsets(t *testing.T) map[string]int {
	var stored struct {
		Offsets []struct {
			Partition struct{ Key string }
			Offset    struct{ Count int }
		}
	}
	w.call(t, http.MethodGet, "source/offsets", nil, &stored)
	counts := map[string]int{}
	for _, o := range stored.Offsets {
		counts[o.Partition.Key] = o.Offset.Count
	}
	return counts
}

// wantDelivered waits until the sink has written just these records. A sink
// may repeat those after its last commit, but not the first, which lies before it.
func (w *worker) wantDelivered(t *testing.T, dir string, records []*kgo.Record) {
	t.Helper()
	line := func(r *kgo.Record) string { return fmt.Sprintf("%s %s\n", r.Key, r.Value) }
	var written map[string]int
	w.await(t, func() error {
		written = wholeLines(t, dir)
		for _, r := range records {
			if written[line(r)] == 0 {
				return fmt.Errorf("the sink has not written %q", line(r))
			}
		}
		return nil
	})
	wantEqual(t, "distinct lines in the sink", len(written), len(records))
	wantEqual(t, "copies of the first record in the sink", written[line(records[0])], 1)
}

// wholeLines returns how often each finished line occurs in the files of dir.
func wholeLines(t *testing.T, dir string) map[string]int {
	lines := map[string]int{}
	files, _ := filepath.Glob(filepath.Join(dir, "*"))
	for _, file := range files {
		text, err := os.ReadFile(file)
		check(t, err)
		for line := range strings.Lines(string(text)) {
			if strings.HasSuffix(line, "\n") {
				lines[line]++
			}
		}
	}
	return lines
}
