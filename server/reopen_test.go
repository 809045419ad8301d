package server_test

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"net"
	"net/http"
	"os"
	"runtime"
	"runtime/pprof"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/testkit/s3test"
	"skerry/protocol"
	"skerry/server"
	"skerry/storage"
)

// The test is not parallel, because it counts the goroutines, descriptors and heap of the whole process.
func TestTheStateReopensAHundredTimesUnderLoad(t *testing.T) {
	const terms, warmUp = 100, 10
	upstream, s3 := startOperator(t, ""), s3test.Start(t)
	upstream.create(topicSpec("t", 1))
	// Retention would delete every record that the queue and forwarding do not hold, if it ran between two terms.
	options := tieredOptions(t, s3, fmt.Sprintf(`site = "north"
		[kafka]
		"log.retention.check.interval.ms" = 1
		[[topic]]
		name = "t"
		[[topic]]
		name = "idle"
		[[topic]]
		name = "brief"
		"retention.bytes" = 0
		[[forward]]
		brokers = [%q]
		topics = ["t", "brief"]
		rename = "{topic}"
		linger = "0s"`, upstream.address))
	options.Admin = "127.0.0.1:0"
	upstream.create(topicSpec("brief", 1))
	site := startWith(t, options)
	client := shareClient(t, site.broker)
	_, err := kadm.NewClient(client).
		AlterShareGroupOffsets(t.Context(), "workers", kadm.Offsets{"t": {0: {Topic: "t"}}})
	site.must(err)
	client.Close()

	load := startLoad(site)
	defer load.stop()
	var closed []func() bool
	var warm footprint
	for term := 1; term <= terms; term++ {
		load.awaitProgress()
		if term%warmUp == 0 { // forwarding needs longer than the others to get going
			before := upstream.listOffset("t", -1).Offset
			site.until("forwarding", func() bool { return upstream.listOffset("t", -1).Offset > before })
		}
		closed = append(closed, site.broker.WatchTerm())
		site.must(site.broker.Reopen(func(store *storage.Store) {
			if holds, watchers := store.Readers(); holds+watchers > 0 {
				t.Fatalf("term %d left %d holds and %d watchers on the store", term, holds, watchers)
			}
			switch term {
			case warmUp:
				warm = measureFootprint()
			case terms:
				expectFootprint(t, warm)
				site.expectEqual("the admin port between terms", site.readiness(), http.StatusServiceUnavailable)
			}
		}))
	}
	load.awaitProgress()
	load.stop()
	site.expectEqual("the admin port in a new term", site.readiness(), http.StatusOK)
	runtime.GC()
	runtime.GC() // the first empties the pools
	for i, reachable := range closed {
		if reachable() {
			t.Errorf("term %d is still on the heap", i+1)
		}
	}

	site = site.another()
	site.until("the queue to drain", func() bool {
		site = site.another() // a closed connection releases the records that it had acquired
		defer site.conn.Close()
		return errors.Is(load.takeJobs(site, 0), errNoJobs)
	})
	for _, value := range slices.Concat(load.appended, load.committed) {
		if !load.delivered[value] {
			t.Errorf("the queue never delivered %s", value)
		}
	}
	load.expectRecords(t, "the site", site.address, "t", slices.Concat(load.appended, load.committed))
	load.expectRecords(t, "the upstream", upstream.address, "t", slices.Concat(load.appended, load.committed))
	load.expectRecords(t, "the upstream", upstream.address, "brief", load.appendedBriefly)

	site.must(site.broker.Close())
	spare := tieredOptions(t, s3, "")
	_, err = server.Restore(t.Context(), spare, nil)
	site.must(err)
	restored := startWith(t, spare)
	load.expectRecords(t, "the bucket", restored.address, "t", slices.Concat(load.appended, load.committed))
	site.must(load.commitOffset(restored, 1<<30))
	t.Logf("%d appends, %d commits, %d aborts and %d jobs were acknowledged",
		len(load.appended)+len(load.appendedBriefly), len(load.committed), len(load.aborted), len(load.accepted))
}

func (o *operator) readiness() int {
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	resp, err := client.Get("http://" + o.broker.AdminAddr() + "/readyz")
	o.must(err)
	defer resp.Body.Close()
	return resp.StatusCode
}

// A footprint is what the process holds while no term is open.
type footprint struct{ goroutines, descriptors, heapBytes int }

func measureFootprint() footprint {
	runtime.GC()
	runtime.GC()
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	open, _ := os.ReadDir("/proc/self/fd")
	return footprint{runtime.NumGoroutine(), len(open), int(memory.HeapAlloc)}
}

// expectFootprint allows for the connections that come and go, and for the bucket and the upstream, which keep their
// records in this process. A leak of one goroutine or descriptor in every fourth term exceeds the allowance.
func expectFootprint(t *testing.T, warm footprint) {
	const spare, spareBytes = 20, 8 << 20
	now := measureFootprint()
	within := func() bool {
		return now.goroutines <= warm.goroutines+spare && now.descriptors <= warm.descriptors+spare &&
			now.heapBytes <= warm.heapBytes+spareBytes
	}
	for deadline := time.Now().Add(10 * time.Second); !within() && time.Now().Before(deadline); {
		now = measureFootprint()
	}
	t.Logf("the footprint went from %+v to %+v", warm, now)
	if !within() {
		var stacks strings.Builder
		_ = pprof.Lookup("goroutine").WriteTo(&stacks, 1)
		t.Errorf("the footprint has grown:\n%s", &stacks)
	}
}

