package cache

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"skerry/internal/base/bucket"
	"skerry/internal/base/uplink"
)

const mib = 1 << 20

var content = sync.OnceValue(func() []byte {
	data := make([]byte, 32*mib)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // never fails
	return data
})

// A world is a cache over a link of limited speed. Every key holds the same content.
type world struct {
	bucket.Bucket
	*Cache
	t       *testing.T
	link    *uplink.Limiter
	latency time.Duration

	mu     sync.Mutex
	ranges []int64
	broken error
}

func inWorld(t *testing.T, cacheBytes, bandwidth int64, test func(*testing.T, *world)) {
	t.Helper()
	t.Parallel()
	content()
	synctest.Test(t, func(t *testing.T) {
		w := &world{t: t, link: uplink.New(bandwidth), latency: 50 * time.Millisecond}
		var err error
		if w.Cache, err = New(w, cacheBytes); err != nil {
			t.Fatal(err)
		}
		defer w.Close()
		test(t, w)
	})
}

func (w *world) GetRange(ctx context.Context, _ string, offset, size int64) (io.ReadCloser, error) {
	select {
	case <-time.After(w.latency):
	case <-ctx.Done():
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.ranges = append(w.ranges, size)
	return io.NopCloser(slowReader{ctx, bytes.NewReader(content()[offset:][:size]), w.link}), w.broken
}

type slowReader struct {
	ctx    context.Context
	source io.Reader
	link   *uplink.Limiter
}

func (r slowReader) Read(p []byte) (int, error) {
	if err := r.link.Wait(r.ctx, len(p)); err != nil {
		return 0, err
	}
	return r.source.Read(p)
}

func expected(extents []Extent) (data []byte) {
	for _, e := range extents {
		data = append(data, content()[e.Offset:][:e.Size]...)
	}
	return data
}

// consume reads extents as a consumer does: in fetches that give up after half a second, with a pause between them.
func (w *world) consume(extents []Extent, fetchBytes int, pause time.Duration) {
	want, wakeup, p := expected(extents), make(signal, 1), make([]byte, fetchBytes)
	for at := 0; at < len(want); time.Sleep(pause) {
		p = p[:min(fetchBytes, len(want)-at)]
		available, err := w.Ready(extents, int64(at), int64(len(p)), wakeup)
		if err == nil && available == 0 {
			select {
			case <-wakeup:
			case <-time.After(500 * time.Millisecond):
			}
			continue
		}
		if err == nil {
			err = w.Read(w.t.Context(), extents, p, int64(at))
		}
		if err != nil || !bytes.Equal(p, want[at:][:len(p)]) {
			w.t.Errorf("wrong bytes at %d, error %v", at, err)
			return
		}
		at += len(p)
	}
}

func (w *world) wantDownloaded(least, most int64) {
	w.t.Helper()
	if got := w.link.Sent(); got < least || got > most {
		w.t.Errorf("downloaded %d bytes; want %d to %d", got, least, most)
	}
}

func TestAReplayTakesFewRequestsAndEachByteOnce(t *testing.T) {
	inWorld(t, 12*mib, 100*mib, func(t *testing.T, w *world) {
		w.consume([]Extent{{"a", 0, 32 * mib}, {"b", 1000, 30 * mib}}, 1_000_000, 0)
		w.wantDownloaded(62*mib, 62*mib)
		if len(w.ranges) > 5 || w.ranges[0] != rangeBytes {
			t.Errorf("ranges %v", w.ranges)
		}
	})
}

// The clock is simulated, so this counts round trips and measures no machine.
func TestReplaysKeepADistantLinkFull(t *testing.T) {
	inWorld(t, 24*mib, 500*mib, func(t *testing.T, w *world) {
		start := time.Now()
		var readers sync.WaitGroup
		for reader := range 4 {
			readers.Go(func() {
				index, p := []Extent{{fmt.Sprint("index", reader), 0, 3000}}, make([]byte, mib)
				var extents []Extent
				for object := range 8 {
					extents = append(extents, Extent{fmt.Sprint(reader, object), 0, 8 * mib})
				}
				for at := int64(0); at < 64*mib; at += mib {
					err := errors.Join(w.Read(t.Context(), index, p[:3000], 0), w.Read(t.Context(), extents, p, at))
					if err != nil {
						t.Error(err)
					}
				}
			})
		}
		readers.Wait()
		w.wantDownloaded(256*mib, 257*mib)
		if idle := time.Since(start) - 256*time.Second/500; idle > 3*w.latency {
			t.Errorf("the link was idle for %v, over %d requests", idle, len(w.ranges))
		}
	})
}

func TestASeekCostsOneRange(t *testing.T) {
	inWorld(t, 24*mib, 0, func(t *testing.T, w *world) {
		if err := w.Read(t.Context(), []Extent{{"a", 0, 32 * mib}}, make([]byte, 100), 9*mib+5); err != nil {
			t.Fatal(err)
		}
		time.Sleep(time.Hour)
		w.wantDownloaded(rangeBytes, rangeBytes)
		w.locked(func() {
			if len(w.blocks.free) != cap(w.blocks.free) {
				t.Errorf("idle, with %d of %d slots free", len(w.blocks.free), cap(w.blocks.free))
			}
		})
	})
}

func TestShortExtentsAreFetchedTogether(t *testing.T) {
	inWorld(t, 24*mib, 0, func(t *testing.T, w *world) {
		var extents []Extent
		for i := range int64(200) {
			extents = append(extents, Extent{fmt.Sprint(i), i * 77, 3000})
		}
		start := time.Now()
		w.consume(extents, 2000, 0)
		w.wantDownloaded(600_000, 600_000)
		if trips := time.Since(start) / w.latency; trips > 20 {
			t.Errorf("took %d round trips", trips)
		}
	})
}

func TestFetchesThatTimeOutMakeProgressOnASlowLink(t *testing.T) {
	inWorld(t, 12*mib, 25_000, func(_ *testing.T, w *world) {
		w.consume([]Extent{{"a", 0, 6 * mib}}, mib, 2*time.Second)
		w.wantDownloaded(6*mib, 6*mib)
	})
}

func TestMoreReadersThanFitAreAllServed(t *testing.T) {
	for _, bandwidth := range []int64{250_000, 100 * mib} {
		t.Run(fmt.Sprint(bandwidth), func(t *testing.T) {
			inWorld(t, 4*mib, bandwidth, func(_ *testing.T, w *world) {
				var readers sync.WaitGroup
				for i := range 30 {
					readers.Go(func() {
						w.consume([]Extent{{fmt.Sprint(i), int64(i), 2 * mib}}, 500_000, 20*time.Millisecond)
					})
				}
				readers.Wait()
				w.wantDownloaded(60*mib, 75*mib) // a block that two fetches share may come twice
			})
		})
	}
}

func TestReadersThatLeaveDoNotBlockOthers(t *testing.T) {
	inWorld(t, 4*mib, 0, func(t *testing.T, w *world) {
		for i := range 10 {
			if _, err := w.Ready([]Extent{{fmt.Sprint(i), 0, 8 * mib}}, 0, mib, nil); err != nil {
				t.Fatal(err)
			}
		}
		w.consume([]Extent{{"stays", 0, 8 * mib}}, 6*mib, 0) // also a need larger than the cache
	})
}

func TestRandomReadsSeeTheRightBytes(t *testing.T) {
	inWorld(t, 3*mib, 0, func(t *testing.T, w *world) {
		extents := []Extent{
			{"a", 7, 2 * mib}, {"a", 3 * mib, 1}, {"b", 0, 0}, {"b", 0, blockBytes}, {"c", 99, 3*mib + 1},
		}
		want := expected(extents)
		var readers sync.WaitGroup
		for seed := range uint64(6) {
			readers.Go(func() {
				random := rand.New(rand.NewPCG(seed, 0))
				for range 60 {
					at := random.IntN(len(want))
					p := make([]byte, 1+random.IntN(min(400_000, len(want)-at)))
					err := w.Read(t.Context(), extents, p, int64(at))
					if err != nil || !bytes.Equal(p, want[at:][:len(p)]) {
						t.Errorf("seed %d: wrong bytes at %d, error %v", seed, at, err)
					}
					if random.IntN(20) == 0 {
						w.Forget("a")
					}
				}
			})
		}
		readers.Wait()
		err := w.Read(t.Context(), extents, make([]byte, 2), int64(len(want)-1))
		if !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("reading past the end: %v", err)
		}
	})
}

