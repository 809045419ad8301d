package storage

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/testkit/memdisk"
	"skerry/storage/internal/fault"
)

func createNamed(t *testing.T, s *Store, name string) *Log {
	l := create(t, s, LogConfig{})
	l.SetName(name)
	return l
}

func wantOutOfOrder(t *testing.T, l *Log, producer int64) {
	t.Helper()
	_, err := l.Append(fromProducer(sizedBatch(1), producer, 0, 1), 1000)
	if !errors.Is(err, kerr.OutOfOrderSequenceNumber) {
		t.Fatalf("a second batch overtook the first, with %v", err)
	}
}

func TestAProducerGoesOnInTheNextLogOfTheSameName(t *testing.T) {
	stay := func(_ testing.TB, s *Store) *Store { return s }
	for name, restart := range map[string]func(testing.TB, *Store) *Store{
		"live": stay, "crash": crash, "stop": reopen,
	} {
		for _, silence := range []time.Duration{0, 3 * time.Minute} {
			t.Run(name+" after "+silence.String(), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					o := roomy(memdisk.New(1))
					o.ProducerExpiry, o.ProducerExpiryInterval = time.Minute, time.Minute
					s := open(t, o)
					old, writer, other := createNamed(t, s, "events"), s.NewProducerID(), s.NewProducerID()
					write(t, old, fromProducer(sizedBatch(1), writer, 0, 0))
					time.Sleep(silence)
					ok(t, apply(s, func(c *Change) { c.Delete(old) }))

					s = restart(t, s)
					wantOutOfOrder(t, createNamed(t, s, "another"), writer)
					next := createNamed(t, s, "events")
					wantOutOfOrder(t, next, other)
					write(t, next, fromProducer(sizedBatch(1), writer, 0, 1))
				})
			})
		}
	}
}

func TestAProducerGoesOnInAnAsyncLogThatACrashEmptied(t *testing.T) {
	s := open(t, roomy(memdisk.New(1)))
	l, writer := create(t, s, LogConfig{Async: true}), s.NewProducerID()
	must(l.Append(fromProducer(sizedBatch(1), writer, 0, 0), 1000))
	s = crash(t, s)
	l = s.Log(l.ID())
	l.Configure(LogConfig{Async: true})
	wantOutOfOrder(t, l, s.NewProducerID())
	write(t, l, fromProducer(sizedBatch(1), writer, 0, 1))
}

func TestANewProducersSecondBatchDoesNotOvertakeOneThatAFullDiskRefused(t *testing.T) {
	inFakeTime(t, 16<<20, func(t *testing.T, disk *memdisk.Disk, o Options) {
		l := create(t, open(t, o), LogConfig{})
		fill(t, l, 100_000)
		first := fromProducer(sizedBatch(100_000), 7, 0, 0)
		if _, err := l.Append(first, 1000); !errors.Is(err, fault.ErrDiskFull) {
			t.Fatalf("the first batch got %v", err)
		}
		disk.SetCapacity(64 << 20)
		time.Sleep(3 * time.Second)
		wantOutOfOrder(t, l, 7)
		write(t, l, first, fromProducer(sizedBatch(1), 7, 0, 1))
	})
}

func TestARefusalIsForgottenThoughAMarkerCameBeforeTheRetry(t *testing.T) {
	inFakeTime(t, 16<<20, func(t *testing.T, disk *memdisk.Disk, o Options) {
		o.ProducerExpiry, o.ProducerExpiryInterval = time.Minute, time.Minute
		l := create(t, open(t, o), LogConfig{})
		fill(t, l, 100_000)
		first := fromProducer(sizedBatch(100_000), 7, 0, 0)
		if _, err := l.Append(first, 1000); !errors.Is(err, fault.ErrDiskFull) {
			t.Fatalf("the first batch got %v", err)
		}
		disk.SetCapacity(64 << 20)
		time.Sleep(3 * time.Second)
		end(t, l, abortMarker(7, 0))
		write(t, l, first)
		time.Sleep(5 * time.Minute)
		if _, known := l.Producer(7); known {
			t.Fatal("the producer has not expired")
		}
		write(t, l, fromProducer(sizedBatch(1), 7, 0, 1))
	})
}
