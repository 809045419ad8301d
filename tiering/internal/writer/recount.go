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

// recountRequests bounds one call's requests, so that uploads are not held up.
const recountRequests = 64

// recount finds the extents that were never released because only a lost page listed them. No later manifest can name
// such an extent again, so the result stays true while uploads go on.
type recount struct {
	of    *manifest.Manifest
	began time.Time
	// segments have yet to be walked, and the objects of the manifests from listed on have yet to be listed.
	segments []storage.SegmentID
	listed   int64
	// named has the bytes that the walked segments use of each object.
	named map[extent.Object]int64
	// leaked has the extents to release. It is complete once whole is set.
	leaked extent.List
	// ended is set when the recount succeeds or is given up, and whole only when it succeeds.
	ended, whole bool
}

// recountSome continues the recount that the head asks for, if any. Nothing may be deleted until the recount has ended,
// since it reads the pages of a manifest that is no longer the newest.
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
	// The recount is given up if a page that a stream still uses is lost, because the page may be put back and would
	// need its extents.
	if r.whole || reader.IsDataLoss(err) || err != nil && now.Sub(r.began) >= sweepInterval {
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

// list looks for whole objects that nothing names. One call covers at least a thousandth of the manifest numbers.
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

// releaseLeaked makes a draft release what a recount has found. The same draft clears the leak mark, so nothing is
// released twice.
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
