// Package cache reads ranges of the bucket's objects through a fixed amount of memory.
//
// An extent is divided into blocks. A block is first held: from when a reader needs it, or is expected to, until it has
// been read or its lease ends. It then passes to ristretto, which keeps the popular blocks. Holding comes first because
// ristretto may refuse any entry, and a download must not be lost before its reader returns.
//
// Readers have no identity, and downloads belong to the cache, so a download continues when a fetch times out. When
// more readers come than fit, they wait in a queue and are served in order of arrival. One mutex guards all state, and
// is never held across a request or while a waker is called.
package cache

import (
	"context"
	"errors"
	"sync"
	"time"

	"skerry/internal/base/bucket"
)

// idleAfter is how long the cache keeps its memory with no reader.
const idleAfter = 2 * time.Minute

// ErrClosed is what reads return after Close.
var ErrClosed = errors.New("the bucket's cache is closed")

// Extent is a range of an object.
//
// A reader passes the list of extents that it will go through, and its positions count through the whole list. The
// cache may keep the list, so the caller must not change it.
type Extent struct {
	Key          string
	Offset, Size int64
}

// A Waker is told when to ask again. It must be comparable, and must not block.
type Waker interface{ Wake() }

// Stats describes the cache.
type Stats struct {
	// Hits and Misses count the calls that found their bytes in memory, and those that did not.
	Hits, Misses int64
}

// Cache is safe for concurrent use.
type Cache struct {
	bucket    bucket.Bucket
	ctx       context.Context
	cancel    context.CancelFunc
	running   sync.WaitGroup
	transfers chan struct{} // transfers has a token for each open request.

	mu        sync.Mutex
	blocks    *blocks
	downloads map[*download]struct{}
	queue     []*queuedRead
	absent    map[Extent]time.Time // absent has the arrival times of the reads that left the queue unserved.
	reviewed  time.Time
	alarm     *time.Timer // alarm serves the queue when a lease ends.
	idle      *time.Timer
	woken     []Waker // woken has the wakers to call once mu is released.
	stats     Stats
}

// New returns a cache of so many bytes. They lie outside the Go heap, and are resident only while in use.
func New(b bucket.Bucket, bytes int64) (*Cache, error) {
	blocks, err := newBlocks(bytes)
	if err != nil {
		return nil, err
	}
	c := &Cache{
		bucket: b, blocks: blocks, downloads: map[*download]struct{}{}, transfers: make(chan struct{}, maxTransfers),
	}
	c.absent = map[Extent]time.Time{}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	c.alarm = time.AfterFunc(idleAfter, func() { c.locked(c.serveQueue) })
	c.idle = time.AfterFunc(idleAfter, func() { c.locked(c.shrink) })
	return c, nil
}

// locked runs f under the lock, unless the cache is closed, and then calls the wakers that f has added to woken.
func (c *Cache) locked(f func()) (open bool) {
	c.mu.Lock()
	if open = c.ctx.Err() == nil; open {
		f()
	}
	woken := c.woken
	c.woken = nil
	c.mu.Unlock()
	for _, w := range woken {
		if w != nil {
			w.Wake()
		}
	}
	return open
}

// Ready never blocks. If need bytes from at are in memory, it returns how many bytes are, which may be more, and holds
// them for some seconds. Otherwise it starts their download and returns 0, and w, unless nil, is woken when it is worth
// asking again.
//
// A range that is too large to hold counts as ready once its beginning is in memory. Read waits for the remainder.
func (c *Cache) Ready(extents []Extent, at, need int64, w Waker) (available int64, err error) {
	if !c.locked(func() { available, err = c.ask(extents, at, need, w) }) {
		return 0, ErrClosed
	}
	if available > 0 {
		available = max(available, need)
	}
	return available, err
}

type signal chan struct{}

func (s signal) Wake() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Read fills p from the position at, and waits for the bucket if necessary. It then releases the bytes, which makes
// room to read ahead.
func (c *Cache) Read(ctx context.Context, extents []Extent, p []byte, at int64) error {
	var wakeup signal
	for len(p) > 0 {
		var n int
		var err error
		if !c.locked(func() {
			if n = c.blocks.copyOut(extents, p, at); n == 0 {
				wakeup = make(signal, 1)
				var available int64
				if available, err = c.ask(extents, at, int64(len(p)), wakeup); available > 0 {
					n = c.blocks.copyOut(extents, p, at)
					wakeup.Wake() // Ristretto may have just dropped the blocks.
				}
			} else {
				c.advance(extents, at+int64(n)-1)
			}
		}) {
			return ErrClosed
		}
		if err != nil {
			return err
		}
		p, at = p[n:], at+int64(n)
		if n == 0 {
			select {
			case <-wakeup:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}
	return nil
}

// Forget drops what the cache has of an object, after its bytes failed a check.
// That is rare, and ristretto cannot be searched, so all of its blocks go.
func (c *Cache) Forget(key string) {
	c.locked(func() {
		c.blocks.drop(func(b *block) bool { return b.id.Key == key })
		c.serveQueue()
	})
}

// shrink returns the memory to the kernel.
func (c *Cache) shrink() {
	if len(c.downloads) > 0 || len(c.queue) > 0 {
		c.idle.Reset(idleAfter)
		return
	}
	c.blocks.drop(func(*block) bool { return true })
	c.blocks.region.Discard()
}

// Stats returns the counts so far.
func (c *Cache) Stats() Stats {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.stats
}

// Close ends the downloads, wakes those who wait, and frees the memory.
func (c *Cache) Close() {
	if c.locked(func() {
		c.cancel()
		c.alarm.Stop()
		c.idle.Stop()
		for _, b := range c.blocks.held {
			c.wake(&b.waiting)
		}
		for _, d := range c.queue {
			c.wake(&d.waiting)
		}
	}) {
		c.running.Wait()
		c.blocks.close()
	}
}

// wakers is a set, because a fetch that times out asks again with the same one.
type wakers map[Waker]struct{}

func (s *wakers) add(w Waker) {
	if *s == nil {
		*s = wakers{}
	}
	(*s)[w] = struct{}{}
}

func (c *Cache) wake(s *wakers) {
	for w := range *s {
		c.woken = append(c.woken, w)
	}
	*s = nil
}
