//go:build conformance

package conformance

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/testkit/launch"
	"skerry/protocol"
)

type counters struct {
	Backend                     string
	Commits, Checkpoints, Syncs int
	DurableWrites               int `json:"durable_writes"`
}

func storageCounters(t *testing.T, b *launch.Broker) (c counters) {
	t.Helper()
	check(t, json.Unmarshal(adminPage(t, b, "/api/storage"), &c))
	return c
}

func (c counters) since(old counters) counters {
	return counters{
		c.Backend, c.Commits - old.Commits, c.Checkpoints - old.Checkpoints, c.Syncs - old.Syncs,
		c.DurableWrites - old.DurableWrites,
	}
}

// systemCalls counts the broker's system calls during work, with `strace -c`.
func systemCalls(t *testing.T, b *launch.Broker, work func()) map[string]int {
	summary := filepath.Join(t.TempDir(), "summary")
	strace := launch.Command(stepContext(t), "strace", "-f", "-c", "-U", "name,calls", "-o", summary, "-p",
		strconv.Itoa(b.PID()))
	stderr, err := strace.StderrPipe()
	check(t, err)
	check(t, strace.Start())
	if line, _ := bufio.NewReader(stderr).ReadString('\n'); !strings.Contains(line, "attached") {
		t.Fatalf("%s(%v)", line, strace.Wait())
	}
	work()
	check(t, strace.Process.Signal(os.Interrupt))
	_ = strace.Wait() // it ends by that signal, after writing the summary

	text, err := os.ReadFile(summary)
	check(t, err)
	calls := map[string]int{}
	for _, row := range regexp.MustCompile(`(?m)^(\w+) +(\d+)$`).FindAllStringSubmatch(string(text), -1) {
		calls[row[1]], _ = strconv.Atoi(row[2])
	}
	return calls
}

func TestProduceUsesTheRingAndCatchUpUsesSendfile(t *testing.T) {
	t.Parallel()
	b := startSkerry(t, "")
	createTopic(t, b, "traced", 1, nil)
	const requests = 200
	client := newClient(t, b, kgo.ProducerLinger(0))
	calls := systemCalls(t, b, func() {
		for n := range uint64(requests) {
			produce(t, client, &kgo.Record{Topic: "traced", Value: noise(n, 20_000)})
		}
	})
	t.Logf("%d Produce requests: %v", requests, calls)
	plain := calls["pwrite64"] + calls["pwritev"] + calls["pwritev2"] + calls["fsync"] + calls["fdatasync"]
	if calls["io_uring_enter"] < requests || plain > requests/10 {
		t.Errorf("%d io_uring_enter calls and %d plain writes and syncs; want every request on the ring",
			calls["io_uring_enter"], plain)
	}

	check(t, b.Restart(t.Context())) // empties the tails in memory
	calls = systemCalls(t, b, func() { wantEqual(t, "records read", len(readAll(t, b, "traced")), requests) })
	t.Logf("catch-up read: %v", calls)
	if calls["sendfile"] == 0 {
		t.Error("the catch-up read did not use sendfile")
	}
}

// produceRequest carries one record of that size for each of the first partitions.
func produceRequest(topic string, partitions int32, size int) *kmsg.ProduceRequest {
	batch := protocol.NewBatch(time.Now().UnixMilli(), protocol.Record{Value: noise(0, size)})
	req := &kmsg.ProduceRequest{
		Version: 9, Acks: -1, TimeoutMillis: 60_000, Topics: []kmsg.ProduceRequestTopic{{Topic: topic}},
	}
	for p := range partitions {
		req.Topics[0].Partitions = append(req.Topics[0].Partitions,
			kmsg.ProduceRequestTopicPartition{Partition: p, Records: batch})
	}
	return req
}

// pipeline sends req count times on one connection without waiting for a
// reply. The replies must come in order, with offsets counting up from first.
func pipeline(t *testing.T, b *launch.Broker, req *kmsg.ProduceRequest, first, count int) {
	t.Helper()
	var frames []byte
	for id := range int32(count) {
		frames = append(frames, kmsg.NewRequestFormatter().AppendRequest(nil, req, id)...)
	}
	conn, err := net.Dial("tcp", b.Addr)
	check(t, err)
	defer conn.Close()
	conn.SetDeadline(time.Now().Add(patience))
	go func() { _, _ = conn.Write(frames) }() // a failure shows as a missing reply

	for id := range count {
		var header struct {
			Size, CorrelationID int32
			Tags                byte
		}
		check(t, binary.Read(conn, binary.BigEndian, &header))
		body := make([]byte, header.Size-5)
		_, err := io.ReadFull(conn, body)
		check(t, err)
		resp := kmsg.ProduceResponse{Version: req.Version}
		check(t, resp.ReadFrom(body))
		wantEqual(t, "partitions answered", len(resp.Topics[0].Partitions), len(req.Topics[0].Partitions))
		for _, p := range resp.Topics[0].Partitions {
			check(t, kerr.ErrorForCode(p.ErrorCode))
			if int(header.CorrelationID) != id || int(p.BaseOffset) != first+id {
				t.Fatalf("reply %d has correlation id %d and offset %d", id, header.CorrelationID, p.BaseOffset)
			}
		}
	}
}

