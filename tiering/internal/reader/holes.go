package reader

import (
	"context"
	"errors"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"skerry/internal/base/bucket"
	"skerry/storage"
	"skerry/tiering/internal/cache"
	"skerry/tiering/internal/extent"
)

const (
	maxFailedReads = 64
	// maxRecheckBytes is the largest corrupt range that is downloaded again, to find out which offsets it affects.
	maxRecheckBytes = 2 << 20
	// failureMemory is how long a failed read is reported if nobody tries it again.
	failureMemory = 5 * time.Minute
)

// IsDataLoss reports whether an error means that the bucket has lost or damaged data, as opposed to being unreachable.
func IsDataLoss(err error) bool {
	return errors.Is(err, extent.ErrDamaged) || errors.Is(err, bucket.ErrNotFound) || errors.Is(err, bucket.ErrRange)
}

// holes are the ranges that the bucket is known to lack. The map is immutable once it is in a view.
type holes map[storage.SegmentID][]storage.StreamRange

// next returns a stream's first hole that ends after a position. If there is none, both bounds are math.MaxInt64.
func (h holes) next(file storage.RemoteFile, position int64) (from, to int64) {
	from, to = math.MaxInt64, math.MaxInt64
	for _, r := range h[file.Segment] {
		if r.Stream == file.Stream && r.To > position && r.From < from {
			from, to = r.From, r.To
		}
	}
	return from, to
}

// SetHoles replaces the ranges that the bucket is known to lack. A read of one fails without a request.
func (r *Reader) SetHoles(ranges []storage.StreamRange) {
	all := holes{}
	for _, hole := range ranges {
		all[hole.Segment] = append(all[hole.Segment], hole)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.view.holes = all
}

// WithZeros makes a segment's holes read as zeros while rebuild runs, so that storage treats them as ordinary damage.
func (r *Reader) WithZeros(id storage.SegmentID, rebuild func() error) error {
	set := func(id storage.SegmentID) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.view.zeroed = id
	}
	set(id)
	defer set(storage.SegmentID{})
	return rebuild()
}

func (r *Reader) readAround(v view, want request, buf []byte) error {
	for end := want.position + want.size; want.position < end; {
		from, to := v.holes.next(want.file, want.position)
		if from > want.position {
			want.size = min(from, end) - want.position
			if err := r.wait(v, want, buf[:want.size]); err != nil {
				return err
			}
		} else {
			want.size = min(to, end) - want.position
			clear(buf[:want.size])
		}
		want.position, buf = want.position+want.size, buf[want.size:]
	}
	return nil
}

// FailedRead is a range that could not be read. Damaged means that the bytes arrived but failed their checksum.
type FailedRead struct {
	storage.StreamRange
	Damaged bool
}

// failureLog records failed reads, for the scrub and for the status.
type failureLog struct {
	failure atomic.Pointer[failure]
	wake    chan struct{}

	mu     sync.Mutex
	ranges map[FailedRead]struct{}
}

type failure struct {
	segment storage.SegmentID
	err     error
	at      time.Time
}

func (t *failureLog) note(want request, err error) {
	last := t.failure.Load()
	switch {
	case err == nil:
		if last != nil && last.segment == want.file.Segment && want.file.Stream == storage.DataStream {
			t.failure.CompareAndSwap(last, nil)
		}
	case errors.Is(err, storage.ErrPending) || errors.Is(err, cache.ErrClosed) || errors.Is(err, context.Canceled):
	case IsDataLoss(err) || errors.As(err, new(storage.MissingError)):
		t.add(FailedRead{StreamRange: want.streamRange(), Damaged: errors.Is(err, extent.ErrDamaged)})
	default:
		t.failure.Store(&failure{want.file.Segment, err, time.Now()})
	}
}

func (t *failureLog) add(d FailedRead) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.ranges) < maxFailedReads {
		t.ranges[d] = struct{}{}
	}
	select {
	case t.wake <- struct{}{}:
	default:
	}
}

// ReadFailed returns a channel that receives a value when there are failed reads to take.
func (r *Reader) ReadFailed() <-chan struct{} { return r.failureLog.wake }

// TakeFailedReads returns the failed reads since the last call.
func (r *Reader) TakeFailedReads() (ranges []FailedRead) {
	t := &r.failureLog
	t.mu.Lock()
	defer t.mu.Unlock()
	for d := range t.ranges {
		ranges = append(ranges, d)
	}
	clear(t.ranges)
	return ranges
}

// Failure says why a recent read has failed, unless the bucket has lost the bytes or the segment has been read since.
func (r *Reader) Failure() error {
	if last := r.failureLog.failure.Load(); last != nil && time.Since(last.at) < failureMemory {
		return last.err
	}
	return nil
}
