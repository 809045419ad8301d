package writer

import (
	"errors"
	"math/rand/v2"
	"os"
	"skerry/internal/base/memory"
	"skerry/internal/testkit/memdisk"
	"skerry/protocol"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

const someTime = 1_800_000_000_000

func oneRecord(producer int64, sequence int32, timestamp int64) protocol.Batch {
	return fromProducer(protocol.NewBatch(timestamp, protocol.Record{}), producer, 0, sequence)
}

// passBy has producers with the ids from..to write one batch each.
func passBy(t testing.TB, w *Writer, l *Log, from, to, now int64) {
	t.Helper()
	var last Seq
	for id := from; id < to; id++ {
		appended, err := w.Append(l, oneRecord(id, 0, now), now)
		last = appended.Seq
		if err != nil {
			t.Fatalf("producer %d: %v", id, err)
		}
	}
	ok(t, w.Wait(t.Context(), last))
}

func wantRetry(t testing.TB, w *Writer, l *Log, batch protocol.Batch, offset int64) {
	t.Helper()
	if got, err := w.Append(l, batch, someTime); err != nil || !got.Duplicate || got.Offset != offset {
		t.Fatalf("a retry by producer %d of offset %d got %+v, %v", batch.ProducerID(), offset, got, err)
	}
}

func TestARushOfProducersIsServedAndEachRetryIsRecognised(t *testing.T) {
	w := open(t, memdisk.New(1), 8<<20, 4<<20)
	each := int64(30_000)
	if os.Getenv("SKERRY_SOAK") == "1" {
		each = maxProducersOfLog
	}
	var logs []*Log
	for range 5 {
		logs = append(logs, create(t, w))
		passBy(t, w, logs[len(logs)-1], 0, each, someTime)
	}
	w = reopen(t, w)
	for _, l := range logs {
		for id := int64(0); id < each; id += 97 {
			wantRetry(t, w, w.Logs.Get(l.ID), oneRecord(id, 0, someTime), id)
		}
	}
	if perPair := w.Producers.bytes / w.Producers.total; w.Producers.total != 5*int(each) || perPair > 16 {
		t.Errorf("%d pairs take %d bytes each", w.Producers.total, perPair)
	}
}

func TestAtTheLimitOnlyTheLongestSilentProducersGo(t *testing.T) {
	w := open(t, memdisk.New(1), 8<<20, 4<<20)
	l, other := create(t, w), create(t, w)
	w.mu.Lock()
	w.Producers.limits.ofLog = 300
	w.mu.Unlock()
	ago := func(d time.Duration) int64 { return someTime - d.Milliseconds() }
	passBy(t, w, other, 0, 1, ago(10*time.Hour))
	passBy(t, w, l, 0, 100, ago(10*time.Hour))
	passBy(t, w, l, 100, 200, ago(time.Hour))
	passBy(t, w, l, 200, 400, someTime)
	if w.Producers.Knows(l, 99) || !w.Producers.Knows(l, 100) || !w.Producers.Knows(other, 0) {
		t.Fatalf("%d producers are left, and %d in another log", len(w.Producers.List(l)), len(w.Producers.List(other)))
	}
	passBy(t, w, l, 400, 500, someTime+2000)
	_, err := w.Append(l, oneRecord(500, 0, someTime), someTime+4000)
	if !errors.Is(err, kerr.ThrottlingQuotaExceeded) {
		t.Fatalf("with none silent, one more got %v", err)
	}
	wantRetry(t, w, l, oneRecord(200, 0, someTime), 200)
	write(t, w, l, oneRecord(200, 1, someTime))
	passBy(t, w, other, 500, 501, someTime+4000)
}

func TestScatteredTimestampsCannotTakeProducersPastTheirMemory(t *testing.T) {
	const most = 28 << 10
	w, random := open(t, memdisk.New(1), 8<<20, 4<<20), rand.New(rand.NewPCG(1, 1))
	l := create(t, w)
	w.mu.Lock()
	w.Producers.limits.bytes, w.Producers.limits.mostBytes, w.Producers.limits.unpacked = 16<<10, most, 10
	w.mu.Unlock()
	passBy(t, w, l, 0, 1000, someTime)
	var err error
	for i := 0; err == nil && i < 4000; i++ {
		_, err = w.Append(l, oneRecord(int64(i%1000), int32(1+i/1000), random.Int64()), someTime)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if !errors.Is(err, kerr.ThrottlingQuotaExceeded) || w.Producers.bytes > most+1000 {
		t.Errorf("they take %d bytes, and the last got %v", w.Producers.bytes, err)
	}
}

func TestOnlyProducersThatCannotGiveWayCountAsUsage(t *testing.T) {
	w := open(t, memdisk.New(1), 8<<20, 4<<20)
	l, now := create(t, w), w.Dir.Clock.Now()
	w.mu.Lock()
	w.Producers.limits.ofLog = 300
	w.mu.Unlock()
	passBy(t, w, l, 0, 200, now-time.Hour.Milliseconds())
	passBy(t, w, l, 200, 290, now)
	want := memory.Usage{Kind: memory.Producers, Held: 90, Limit: 300}
	if got := w.Producers.Usage(); got != want {
		t.Errorf("the usage is %+v", got)
	}
}

func TestProducersAreLimited(t *testing.T) {
	w := open(t, memdisk.New(1), 8<<20, 4<<20)
	l := create(t, w)
	batch := func(id int64) protocol.Batch { return fromProducer(protocol.NewBatch(1, protocol.Record{}), id, 0, 0) }
	w.mu.Lock()
	w.Producers.total = maxProducers - 1
	w.mu.Unlock()
	must(w.Append(l, batch(1), 1000))
	if _, err := w.Append(l, batch(2), 5000); !errors.Is(err, kerr.ThrottlingQuotaExceeded) {
		t.Fatalf("one producer too many got %v", err)
	}
	must(w.Append(l, batch(2), 2000+crowdedExpiry.Milliseconds()))
}

func TestMarkersAddNoProducerPastTheLimit(t *testing.T) {
	w := open(t, memdisk.New(1), 8<<20, 4<<20)
	l := create(t, w)
	w.mu.Lock()
	w.Producers.total = maxProducers - 1
	w.mu.Unlock()
	write(t, w, l, fromProducer(protocol.NewTransactionalBatch(1, 0, 1000, protocol.Record{}), 1, 0, 0))
	abort := func(id int64) LogBatch { return LogBatch{l, protocol.NewMarker(id, 1, false, 0, 1000)} }
	ok(t, w.Wait(t.Context(), must(w.Apply(&Change{Appends: []LogBatch{abort(1), abort(2)}}))))
	if list := w.Producers.List(l); len(list) != 1 || list[0].Epoch != 1 || list[0].TransactionStart >= 0 {
		t.Errorf("the producers are %+v", list)
	}
}

func TestRequestsAtTheLimitOnProducersDoNotEachSweep(t *testing.T) {
	w := open(t, memdisk.New(1), 8<<20, 4<<20)
	l := create(t, w)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.Producers.total = maxProducers
	for _, now := range []int64{9000, 5000} {
		_, err := w.Producers.check(l, fromProducer(protocol.NewBatch(1, protocol.Record{}), 1, 0, 0), now)
		if err == nil || w.Producers.lastSweep != 9000 {
			t.Errorf("at %d: got %v, and the last sweep is at %d", now, err, w.Producers.lastSweep)
		}
	}
}
