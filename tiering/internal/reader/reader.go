// Package reader serves storage's reads of what only the bucket holds.
package reader

import (
	"context"
	"errors"
	"sync"

	"skerry/internal/base/bucket"
	"skerry/storage"
	"skerry/tiering/internal/cache"
	"skerry/tiering/internal/extent"
	"skerry/tiering/internal/manifest"
)

const (
	// The cache is told of up to this much that follows a read, for it to read ahead.
	aheadBytes   = 96 << 20
	aheadExtents = 32
	// sideAheadExtents is less, as an extent of an index lasts its reader long.
	sideAheadExtents = 2
	// smallReadBytes covers a search of an index, and the usual stretch of records.
	smallReadBytes = 128 << 10
)

var errNotAtHand = errors.New("not without waiting")

// Reader is a storage.Remote. It is safe for concurrent use.
type Reader struct {
	bucket bucket.Bucket
	cache  *cache.Cache
	ctx    context.Context
	cancel context.CancelFunc
	pages  pages
	// A fetch repeats its small reads on the way to its large one, so that must not displace them.
	small, large errands
	troubles     troubles

	mu      sync.Mutex
	view    view
	failure error         // why there is no manifest yet
	news    chan struct{} // closed by the first manifest or failure
	waiting map[storage.Waker]struct{}
}

// view is a site as one manifest shows it.
type view struct {
	prefix   string
	manifest *manifest.Manifest
	holes    holes
	zeroed   storage.SegmentID // whose holes are read as zeros
}

// SiteCatalog is the id under which a mirror has the site's catalog, as it has one of its own too.
const SiteCatalog = storage.CatalogLog + 1

func (v view) segment(id storage.SegmentID) manifest.Segment {
	if id.Log == SiteCatalog {
		id.Log = storage.CatalogLog
	}
	return v.manifest.Segment(id)
}

// New returns a reader that has reads wait for its first Show or Fail.
func New(b bucket.Bucket, cacheBytes int64) (*Reader, error) {
	c, err := cache.New(b, cacheBytes)
	if err != nil {
		return nil, err
	}
	r := &Reader{bucket: b, cache: c, news: make(chan struct{}), waiting: map[storage.Waker]struct{}{}}
	r.troubles.wake, r.troubles.doubts = make(chan struct{}, 1), map[Doubt]struct{}{}
	r.ctx, r.cancel = context.WithCancel(context.Background())
	return r, nil
}

// Close fails all reads, those in progress included.
func (r *Reader) Close() {
	r.cancel()
	r.Fail(cache.ErrClosed) // Fetches that wait for the first manifest must be woken.
	r.small.close()
	r.large.close()
	r.cache.Close()
}

// CacheStats describes the cache.
func (r *Reader) CacheStats() cache.Stats { return r.cache.Stats() }

// Show has later reads follow a manifest.
func (r *Reader) Show(prefix string, m *manifest.Manifest) {
	r.announce(func() { r.view.prefix, r.view.manifest = prefix, m })
}

// Manifest returns the one that reads follow, or nil.
func (r *Reader) Manifest() *manifest.Manifest {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.view.manifest
}

// Fail says why no manifest can be had. It does not affect one that has been shown.
func (r *Reader) Fail(err error) { r.announce(func() { r.failure = err }) }

func (r *Reader) announce(change func()) {
	r.mu.Lock()
	change()
	waiting := r.waiting
	if r.waiting = nil; waiting != nil {
		close(r.news)
	}
	r.mu.Unlock()
	for w := range waiting {
		w.Wake()
	}
}

func (r *Reader) currentView(waker storage.Waker) (view, error) {
	if waker == nil {
		select {
		case <-r.news:
		case <-r.ctx.Done():
			return view{}, cache.ErrClosed
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.ctx.Err() != nil:
		return view{}, cache.ErrClosed
	case r.view.manifest != nil:
		return r.view, nil
	case r.failure != nil:
		return view{}, r.failure
	}
	r.waiting[waker] = struct{}{}
	return view{}, storage.ErrPending
}

// ReadAt is storage.Remote's.
func (r *Reader) ReadAt(file storage.RemoteFile, buf []byte, position int64, waker storage.Waker) error {
	want := request{file, position, int64(len(buf))}
	err := r.read(want, buf, waker)
	r.troubles.note(want, err)
	return err
}

func (r *Reader) read(want request, buf []byte, waker storage.Waker) error {
	v, err := r.currentView(waker)
	if err != nil {
		return err
	}
	if hole, _ := v.holes.next(want.file, want.position); hole < want.position+want.size {
		if waker == nil && v.zeroed == want.file.Segment {
			return r.readAround(v, want, buf)
		}
		return storage.MissingError{Position: hole}
	}
	if waker == nil {
		return r.wait(v, want, buf)
	}
	errands := &r.large
	if want.size <= smallReadBytes {
		errands = &r.small
	}
	if known, err := errands.collect(want, buf, waker); known {
		return err
	}
	route, err := r.plan(v, want, r.pages.cached)
	if errors.Is(err, errNotAtHand) || route.needed > 0 && (len(route.inline) > 0 || !r.cache.Holds(route.run, route.at, want.size)) {
		return errands.start(want, waker, func(buf []byte) error { return r.wait(v, want, buf) })
	}
	if err == nil && route.needed > 0 {
		var available int64
		if available, err = r.cache.Ready(route.run, route.at, want.size, waker); available == 0 && err == nil {
			return storage.ErrPending
		}
	}
	if err != nil {
		return err
	}
	r.pageAhead(v, route)
	return r.follow(route, buf)
}

func (r *Reader) wait(v view, want request, buf []byte) error {
	route, err := r.plan(v, want, r.Pages(r.ctx, v.prefix))
	if err != nil {
		return err
	}
	r.pageAhead(v, route)
	return r.follow(route, buf)
}

// Distrust is storage.Remote's.
func (r *Reader) Distrust(file storage.RemoteFile, position, size int64) {
	if file.Stream == storage.DataStream && size <= maxDoubtBytes {
		r.troubles.doubt(Doubt{StreamRange: request{file, position, size}.streamRange(), Damaged: true})
	}
	r.small.forget(file.Segment)
	r.large.forget(file.Segment)
	r.mu.Lock()
	v := r.view
	r.mu.Unlock()
	// An error here means a page that is not in memory, and so neither is what it leads to.
	_ = v.segment(file.Segment).Streams[file.Stream].Walk(position, r.pages.cached, func(e extent.Extent, start int64) bool {
		if e.Kind == extent.Own || e.Kind == extent.Shared {
			r.cache.Forget(v.prefix + e.Object.Key())
		}
		return e.Kind == extent.Page || start+e.Span < position+size
	})
}