func TestRequestsInFlightOnOneConnectionShareCommits(t *testing.T) {
	t.Parallel()
	b := startSkerry(t, "")
	createTopic(t, b, "piped", 1, nil)
	const requests = 5000
	before := storageCounters(t, b)
	pipeline(t, b, produceRequest("piped", 1, 200), 0, requests)
	commits := storageCounters(t, b).since(before).Commits
	t.Logf("%d requests took %d commits", requests, commits)
	if commits == 0 || commits > requests/2 {
		t.Error("want at least two requests in a commit")
	}
}

func TestThousandPartitionsCostOneDurableWritePerCommit(t *testing.T) {
	t.Parallel()
	b := startSkerry(t, "")
	createTopic(t, b, "wide", 1000, nil)
	req := produceRequest("wide", 1000, 1000)
	sent := 0
	send := func() {
		pipeline(t, b, req, sent, 1)
		sent++
	}

	var total counters
	for before := storageCounters(t, b); total.Checkpoints < sized(3, 10); total = storageCounters(t, b).since(before) {
		send()
		if sent > 2000 {
			t.Fatalf("2 GB brought only %d checkpoints", total.Checkpoints)
		}
	}
	t.Logf("%d requests, each to 1,000 partitions: %d commits, %d checkpoints, %d durable writes, %d syncs",
		sent, total.Commits, total.Checkpoints, total.DurableWrites, total.Syncs)
	if aSyncEach := 1000 * sent; total.DurableWrites+total.Syncs > aSyncEach/10 {
		t.Errorf("with checkpoints, want under a tenth of the %d syncs that a file per partition costs", aSyncEach)
	}

	// The journal is past its first lap by now. The slack is for a record that spans two journal files, and
	// for the empty one that follows a pause. A checkpoint has syncs of its own, but cannot fall in every try.
	const requests, slack, tries = 20, 5, 5
	for range tries {
		before := storageCounters(t, b)
		for range requests {
			send()
		}
		cost := storageCounters(t, b).since(before)
		t.Logf("%d more requests: %+v", requests, cost)
		if cost.Commits >= requests && cost.DurableWrites+cost.Syncs <= cost.Commits+slack {
			return
		}
	}
	t.Error("want one durable write for each commit between checkpoints")
}

// requestWatch is a franz-go hook that shows how requests fill up.
type requestWatch struct {
	batched atomic.Int64 // records that have joined a batch
	largest atomic.Int64 // bytes of the largest Produce request
}

func (w *requestWatch) OnProduceRecordPartitioned(*kgo.Record, int32) { w.batched.Add(1) }

func (w *requestWatch) OnBrokerWrite(_ kgo.BrokerMetadata, key int16, size int, _, _ time.Duration, _ error) {
	if key == kmsg.Produce.Int16() {
		w.largest.Store(max(w.largest.Load(), int64(size)))
	}
}

func TestLargestProduceRequestFitsTheDefaultMemoryLimit(t *testing.T) {
	t.Parallel()
	const (
		partitions, valueBytes = 105, 998_000 // just under 100 MiB together
	)
	b := startSkerry(t, "")
	createTopic(t, b, "large", partitions, nil)
	var watch requestWatch
	client := newClient(t, b, kgo.ManualFlushing(), kgo.WithHooks(&watch), kgo.ProduceRequestTimeout(patience))
	ctx, acks := stepContext(t), kgo.AbortingFirstErrPromise(client)
	for p := range int32(partitions) {
		client.Produce(ctx, &kgo.Record{Topic: "large", Partition: p, Value: noise(uint64(p), valueBytes)},
			acks.Promise())
	}
	eventually(t, func() error {
		if batched := watch.batched.Load(); batched < partitions {
			return fmt.Errorf("only %d records are ready to send", batched)
		}
		return nil
	})
	check(t, client.Flush(ctx))
	check(t, acks.Err())
	if watch.largest.Load() < partitions*valueBytes {
		t.Fatalf("franz-go's largest request had only %d bytes", watch.largest.Load())
	}
	records := readAll(t, b, "large")
	wantEqual(t, "records stored", len(records), partitions)
	for _, r := range records {
		wantText(t, fmt.Sprint("partition ", r.Partition), string(r.Value), noise(uint64(r.Partition), valueBytes))
	}

	t.Logf("a request of %d bytes", watch.largest.Load())
	wantWithinMemoryLimit(t, b)
}

// wantWithinMemoryLimit checks the most that a broker with the default memory_limit has had resident.
func wantWithinMemoryLimit(t *testing.T, b *launch.Broker) {
	t.Helper()
	const defaultLimitKiB = 128 << 10
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", b.PID()))
	check(t, err)
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	var peakKiB int
	_, err = fmt.Sscan(peak, &peakKiB)
	check(t, err)
	t.Logf("peak resident memory %d MiB", peakKiB>>10)
	if peakKiB > defaultLimitKiB {
		t.Errorf("resident memory passed the default limit of %d MiB", defaultLimitKiB>>10)
	}
}
