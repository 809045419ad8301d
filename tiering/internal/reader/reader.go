// Package reader serves the store's reads of segments that only the bucket holds. It maps a range of a stream to
// extents through the current manifest, and gets their bytes from package cache.
//
// A read with a storage.Waker never blocks: it returns storage.ErrPending, and the waker is woken when it is worth
// asking again. A read without a waker waits. Each read takes a copy of the current view under the mutex and then uses
// no lock of the Reader, since manifests are immutable. Reads that fail are recorded for the scrub.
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
	// The cache is told about up to aheadBytes and aheadExtents beyond a read, so that it can read ahead.
	aheadBytes   = 96 << 20
	aheadExtents = 32
	// indexAheadExtents is smaller, because one extent of an index serves many reads.
	indexAheadExtents = 2
	// smallReadBytes covers a search of an index, and a typical checksummed range of batches.
	smallReadBytes = 128 << 10
)

var errNotCached = errors.New("not without waiting")

// Reader is a storage.Remote. It is safe for concurrent use.
type Reader struct {
	bucket bucket.Bucket
	cache  *cache.Cache
	ctx    context.Context
	cancel context.CancelFunc
	pages  pages
	// Small and large background reads have separate budgets. A fetch repeats its small reads on the way to its large
	// one, so the large one must not displace them.
	small, large backgroundReads
	failureLog   failureLog

	mu      sync.Mutex
	view    view
	failure error         // failure is why there is no manifest yet.
	ready   chan struct{} // ready is closed by the first manifest or failure.
	waiting map[storage.Waker]struct{}
}

// view is a site as one manifest shows it.
type view struct {
	prefix   string
	manifest *manifest.Manifest
	holes    holes
	zeroed   storage.SegmentID // zeroed is the segment whose holes read as zeros.
}

// SiteCatalog is the id under which a mirror has the site's catalog, as it has one of its own too.
const SiteCatalog = storage.CatalogLog + 1

func (v view) segment(id storage.SegmentID) manifest.Segment {
	if id.Log == SiteCatalog {
		id.Log = storage.CatalogLog
	}
	return v.manifest.Segment(id)
}

// New returns a reader whose reads wait until SetManifest or Fail is called.
func New(b bucket.Bucket, cacheBytes int64) (*Reader, error) {
	c, err := cache.New(b, cacheBytes)
	if err != nil {
		return nil, err
	}
	r := &Reader{bucket: b, cache: c, ready: make(chan struct{}), waiting: map[storage.Waker]struct{}{}}
	r.failureLog.wake, r.failureLog.ranges = make(chan struct{}, 1), map[FailedRead]struct{}{}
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

// SetManifest makes later reads follow a manifest.
func (r *Reader) SetManifest(prefix string, m *manifest.Manifest) {
	r.update(func() { r.view.prefix, r.view.manifest = prefix, m })
}

// Manifest returns the manifest that reads follow, or nil.
func (r *Reader) Manifest() *manifest.Manifest {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.view.manifest
}

// Fail says why no manifest could be loaded. It does not affect reads once a manifest has been set.
func (r *Reader) Fail(err error) { r.update(func() { r.failure = err }) }

func (r *Reader) update(change func()) {
	r.mu.Lock()
	change()
	waiting := r.waiting
	r.waiting = nil
	if waiting != nil {
		close(r.ready)
	}
	r.mu.Unlock()
	for w := range waiting {
		w.Wake()
	}
}

func (r *Reader) currentView(waker storage.Waker) (view, error) {
	if waker == nil {
		select {
		case <-r.ready:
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

// ReadAt implements storage.Remote.
func (r *Reader) ReadAt(file storage.RemoteFile, buf []byte, position int64, waker storage.Waker) error {
	want := request{file, position, int64(len(buf))}
	err := r.read(want, buf, waker)
	r.failureLog.note(want, err)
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
	reads := &r.large
	if want.size <= smallReadBytes {
		reads = &r.small
	}
	if known, err := reads.collect(want, buf, waker); known {
		return err
	}
	loc, err := r.locate(v, want, r.pages.cached)
	if errors.Is(err, errNotCached) ||
		loc.needed > 0 && (len(loc.inline) > 0 || !r.cache.Holds(loc.extents, loc.at, want.size)) {
		return reads.start(want, waker, func(buf []byte) error { return r.wait(v, want, buf) })
	}
	if err == nil && loc.needed > 0 {
		var available int64
		if available, err = r.cache.Ready(loc.extents, loc.at, want.size, waker); available == 0 && err == nil {
			return storage.ErrPending
		}
	}
	if err != nil {
		return err
	}
	r.pageAhead(v, loc)
	return r.fill(loc, buf)
}

func (r *Reader) wait(v view, want request, buf []byte) error {
	loc, err := r.locate(v, want, r.Pages(r.ctx, v.prefix))
	if err != nil {
		return err
	}
	r.pageAhead(v, loc)
	return r.fill(loc, buf)
}

// Distrust implements storage.Remote. It drops the range from memory, and reports it for the scrub to check.
func (r *Reader) Distrust(file storage.RemoteFile, position, size int64) {
	if file.Stream == storage.DataStream && size <= maxRecheckBytes {
		r.failureLog.add(FailedRead{StreamRange: request{file, position, size}.streamRange(), Damaged: true})
	}
	r.small.forget(file.Segment)
	r.large.forget(file.Segment)
	r.mu.Lock()
	v := r.view
	r.mu.Unlock()
	// The walk fails only at a page that is not in memory, and then the page's extents are not cached either.
	_ = v.segment(file.Segment).Streams[file.Stream].Walk(position, r.pages.cached,
		func(e extent.Extent, start int64) bool {
			if e.Kind == extent.Own || e.Kind == extent.Shared {
				r.cache.Forget(v.prefix + e.Object.Key())
			}
			return e.Kind == extent.Page || start+e.Span < position+size
		})
}
