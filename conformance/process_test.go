//go:build conformance

package conformance

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"skerry/internal/testkit/launch"
)

// noise returns size incompressible bytes that depend only on seed.
func noise(seed uint64, size int) []byte {
	var key [32]byte
	binary.BigEndian.PutUint64(key[:], seed)
	value := make([]byte, size)
	_, _ = rand.NewChaCha8(key).Read(value) // never fails
	return value
}

// loadValue is mostly small, and sometimes large enough to bypass the journal.
func loadValue(n uint64) []byte {
	if n%200 == 0 {
		return noise(n, 300_000)
	}
	return noise(n, 20+int(n%500))
}

type position struct {
	partition int32
	offset    int64
}

// A load is one idempotent producer that retries through every outage.
type load struct {
	finish func() // stops producing and waits for the last acknowledgement
	count  atomic.Int64
	acked  map[position]uint64 // the number of the record there; read it after finish
}

func startLoad(t *testing.T, b *launch.Broker, topic string, partitions uint64) *load {
	client := newClient(t, b, kgo.StopProducerOnDataLossDetected(), kgo.AlwaysRetryEOF(),
		kgo.MaxBufferedRecords(2000), kgo.ProducerLinger(0), retrySoon)
	l := &load{acked: map[position]uint64{}}
	ctx := stepContext(t)
	producing, stop := context.WithCancel(ctx)
	var pending sync.WaitGroup
	pending.Go(func() {
		for n := uint64(0); producing.Err() == nil; n++ {
			pending.Add(1)
			record := &kgo.Record{Topic: topic, Partition: int32(n % partitions), Value: loadValue(n)}
			client.Produce(ctx, record, func(r *kgo.Record, err error) {
				defer pending.Done()
				at := position{r.Partition, r.Offset}
				if _, taken := l.acked[at]; (err != nil || taken) && !t.Failed() {
					t.Errorf("record %d at %+v: offset given out twice: %v, error: %v", n, at, taken, err)
					stop()
				}
				l.acked[at] = n
				l.count.Add(1)
			})
		}
	})
	l.finish = func() { stop(); pending.Wait() }
	t.Cleanup(func() { client.Close(); l.finish() })
	return l
}

func (l *load) awaitMore(t *testing.T, records int) {
	t.Helper()
	goal := l.count.Load() + int64(records)
	eventually(t, func() error {
		if count := l.count.Load(); count < goal && !t.Failed() {
			return fmt.Errorf("stuck at %d acknowledgements", count)
		}
		return nil
	})
}

// wantStored checks that the topic holds each record once, where it was acknowledged.
func (l *load) wantStored(t *testing.T, b *launch.Broker, topic string) {
	t.Helper()
	l.finish()
	records := readAll(t, b, topic)
	wantEqual(t, "records stored", len(records), len(l.acked))
	for _, r := range records {
		if n, ok := l.acked[position{r.Partition, r.Offset}]; !ok || !bytes.Equal(r.Value, loadValue(n)) {
			t.Fatalf("partition %d, offset %d does not hold the record acknowledged there", r.Partition, r.Offset)
		}
	}
}

func TestKillUnderLoadLosesAndDuplicatesNothing(t *testing.T) {
	t.Parallel()
	for _, backend := range []string{"io_uring", "syscall"} {
		t.Run(backend, func(t *testing.T) {
			b := startSkerry(t, fmt.Sprintf("[storage]\nio = %q\n", backend))
			wantEqual(t, "back end", storageCounters(t, b).Backend, backend)
			createTopic(t, b, "load", 7, map[string]*string{"segment.bytes": new("4194304")})
			l := startLoad(t, b, "load", 7)
			random := rand.New(rand.NewPCG(1, 2))
			for range sized(6, 40) {
				l.awaitMore(t, 1+random.IntN(20_000))
				b.Kill()
				check(t, b.Restart(t.Context()))
			}
			l.wantStored(t, b, "load")
		})
	}
}

func TestSIGTERMEndsCleanlyWithClientsAttached(t *testing.T) {
	t.Parallel()
	b := startSkerry(t, "")
	createTopic(t, b, "load", 3, nil)
	createTopic(t, b, "quiet", 1, nil)
	// This member's fetch stays parked for longer than Stop waits.
	newClient(t, b, kgo.ConsumeTopics("quiet"), kgo.ConsumerGroup("waiting"), kgo.FetchMaxWait(time.Hour))
	l := startLoad(t, b, "load", 3)
	l.awaitMore(t, 10_000)
	check(t, b.Stop())
	if log := b.LogText(); strings.Contains(log, "level=ERROR") {
		t.Errorf("a clean stop logged an error:\n%s", log)
	}
	check(t, b.Restart(t.Context()))
	l.wantStored(t, b, "load")
}

func TestSecondBrokerOnTheDirectoryIsRefused(t *testing.T) {
	t.Parallel()
	b := startSkerry(t, "")
	createTopic(t, b, "numbers", 3, nil)
	second, err := launch.Skerry(t.Context(),
		launch.SkerryOptions{Binary: skerryBinary(t), Dir: filepath.Dir(b.DataDir)})
	if err == nil {
		second.Kill()
		t.Fatal("a second broker started on the same data directory")
	}
	wantMatch(t, err.Error(), `exit status 1`, `another broker is using it`)
	want := produceNumbers(t, b, "numbers", 0, 30)
	wantEqual(t, "what the first broker serves", sortedValues(readAll(t, b, "numbers")), want)
}
