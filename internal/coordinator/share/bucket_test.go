package share

import (
	"errors"
	"math"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"skerry/internal/coordinator/share/delays"
	"skerry/storage"
)

// A stalledBucket never delivers. It fails a reader that spins, for which fake time would stand still.
type stalledBucket struct {
	mu    sync.Mutex
	reads int
	waker storage.Waker
}

func (b *stalledBucket) ReadAt(_ storage.RemoteFile, _ []byte, _ int64, waker storage.Waker) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.reads++; b.reads > 1000 {
		return errors.New("too many reads")
	}
	b.waker = waker
	return storage.ErrPending
}

func (*stalledBucket) Distrust(storage.RemoteFile, int64, int64) {}

// bootEvicted produces a record, and comes up with one of the queue's logs only in a stalled bucket.
func bootEvicted(t *testing.T, text string, logOf func(*queue) *storage.Log) (*node, *stalledBucket) {
	t.Helper()
	n, bucket := bootQueue(t, 1), new(stalledBucket)
	n.stop()
	n = bootWithBucket(t, n.disk.Reboot(), bucket)
	n.produce(text)
	time.Sleep(time.Minute)
	log := logOf(n.lookUp("g", n.partition()))
	log.Configure(storage.LogConfig{LocalMillis: 1})
	n.store.Tier().ConfirmUploads(func(storage.SegmentID) int64 { return math.MaxInt32 }, nil)
	for range 2 { // to seal the segment, and to evict it
		must(t, n.store.Tier().
			EvictBeyondBounds(n.store.Clock().Now(), func([]storage.StreamRange) error { return nil }))
		time.Sleep(time.Minute)
	}
	want(t, "first local offset", log.Tiers().LocalStart, 1)
	n.stop() // to forget what is in memory
	return bootWithBucket(t, n.disk.Reboot(), bucket), bucket
}

func TestAFetchDoesNotSpinAfterADownloadHasEnded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n, bucket := bootEvicted(t, "far", func(q *queue) *storage.Log { return q.log })
		w := n.worker("w")
		want(t, "at once", w.take(0), "")
		bucket.waker.Wake()
		want(t, "after a wait", w.take(time.Second), "")
	})
}

func TestACopyInTheBucketDoesNotHoldBackLocalRecords(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n, _ := bootEvicted(t, "far skerry-delay=1s", func(q *queue) *storage.Log { return q.levelLog(delays.Fresh) })
		n.produce("near")
		want(t, "delivered", n.worker("w").take(time.Second), "near")
	})
}
