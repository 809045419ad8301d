package storage

import (
	"bytes"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/testkit/memdisk"
	"skerry/protocol"
)

// readSlowly takes the records in small pieces, and lets each check lapse before the next.
func readSlowly(records *Records, from, to int) (all []byte, err error) {
	for ; from < to; from += 30_000 {
		time.Sleep(2 * checkLifetime)
		piece := make([]byte, min(30_000, to-from))
		if err := records.ReadAt(piece, from); err != nil {
			return all, err
		}
		all = append(all, piece...)
	}
	return all, nil
}

func TestASlowConsumerOfLargeBatchesHasOnlyItsPartCheckedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := memdisk.New(1)
		options := roomy(disk)
		options.TailBytes = 16 << 20
		s := open(t, options)
		l := create(t, s, LogConfig{})
		batches := append(randomBatches(1, 20, 20_000), sizedBatch(6<<20), sizedBatch(5<<20), sizedBatch(100))
		write(t, l, batches...)
		l = reopen(t, s).Log(l.ID())
		want := join(batches)
		records := must(l.Read(0, 16<<20, true)).Records
		defer records.Release()

		var reads atomic.Int64
		disk.Intercept(func(c memdisk.Call) (f memdisk.Fault) {
			if c.Kind == memdisk.Read {
				reads.Add(1)
			}
			return f
		})
		if got, err := readSlowly(&records, 0, len(want)); err != nil || !bytes.Equal(got, want) {
			t.Fatalf("sound records gave %d bytes and %v", len(got), err)
		}
		if each := reads.Load() / int64(len(want)/30_000); each > 12 {
			t.Errorf("each piece took %d reads", each)
		}

		// The last large batch has been checked whole, and is damaged after that.
		damage := len(want) - 1<<20 + protocol.BatchHeaderSize
		blockMending(t, disk)
		rotCached(t, disk, l.log.Active().Name, damage)
		from := damage - 1<<20
		got, err := readSlowly(&records, from, len(want))
		if !errors.Is(err, kerr.KafkaStorageError) || !bytes.HasPrefix(want[from:], got) {
			t.Errorf("damaged records gave %d bytes and %v", len(got), err)
		}
	})
}

func TestAPartialBlockThatIsReadAgainIsCheckedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // no time passes
		disk := memdisk.New(1)
		s := open(t, roomy(disk))
		l := create(t, s, LogConfig{})
		write(t, l, sizedBatch(500))
		l = reopen(t, s).Log(l.ID())
		records := must(l.Read(0, 1<<20, true)).Records
		defer records.Release()
		blockMending(t, disk)
		flip(t, disk, l.log.Active().Name, 100)
		write(t, l, sizedBatch(10)) // which takes the block from the disk, past the page cache
		if err := records.ReadAt(make([]byte, records.Len()), 0); !errors.Is(err, kerr.KafkaStorageError) {
			t.Errorf("the read gave %v", err)
		}
	})
}
