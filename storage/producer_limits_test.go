package storage

import (
	"errors"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/base/memory"
	"skerry/internal/testkit/memdisk"
	"skerry/protocol"
)

const someTime = 1_800_000_000_000

func oneRecord(producer int64, sequence int32, timestamp int64) protocol.Batch {
	return fromProducer(protocol.NewBatch(timestamp, protocol.Record{}), producer, 0, sequence)
}

// passBy has producers with the ids from..to write one batch each.
func passBy(t testing.TB, l *Log, from, to, now int64) {
	t.Helper()
	var last Seq
	for id := from; id < to; id++ {
		appended, err := l.Append(oneRecord(id, 0, now), now)
		if last = appended.Seq; err != nil {
			t.Fatalf("producer %d: %v", id, err)
		}
	}
	ok(t, l.store.Wait(t.Context(), last))
}

func wantRetry(t testing.TB, l *Log, batch protocol.Batch, offset int64) {
	t.Helper()
	if got, err := l.Append(batch, someTime); err != nil || !got.Duplicate || got.Offset != offset {
		t.Fatalf("a retry by producer %d of offset %d got %+v, %v", batch.ProducerID(), offset, got, err)
	}
}

func TestARushOfProducersIsServedAndEachRetryIsRecognised(t *testing.T) {
	s := open(t, roomy(memdisk.New(1)))
	each := int64(sized(30_000, maxProducersOfLog))
	var logs []*Log
	for range 5 {
		logs = append(logs, create(t, s, LogConfig{}))
		passBy(t, logs[len(logs)-1], 0, each, someTime)
	}
	s = reopen(t, s)
	for _, l := range logs {
		for id := int64(0); id < each; id += 97 {
			wantRetry(t, s.Log(l.ID()), oneRecord(id, 0, someTime), id)
		}
	}
	if perPair := s.producers.bytes / s.producers.total; s.producers.total != 5*int(each) || perPair > 16 {
		t.Errorf("%d pairs take %d bytes each", s.producers.total, perPair)
	}
}

func TestAtTheLimitOnlyTheLongestSilentProducersGo(t *testing.T) {
	s := open(t, roomy(memdisk.New(1)))
	l, other := create(t, s, LogConfig{}), create(t, s, LogConfig{})
	s.mu.Lock()
	s.producers.limits.ofLog = 300
	s.mu.Unlock()
	ago := func(d time.Duration) int64 { return someTime - d.Milliseconds() }
	passBy(t, other, 0, 1, ago(10*time.Hour))
	passBy(t, l, 0, 100, ago(10*time.Hour))
	passBy(t, l, 100, 200, ago(time.Hour))
	passBy(t, l, 200, 400, someTime)
	if l.KnowsProducer(99) || !l.KnowsProducer(100) || !other.KnowsProducer(0) {
		t.Fatalf("%d producers are left, and %d in another log", len(l.Producers()), len(other.Producers()))
	}
	passBy(t, l, 400, 500, someTime+2000)
	if _, err := l.Append(oneRecord(500, 0, someTime), someTime+4000); !errors.Is(err, kerr.ThrottlingQuotaExceeded) {
		t.Fatalf("with none silent, one more got %v", err)
	}
	wantRetry(t, l, oneRecord(200, 0, someTime), 200)
	write(t, l, oneRecord(200, 1, someTime))
	passBy(t, other, 500, 501, someTime+4000)
}

func TestScatteredTimestampsCannotTakeProducersPastTheirMemory(t *testing.T) {
	const most = 28 << 10
	s, random := open(t, roomy(memdisk.New(1))), rand.New(rand.NewPCG(1, 1))
	l := create(t, s, LogConfig{})
	s.mu.Lock()
	s.producers.limits.bytes, s.producers.limits.mostBytes, s.producers.limits.unpacked = 16<<10, most, 10
	s.mu.Unlock()
	passBy(t, l, 0, 1000, someTime)
	var err error
	for i := 0; err == nil && i < 4000; i++ {
		_, err = l.Append(oneRecord(int64(i%1000), int32(1+i/1000), random.Int64()), someTime)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !errors.Is(err, kerr.ThrottlingQuotaExceeded) || s.producers.bytes > most+1000 {
		t.Errorf("they take %d bytes, and the last got %v", s.producers.bytes, err)
	}
}

func TestOnlyProducersThatCannotGiveWayCountAsUsage(t *testing.T) {
	s := open(t, roomy(memdisk.New(1)))
	l, now := create(t, s, LogConfig{}), s.Clock().Now()
	s.mu.Lock()
	s.producers.limits.ofLog = 300
	s.mu.Unlock()
	passBy(t, l, 0, 200, now-time.Hour.Milliseconds())
	passBy(t, l, 200, 290, now)
	want := memory.Usage{Kind: memory.Producers, Held: 90, Limit: 300}
	if got := s.Usage(); !slices.Contains(got, want) {
		t.Errorf("the usage is %+v", got)
	}
}
