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
	maxDoubts = 64
	// maxDoubtBytes of records that fail their checksum are worth a second download, to name their offsets.
	maxDoubtBytes = 2 << 20
	// failureMemory is how long a failed read is reported if nobody tries it again.
	failureMemory = 5 * time.Minute
)

// LostForGood reports whether the bucket itself has said that it cannot give what was asked for.
func LostForGood(err error) bool {
	return errors.Is(err, extent.ErrDamaged) || errors.Is(err, bucket.ErrNotFound) || errors.Is(err, bucket.ErrRange)
}

// holes are the ranges that the bucket is known to lack. A map does not change once it is in a view.
type holes map[storage.SegmentID][]storage.StreamRange

// next returns the first hole of a stream that ends after a position, or one at the end of all.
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

// WithZeros has the holes of a segment read as zeros during mend, which then takes them for damage.
func (r *Reader) WithZeros(id storage.SegmentID, mend func() error) error {
	set := func(id storage.SegmentID) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.view.zeroed = id
	}
	set(id)
	defer set(storage.SegmentID{})
	return mend()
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

// Doubt is a range of which a read has failed. Damaged means that the bytes came, and failed their checksum.
type Doubt struct {
	storage.StreamRange
	Damaged bool
}

// troubles is what failed reads leave for the scrub and for the status.
type troubles struct {
	failure atomic.Pointer[failure]
	wake    chan struct{}

	mu     sync.Mutex
	doubts map[Doubt]struct{}
}

type failure struct {
	segment storage.SegmentID
	err     error
	at      time.Time
}

func (t *troubles) note(want request, err error) {
	switch last := t.failure.Load(); {
	case err == nil:
		if last != nil && last.segment == want.file.Segment && want.file.Stream == storage.DataStream {
			t.failure.CompareAndSwap(last, nil)
		}
	case errors.Is(err, storage.ErrPending) || errors.Is(err, cache.ErrClosed) || errors.Is(err, context.Canceled):
	case LostForGood(err) || errors.As(err, new(storage.MissingError)):
		t.doubt(Doubt{StreamRange: want.streamRange(), Damaged: errors.Is(err, extent.ErrDamaged)})
	default:
		t.failure.Store(&failure{want.file.Segment, err, time.Now()})
	}
}

func (t *troubles) doubt(d Doubt) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.doubts) < maxDoubts {
		t.doubts[d] = struct{}{}
	}
	select {
	case t.wake <- struct{}{}:
	default:
	}
}

// Doubted receives a value when there are doubts.
func (r *Reader) Doubted() <-chan struct{} { return r.troubles.wake }

// Doubts returns those since the last call.
func (r *Reader) Doubts() (doubts []Doubt) {
	t := &r.troubles
	t.mu.Lock()
	defer t.mu.Unlock()
	for d := range t.doubts {
		doubts = append(doubts, d)
	}
	clear(t.doubts)
	return doubts
}

// Failure says why a recent read has failed, unless the bucket has lost the bytes or the segment has been read since.
func (r *Reader) Failure() error {
	if last := r.troubles.failure.Load(); last != nil && time.Since(last.at) < failureMemory {
		return last.err
	}
	return nil
}
