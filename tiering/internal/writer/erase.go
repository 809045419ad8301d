package writer

import (
	"context"
	"slices"
	"time"

	"skerry/internal/base/bucket"
	"skerry/internal/base/uplink"
	"skerry/tiering/internal/extent"
	"skerry/tiering/internal/manifest"
	"skerry/tiering/internal/reader"
)

const (
	// A deletion may wait one surveyInterval to be dated, and another to be found due, which makes 30 days in all.
	eraseAfter     = 28 * 24 * time.Hour
	surveyInterval = 24 * time.Hour
	// blockBytes is the size of one download, since an object may have thousands of short extents.
	blockBytes = 256 << 10
)

// eraser finds the shared objects that have held deleted records for too long. It stores nothing, because the dates are
// in the manifest.
type eraser struct {
	nextSurvey, nextTry time.Time
	due                 []extent.Object
	// singly limits erasure to one object at a time once an object has proved damaged, so that it cannot hold up the
	// others.
	singly bool
}

// PlanErasure reports whether it has drafted a manifest for PublishNext. Such a manifest dates deletions, or rewrites
// shared objects that have held deleted records for too long.
//
// The manifest adds no new records. They would be deleted later too, and the extents beside them would then be moved
// again every month.
func (w *Writer) PlanErasure(ctx context.Context, now time.Time) (planned bool, err error) {
	e := &w.eraser
	busy := !w.owned || w.attempt != nil || len(w.queue) > 0 || w.repairs.pending()
	survey := !now.Before(e.nextSurvey)
	if busy || !w.head.Restorable || now.Before(e.nextTry) || len(e.due) == 0 && !survey {
		return false, nil
	}
	d := w.newDraft(ctx)
	if survey {
		e.nextSurvey, e.due, e.singly = now.Add(surveyInterval), w.dateDeletions(d), false
	}
	from := e.pick(d.Manifest, w.cannotRewrite)
	if len(from) > 0 && !d.Changed() { // Dates go first, so that a failure here does not lose them.
		source := blockSource{ctx: uplink.WithPriority(ctx, uplink.Bulk), site: w.site, manifest: w.head}
		if err := w.empty(d, from, source.read, source.full); err != nil {
			e.failed(err, len(from), now.Add(w.Grace))
			return false, err
		}
	}
	if !d.Changed() {
		return false, nil
	}
	a := &attempt{manifest: d.Manifest}
	if err := w.seal(d, a); err != nil {
		return false, err
	}
	w.attempt = a
	return true, nil
}

// dateDeletions stamps the objects that have newly deleted records, and returns the objects that are due for erasure.
func (w *Writer) dateDeletions(d *draft) (due []extent.Object) {
	now := w.store.Clock().Read()
	for _, o := range d.Shared() {
		switch u := d.Usage(o); {
		case u.DeletedAt == 0:
		case u.DeletedAt == manifest.Undated || now.Age(u.DeletedAt) < 0: // A lost box's clock may have been ahead.
			u.DeletedAt = now.Now
			d.SetUsage(o, u)
		case now.Age(u.DeletedAt) >= eraseAfter.Milliseconds():
			due = append(due, o)
		}
	}
	return due
}

// pick returns the first objects that are due, as many as can be rewritten at once.
func (e *eraser) pick(m *manifest.Manifest, skip func(extent.Object) bool) (picked []extent.Object) {
	e.due = slices.DeleteFunc(e.due, func(o extent.Object) bool { return m.Usage(o).DeletedAt == 0 || skip(o) })
	var total int64
	for _, o := range e.due {
		total += m.Usage(o).Size
		if len(picked) > 0 && (e.singly || total > rewriteBytes || len(picked) == maxPicked) {
			break
		}
		picked = append(picked, o)
	}
	return picked
}

func (e *eraser) failed(err error, picked int, nextTry time.Time) {
	switch {
	case !reader.IsDataLoss(err):
		e.nextTry = nextTry
	case picked > 1:
		e.singly = true
	default:
		e.due = e.due[1:] // The next survey finds it again.
	}
}

// blockSource downloads and checks extents, and keeps the blocks that they were in.
type blockSource struct {
	ctx      context.Context
	site     bucket.Bucket
	manifest *manifest.Manifest
	blocks   map[block][]byte
	bytes    int64
}

type block struct {
	object extent.Object
	offset int64
}

func (s *blockSource) full() bool { return s.bytes > rewriteBytes }

func (s *blockSource) read(e extent.Extent) ([]byte, error) {
	data := make([]byte, 0, e.Size)
	end := min(e.Offset+e.Size, s.manifest.Usage(e.Object).Size)
	for offset := e.Offset / blockBytes * blockBytes; offset < end; offset += blockBytes {
		b, err := s.fetch(block{e.Object, offset})
		if err != nil {
			return nil, err
		}
		to := min(end-offset, int64(len(b)))
		data = append(data, b[min(max(e.Offset-offset, 0), to):to]...)
	}
	return data, checkExtent(e, data)
}

func (s *blockSource) fetch(b block) ([]byte, error) {
	if data, found := s.blocks[b]; found {
		return data, nil
	}
	size := min(blockBytes, s.manifest.Usage(b.object).Size-b.offset)
	data, err := reader.Fetch(s.ctx, s.site, extent.Extent{Object: b.object, Offset: b.offset, Size: size})
	if err != nil {
		return nil, err
	}
	if s.blocks == nil {
		s.blocks = map[block][]byte{}
	}
	s.blocks[b], s.bytes = data, s.bytes+size
	return data, nil
}