// A load is clients that repeat one step each, and connect again after any error.
// Each result belongs to one client's goroutine until the load has stopped.
type load struct {
	site    *operator
	topicID [16]byte
	steps   []*atomic.Int64 // how often each client has succeeded
	stop    func()

	appended, appendedBriefly, committed, aborted []string // the acknowledged values
	offset                                        int64    // the last acknowledged commit
	delivered, accepted                           map[string]bool
}

func startLoad(site *operator) *load {
	l := &load{site: site, offset: -1, delivered: map[string]bool{}, accepted: map[string]bool{}}
	l.topicID = request[*kmsg.MetadataResponse](site, 12, metadataOf("t")).Topics[0].TopicID
	ctx, cancel := context.WithCancel(site.t.Context())
	var clients sync.WaitGroup
	l.stop = func() { cancel(); clients.Wait() }
	run := func(step func(*operator, int) error) *atomic.Int64 {
		steps := new(atomic.Int64)
		clients.Go(func() {
			for n := 0; ctx.Err() == nil; n++ {
				conn, err := net.Dial("tcp", site.address)
				if err != nil {
					site.t.Errorf("the listener did not outlive its term: %v", err)
					return
				}
				keep := context.AfterFunc(ctx, func() { conn.Close() })
				for o := (&operator{t: site.t, conn: conn}); step(o, n) == nil; n++ {
					steps.Add(1)
				}
				keep()
				conn.Close()
			}
		})
		return steps
	}
	l.steps = []*atomic.Int64{
		run(func(o *operator, n int) error { return appendValue(o, "t", n, &l.appended) }),
		run(func(o *operator, n int) error { return appendValue(o, "brief", n, &l.appendedBriefly) }),
		run(l.commitOffset), run(l.transact), run(l.takeJobs),
	}
	run(func(o *operator, _ int) error { // keeps a watcher on the store
		req := fetchFrom("idle", 0)
		req.MinBytes, req.MaxWaitMillis = 1, 30_000
		_, err := o.try(11, req)
		return err
	})
	return l
}

// awaitProgress returns once every client has finished a whole step.
func (l *load) awaitProgress() {
	before := make([]int64, len(l.steps))
	for i, steps := range l.steps {
		before[i] = steps.Load()
	}
	deadline := time.Now().Add(time.Minute)
	for i, steps := range l.steps {
		for ; steps.Load() == before[i]; time.Sleep(time.Millisecond) {
			if time.Now().After(deadline) {
				l.site.t.Fatalf("client %d makes no progress", i)
			}
		}
	}
}

// call sends a request, and turns the error code that code finds into an error.
func call[R kmsg.Response](o *operator, version int16, req kmsg.Request, code func(R) int16) (resp R, err error) {
	answer, err := o.try(version, req)
	if err != nil {
		return resp, err
	}
	return answer.(R), kerr.ErrorForCode(code(answer.(R)))
}

func produceCode(r *kmsg.ProduceResponse) int16 { return r.Topics[0].Partitions[0].ErrorCode }

func appendValue(o *operator, topic string, n int, acknowledged *[]string) error {
	value := fmt.Sprint("append-", n)
	_, err := call(o, 11, produceTo(topic, -1, batchOf([]byte(value))), produceCode)
	if err == nil {
		*acknowledged = append(*acknowledged, value)
	}
	return err
}

func (l *load) commitOffset(o *operator, n int) error {
	stored, err := call(o, 7, &kmsg.OffsetFetchRequest{
		Group: "g", Topics: []kmsg.OffsetFetchRequestTopic{{Topic: "t", Partitions: []int32{0}}},
	}, func(r *kmsg.OffsetFetchResponse) int16 { return r.ErrorCode })
	if err != nil {
		return err
	}
	if got := stored.Topics[0].Partitions[0].Offset; got < l.offset {
		o.t.Errorf("the group's offset is %d, though %d was acknowledged", got, l.offset)
	}
	req := commitRequest(7, "g", "t", 0)
	req.Topics[0].Partitions[0].Offset = int64(n)
	_, err = call(o, 7, req, func(r *kmsg.OffsetCommitResponse) int16 { return r.Topics[0].Partitions[0].ErrorCode })
	if err == nil {
		l.offset = int64(n)
	}
	return err
}

