package memory

import (
	"context"
	"math/bits"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"
)

// Buffers lends byte slices up to a total size, and is safe for concurrent use. Borrowers wait in arrival order, so a
// stream of small requests cannot hold up a large one for ever.
type Buffers struct {
	limit   int
	lent    *semaphore.Weighted
	waiting atomic.Int32

	mu    sync.Mutex
	spare map[int][][]byte // by capacity
	owned int              // lent and spare bytes
	used  bool
}

// NewBuffers returns a pool that owns at most limit bytes.
func NewBuffers(limit int) *Buffers {
	return &Buffers{limit: limit, lent: semaphore.NewWeighted(int64(limit)), spare: map[int][][]byte{}}
}

// Largest is the size of the largest buffer that lies wholly within the limit. A larger buffer is counted as this
// size, which leaves room for small borrowers. Only one such buffer is lent at a time, and it is not reused.
func (b *Buffers) Largest() int { return b.limit * 3 / 4 }

// weight is how much of the limit a buffer takes.
func (b *Buffers) weight(size int) int { return sizeClass(min(size, b.Largest())) }

// Waiting counts the callers that wait for a buffer.
func (b *Buffers) Waiting() int { return int(b.waiting.Load()) }

// TryGet lends a buffer if it can without waiting, and else returns nil.
func (b *Buffers) TryGet(size int) []byte {
	if !b.lent.TryAcquire(int64(b.weight(size))) {
		return nil
	}
	return b.take(size)
}

// Get lends a buffer, waiting for others to return theirs if need be.
func (b *Buffers) Get(ctx context.Context, size int) ([]byte, error) {
	b.waiting.Add(1)
	defer b.waiting.Add(-1)
	if err := b.lent.Acquire(ctx, int64(b.weight(size))); err != nil {
		return nil, err
	}
	return b.take(size), nil
}

// Put takes back a buffer.
func (b *Buffers) Put(buf []byte) {
	class := b.weight(cap(buf))
	b.mu.Lock()
	if cap(buf) == class {
		b.spare[class] = append(b.spare[class], buf)
	} else {
		b.owned -= class
	}
	b.mu.Unlock()
	b.lent.Release(int64(class))
}

// TrimIfUnused leaves the spare buffers to the garbage collector, if none was lent since the last call.
func (b *Buffers) TrimIfUnused() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.used {
		b.shrinkTo(0)
	}
	b.used = false
}

func (b *Buffers) take(size int) []byte {
	class := b.weight(size)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.used = true
	if spare := b.spare[class]; len(spare) > 0 && size <= class {
		last := len(spare) - 1
		buf := spare[last]
		spare[last], b.spare[class] = nil, spare[:last]
		return buf[:size]
	}
	b.shrinkTo(b.limit - class)
	b.owned += class
	return make([]byte, size, max(size, class))
}

func (b *Buffers) shrinkTo(owned int) {
	for class, spare := range b.spare {
		if b.owned <= owned {
			return
		}
		b.owned -= class * len(spare)
		delete(b.spare, class)
	}
}

// sizeClass rounds up by at most a quarter, so that similar sizes share buffers.
func sizeClass(size int) int {
	step := max(1<<bits.Len(uint(size))/8, 4096)
	return (size + step - 1) / step * step
}
