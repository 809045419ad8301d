package writer

import (
	"context"
	"math"
	"strconv"
	"time"

	"skerry/internal/base/bucket"
	"skerry/internal/base/uplink"
	"skerry/storage"
	"skerry/tiering/internal/extent"
	"skerry/tiering/internal/manifest"
	"skerry/tiering/internal/reader"
)

// recountRequests at a time let uploads have their turn.
const recountRequests = 64

// recount finds what a manifest's streams no longer name, and what was never released because only a lost
// page listed it. Nothing can name that again, so the result also holds for the manifests that follow.
type recount struct {
	of    *manifest.Manifest
	began time.Time
	// segments have yet to be walked, and the objects of the manifests from listed on have yet to be listed.
	segments []storage.SegmentID
	listed   int64
	// named has the bytes that the walked segments use of each object.
	named map[extent.Object]int64
	// leaked stands for the lost extents. It is whole once the recount has ended well.
	leaked extent.List
	// ended is also set if it was given up.
	ended, whole bool
}

// recountSome goes on with the recount that the head asks for, if any. Until that has ended,
// nothing may be deleted, since it reads the pages of a manifest that is no longer the newest.
func (w *Writer) recountSome(ctx context.Context, now time.Time) (more bool, err error) {
	r, since := w.collector.recount, w.head.LeakedAt
	if since == 0 {
		w.collector.recount = nil
		return false, nil
	}
	if r == nil || r.ended && (r.of.LeakedAt != since || !r.whole && now.Sub(r.began) >= sweepInterval) {
		r = &recount{of: w.head, began: now, segments: w.head.SegmentIDs(), named: map[extent.Object]int64{}}
		w.collector.recount = r
	}
	if r.ended {
		return false, nil
	}
	ctx = uplink.WithPriority(ctx, uplink.Bulk)
	if len(r.segments) > 0 {
		err = r.walk(w.Reader.Pages(ctx, w.Prefix))
	} else {
		err = r.list(ctx, w.site)
	}
	// A page that is still in a stream may be put back, and then needs all that it names.
	if r.whole || reader.LostForGood(err) || err != nil && now.Sub(r.began) >= sweepInterval {
		r.ended, r.began, r.segments, r.named = true, now, nil, nil
		return false, nil
	}
	return true, err
}

func (r *recount) walk(load extent.Load) error {
	for pages := 0; len(r.segments) > 0 && pages < recountRequests; r.segments = r.segments[1:] {
		extents, err := extentsOf(r.of.Segment(r.segments[0]), load)
		if err != nil {
			return err
		}
		for _, e := range extents {
			if e.Kind == extent.Page {
				pages++
			}
			if e.Kind != extent.Inline {
				r.named[e.Object] += e.Size
			}
		}
	}
	return nil
}

// list looks for whole objects that nothing names, in a thousandth or more of the manifests.
func (r *recount) list(ctx context.Context, site bucket.Bucket) error {
	digits := max(len(strconv.FormatInt(r.of.Number, 10))-3, 3)
	objects, err := site.List(ctx, extent.Object{Manifest: r.listed}.Prefix(digits), "")
	if err != nil {
		return err
	}
	for _, object := range objects {
		o, ours := extent.ParseKey(object.Key)
		if ours && o.Manifest <= r.of.Number && r.named[o] == 0 && r.of.Usage(o).Size == 0 && !r.of.IsGarbage(o) {
			r.leaked = append(r.leaked, extent.Extent{Kind: extent.Own, Object: o})
		}
	}
	if r.listed += int64(math.Pow10(digits)); r.listed <= r.of.Number {
		return nil
	}
	for _, o := range r.of.Shared() {
		if unnamed := r.of.Usage(o).Live - r.named[o]; unnamed > 0 {
			r.leaked = append(r.leaked, extent.Extent{Kind: extent.Shared, Object: o, Size: unnamed})
		}
	}
	r.whole = true
	return nil
}

// releaseLeaked has a draft release what a recount has found. The mark goes with that, so it happens only once.
func (w *Writer) releaseLeaked(d *draft) {
	r := w.collector.recount
	if r == nil || !r.whole || r.of.LeakedAt != d.LeakedAt {
		return
	}
	for _, e := range r.leaked {
		d.Release(e)
		delete(w.unreachable, e.Object)
	}
	d.ClearLeak()
}