// transact commits a record, or aborts every third.
func (l *load) transact(o *operator, n int) error {
	const id, checksumAt, checkedFrom, sequenceAt = "x", 17, 21, 53
	producer, err := call(o, 5, &kmsg.InitProducerIDRequest{
		TransactionalID: new(id), TransactionTimeoutMillis: 60_000, ProducerID: -1, ProducerEpoch: -1,
	}, func(r *kmsg.InitProducerIDResponse) int16 { return r.ErrorCode })
	if err != nil {
		return err
	}
	value, commit := fmt.Sprint("transaction-", n), n%3 != 0
	batch := protocol.NewTransactionalBatch(producer.ProducerID, producer.ProducerEpoch, time.Now().UnixMilli(),
		protocol.Record{Value: []byte(value)})
	binary.BigEndian.PutUint32(batch[sequenceAt:], 0)
	binary.BigEndian.PutUint32(batch[checksumAt:],
		crc32.Checksum(batch[checkedFrom:], crc32.MakeTable(crc32.Castagnoli)))
	req := produceTo("t", -1, batch)
	req.TransactionID = new(id)
	if !commit {
		l.aborted = append(l.aborted, value)
	}
	if _, err := call(o, 12, req, produceCode); err != nil {
		return err
	}
	_, err = call(o, 5, &kmsg.EndTxnRequest{
		TransactionalID: id, ProducerID: producer.ProducerID, ProducerEpoch: producer.ProducerEpoch, Commit: commit,
	}, func(r *kmsg.EndTxnResponse) int16 { return r.ErrorCode })
	if err == nil && commit {
		l.committed = append(l.committed, value)
	}
	return err
}

var errNoJobs = errors.New("the queue has no records")

// takeJobs opens a share session, accepts what it is given, and closes the session.
func (l *load) takeJobs(o *operator, _ int) error {
	group, member := "workers", "member"
	resp, err := call(o, 1, &kmsg.ShareFetchRequest{
		GroupID: &group, MemberID: &member, MaxWaitMillis: 200, MaxBytes: 1 << 20, MaxRecords: 500,
		Topics: []kmsg.ShareFetchRequestTopic{
			{TopicID: l.topicID, Partitions: make([]kmsg.ShareFetchRequestTopicPartition, 1)},
		},
	}, func(r *kmsg.ShareFetchResponse) int16 { return r.ErrorCode })
	if err != nil {
		return err
	}
	if len(resp.Topics) == 0 || len(resp.Topics[0].Partitions[0].AcquiredRecords) == 0 {
		return errNoJobs
	}
	fetched := resp.Topics[0].Partitions[0]
	values := map[int64]string{}
	for rest := fetched.Records; len(rest) > 0; rest = rest[protocol.Batch(rest).Size():] {
		batch := protocol.Batch(rest)
		err = cmp.Or(err, batch[:batch.Size()].RecordsWithin(1<<20, func(r protocol.Record, _ bool) bool {
			if !batch.IsControl() {
				values[r.Offset] = string(r.Value)
			}
			return true
		}))
	}
	var taken []string
	var acks kmsg.ShareAcknowledgeRequestTopicPartition
	for _, span := range fetched.AcquiredRecords {
		for offset := span.FirstOffset; offset <= span.LastOffset; offset++ {
			if value, isRecord := values[offset]; isRecord {
				if l.accepted[value] {
					o.t.Errorf("%s was delivered again after it had been accepted", value)
				}
				l.delivered[value], taken = true, append(taken, value)
			}
		}
		acks.AcknowledgementBatches = append(acks.AcknowledgementBatches,
			kmsg.ShareAcknowledgeRequestTopicPartitionAcknowledgementBatch{
				FirstOffset: span.FirstOffset, LastOffset: span.LastOffset, AcknowledgeTypes: []int8{1},
			})
	}
	if err != nil {
		return err
	}
	_, err = call(o, 1, &kmsg.ShareAcknowledgeRequest{
		GroupID: &group, MemberID: &member, ShareSessionEpoch: -1,
		Topics: []kmsg.ShareAcknowledgeRequestTopic{
			{TopicID: l.topicID, Partitions: []kmsg.ShareAcknowledgeRequestTopicPartition{acks}},
		},
	}, func(r *kmsg.ShareAcknowledgeResponse) int16 {
		if r.ErrorCode != 0 {
			return r.ErrorCode
		}
		return r.Topics[0].Partitions[0].ErrorCode
	})
	for _, value := range taken {
		l.accepted[value] = err == nil
	}
	return err
}

// expectRecords reads committed records until it has seen all that are wanted. None may come twice, or be aborted.
func (l *load) expectRecords(t *testing.T, where, address, topic string, want []string) {
	t.Helper()
	client, err := kgo.NewClient(kgo.SeedBrokers(address), kgo.ConsumeTopics(topic),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxWait(50*time.Millisecond))
	l.site.must(err)
	defer client.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	seen := map[string]bool{}
	for len(want) > 0 {
		if ctx.Err() != nil {
			t.Fatalf("%s lacks %d acknowledged records of %s, such as %s", where, len(want), topic, want[0])
		}
		for _, r := range client.PollFetches(ctx).Records() {
			value := string(r.Value)
			if seen[value] || slices.Contains(l.aborted, value) {
				t.Errorf("%s has %s, which is a duplicate or was aborted", where, value)
			}
			seen[value] = true
		}
		want = slices.DeleteFunc(slices.Clone(want), func(value string) bool { return seen[value] })
	}
}