func TestAFailureIsReportedAndThenTriedAgain(t *testing.T) {
	inWorld(t, 4*mib, 0, func(t *testing.T, w *world) {
		extents := []Extent{{"a", 0, mib}}
		w.broken = bucket.ErrDenied
		for range 3 {
			err := w.Read(t.Context(), extents, make([]byte, 10), 0)
			if !errors.Is(err, bucket.ErrDenied) || len(w.ranges) != 1 {
				t.Fatalf("%v after %d requests", err, len(w.ranges))
			}
		}
		w.broken = nil
		time.Sleep(failureLease)
		w.consume(extents, mib, 0)
		w.consume(extents, mib, 0)
		w.wantDownloaded(mib, mib)
		w.Forget("a")
		w.consume(extents, mib, 0)
		w.wantDownloaded(2*mib, 2*mib)
	})
}

func TestCloseEndsAWaitingRead(t *testing.T) {
	inWorld(t, 4*mib, 1000, func(t *testing.T, w *world) {
		time.AfterFunc(time.Second, w.Close)
		if err := w.Read(t.Context(), []Extent{{"a", 0, mib}}, make([]byte, 10), 0); !errors.Is(err, ErrClosed) {
			t.Fatal(err)
		}
	})
}

func TestReadersThatHaveLeftCostAReplayNoRequests(t *testing.T) {
	inWorld(t, 24*mib, 0, func(t *testing.T, w *world) {
		replay := func(key string) int {
			before := len(w.ranges)
			w.consume([]Extent{{key, 0, 32 * mib}}, mib, 0)
			synctest.Wait()
			return len(w.ranges) - before
		}
		alone := replay("first")
		for i := range 2 * maxStreaming {
			if err := w.Read(t.Context(), []Extent{{fmt.Sprint(i), 0, 32 * mib}}, make([]byte, 1), 0); err != nil {
				t.Fatal(err)
			}
		}
		time.Sleep(aheadLease + time.Second)
		if after := replay("second"); after > alone {
			t.Errorf("a replay took %d requests, and %d after other readers had left", alone, after)
		}
	})
}

func TestNothingMoreIsDownloadedForAReaderThatHasLeftTheQueue(t *testing.T) {
	inWorld(t, 24*mib, 0, func(t *testing.T, w *world) {
		for partition := range 32 {
			if _, err := w.Ready([]Extent{{fmt.Sprint(partition), 0, 4 * mib}}, 0, 4*mib, make(signal, 1)); err != nil {
				t.Fatal(err)
			}
		}
		began := time.Now()
		w.consume([]Extent{{"next", 0, 8 * mib}}, mib, 0)
		if waited := time.Since(began); waited > readLease/2 {
			t.Errorf("the next reader took %v of simulated time", waited)
		}
		time.Sleep(time.Minute)
		w.wantDownloaded(8*mib, 32*mib)
	})
}

func TestASlowConsumerOfManyPartitionsDoesNotPassForOneThatHasLeft(t *testing.T) {
	inWorld(t, 24*mib, 0, func(t *testing.T, w *world) {
		const partitions, size = 12, 6 * mib
		var at [partitions]int64
		wakeup, p := make(signal, 1), make([]byte, mib/2)
		for left := partitions * size; left > 0; {
			before := left
			for i := range at {
				extents := []Extent{{fmt.Sprint(i), 0, size}}
				available, _ := w.Ready(extents, at[i], mib/2, wakeup)
				if available > 0 && w.Read(t.Context(), extents, p, at[i]) == nil {
					at[i], left = at[i]+mib/2, left-mib/2
				}
			}
			if left == before {
				<-wakeup
			} else {
				time.Sleep(3 * time.Second)
			}
		}
		w.wantDownloaded(partitions*size, partitions*size*105/100)
	})
}
