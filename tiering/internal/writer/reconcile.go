package writer

import (
	"bytes"
	"cmp"
	"context"
	"fmt"

	"skerry/storage"
	"skerry/tiering/internal/extent"
	"skerry/tiering/internal/manifest"
	"skerry/tiering/internal/reader"
)

// reconciler edits another box's manifest so that this box can continue from it. Uploads assume that a stream in the
// bucket is a prefix of the stream on the disk, but two boxes can give one segment name to different bytes.
type reconciler struct {
	Unfenced
	writer *Writer
	next   *manifest.Manifest
	load   extent.Load
	// forked means that the prefix was emptied and used again, so the two boxes share no manifest.
	forked bool
}

func (w *Writer) newReconciler(ctx context.Context, head *manifest.Manifest) *reconciler {
	author, known := head.WriterOf(w.note.Number)
	return &reconciler{
		Unfenced: Unfenced{WasFenced: true, Dropped: map[storage.LogID]int64{}, Missing: map[storage.LogID]int64{}},
		writer:   w, next: head.Next(w.id), load: w.Reader.Pages(ctx, w.Prefix),
		forked: known && author != w.note.Writer || head.Number < w.note.Number,
	}
}

func (r *reconciler) reconcile(ctx context.Context, snapshot *storage.Snapshot) error {
	own, err := r.writer.loadOwn(ctx)
	if err != nil {
		return err
	}
	held, internal := map[storage.SegmentID]bool{}, map[storage.LogID]bool{}
	for _, l := range snapshot.Logs {
		internal[l.ID] = l.Internal
		for i := range l.Segments {
			image := &l.Segments[i]
			held[image.ID] = true
			if err := r.truncateForeign(ctx, image); err != nil {
				return err
			}
			if r.lacks(image) > 0 && own != nil {
				if err := r.recoverSegment(ctx, image.ID, own); err != nil {
					return err
				}
			}
			if lacking := r.lacks(image); lacking > 0 {
				r.Missing[l.ID] += lacking
			}
		}
	}
	for _, id := range r.next.SegmentIDs() {
		if size := r.next.Segment(id).Streams[storage.DataStream].Span(); !held[id] && size > 0 && r.isNew(id, own) {
			r.Dropped[id.Log] += size
		}
	}
	for id, isInternal := range internal {
		if isInternal { // Every restore writes to the internal logs.
			delete(r.Dropped, id)
		}
	}
	return nil
}

// lacks returns how many bytes of a segment's records are neither on the disk nor in the manifest.
func (r *reconciler) lacks(image *storage.SegmentImage) int64 {
	return image.LocalFrom(storage.DataStream) - r.next.Segment(image.ID).Streams[storage.DataStream].Span()
}

// isNew distinguishes a segment that the other box made from one that this box has since deleted or compacted. If in
// doubt it returns true, which only makes the operator confirm.
func (r *reconciler) isNew(id storage.SegmentID, own *manifest.Manifest) bool {
	if own != nil {
		return own.Segment(id).Streams[storage.DataStream].Span() == 0
	}
	l := r.writer.store.Log(id.Log)
	return l == nil || id.Generation > 0 || id.Base >= l.Tiers().TieredEnd || id.Born >= r.writer.note.Reaches
}

// truncateForeign truncates each stream of a segment where its bytes stop being this box's.
func (r *reconciler) truncateForeign(ctx context.Context, image *storage.SegmentImage) error {
	seg := r.next.Segment(image.ID)
	for stream := range storage.StreamCount {
		list := seg.Streams[stream]
		kept, err := r.commonPart(ctx, streamReader{image, stream}, list)
		if err != nil {
			return err
		}
		if kept.Span() == list.Span() {
			continue
		}
		if stream == storage.DataStream {
			r.Dropped[image.ID.Log] += list.Span() - kept.Span()
		}
		seg.Streams[stream], seg.State = kept, nil // The state describes the other box's bytes.
		r.next.SetSegment(image.ID, seg)
	}
	return nil
}

// commonPart returns the start of a list that matches the disk, and releases the extents after it.
func (r *reconciler) commonPart(ctx context.Context, disk streamReader, list extent.List) (extent.List, error) {
	local := disk.image.LocalFrom(disk.stream)
	var extents extent.List
	start := int64(-1)
	// A page that is lost stands in for its extents.
	var pageStart int64
	load := func(page extent.Extent) (extent.List, error) {
		inner, err := unlessLost(r.load)(page)
		if err == nil && inner == nil {
			extents = append(extents, page)
			if start < 0 {
				start = pageStart
			}
		}
		return inner, err
	}
	if err := list.Walk(local, load, func(e extent.Extent, at int64) bool {
		pageStart = at
		if e.Kind != extent.Page {
			extents = append(extents, e)
			if start < 0 {
				start = at
			}
		}
		return true
	}); err != nil {
		return nil, err
	}
	for _, e := range extents {
		switch same, err := r.matches(ctx, disk, e, start); {
		case reader.IsDataLoss(err):
			return r.truncateAt(ctx, list, e, start, 0)
		case err != nil:
			return nil, err
		case !same:
			return r.truncateAt(ctx, list, e, start, max(local-start, 0))
		}
		start += e.Span
	}
	return list, nil
}

// matches reports whether an extent holds this box's bytes, as far as the disk has them.
func (r *reconciler) matches(ctx context.Context, disk streamReader, e extent.Extent, start int64) (bool, error) {
	offDisk := max(disk.image.LocalFrom(disk.stream)-start, 0)
	switch {
	case e.Kind != extent.Inline && r.wrote(e.Object) && start+e.Span <= disk.image.Bytes[disk.stream]:
		return true, nil
	case e.Kind == extent.Page:
		return false, extent.ErrDamaged // Only a lost page gets here.
	case start+e.Span > disk.image.Bytes[disk.stream]:
		return false, nil
	case e.Kind == extent.Own && offDisk == 0:
		return false, nil // The extent has no checksum, and uploading costs no more than comparing.
	}
	ours := make([]byte, e.Span-offDisk)
	if _, err := disk.ReadAt(ours, start+offDisk); err != nil {
		return false, err
	}
	if e.Kind == extent.Shared && offDisk == 0 {
		return extent.Checksum(0, ours) == e.Checksum, nil
	}
	theirs, err := r.read(ctx, e)
	return err == nil && bytes.Equal(ours, theirs[offDisk:]), err
}

// truncateAt ends a list within an extent. It keeps the extent's first keep bytes, which have left the disk.
func (r *reconciler) truncateAt(
	ctx context.Context, list extent.List, e extent.Extent, start, keep int64,
) (extent.List, error) {
	if keep > 0 && e.Kind == extent.Own {
		return nil, fmt.Errorf("%s has records of both boxes, and cannot be divided", e.Object.Key())
	}
	objectBytes := r.next.Usage(e.Object).Size
	list, err := list.Truncate(start, unlessLost(r.load), releaser(r.next, r.load))
	if err != nil || keep == 0 {
		return list, err
	}
	data, err := r.read(ctx, e)
	if err != nil {
		return nil, err
	}
	e.Span = keep
	if e.Kind == extent.Inline {
		e.Data = data[:keep]
	} else {
		e.Size, e.Checksum = keep, extent.Checksum(0, data[:keep])
		r.use(e, objectBytes)
	}
	return append(list, e), nil
}

func (r *reconciler) read(ctx context.Context, e extent.Extent) ([]byte, error) {
	if e.Kind == extent.Inline {
		return e.Data, nil
	}
	data, err := reader.Fetch(ctx, r.writer.site, e)
	if err == nil && e.Kind == extent.Shared && extent.Checksum(0, data) != e.Checksum {
		err = fmt.Errorf("byte %d of %s: %w", e.Offset, e.Object.Key(), extent.ErrDamaged)
	}
	return data, err
}

// use is the inverse of the manifest's Release.
func (r *reconciler) use(e extent.Extent, objectBytes int64) {
	if e.Kind == extent.Shared || e.Kind == extent.Page {
		u := r.next.Usage(e.Object)
		u.Size, u.Live, u.DeletedAt = objectBytes, u.Live+e.Size, cmp.Or(u.DeletedAt, manifest.Undated)
		r.next.SetUsage(e.Object, u)
	}
	r.next.Collected(e.Object) // This takes it off the list of garbage.
}

// wrote reports whether an object is from one of this box's manifests, or from one before them.
func (r *reconciler) wrote(o extent.Object) bool {
	note := r.writer.note
	return !r.forked && o.Manifest <= note.Number || o.Manifest == note.Number+1 && note.hasTried(o.Writer)
}

// recoverSegment takes a segment from this box's own last manifest, if the bucket still has its objects. A restore
// drops the segments that were begun after the state that it gets, and those may have left this disk.
func (r *reconciler) recoverSegment(ctx context.Context, id storage.SegmentID, own *manifest.Manifest) error {
	seg := manifest.Segment{Streams: own.Segment(id).Streams}
	extents, err := extentsOf(seg, r.load)
	present := map[extent.Object]bool{}
	for _, e := range extents {
		if err == nil && e.Kind != extent.Inline && !present[e.Object] {
			present[e.Object], err = true, r.checkExists(ctx, e.Object)
		}
	}
	if err == nil {
		err = release(r.next, id, r.load)
	}
	if reader.IsDataLoss(err) {
		return nil
	}
	if err != nil {
		return err
	}
	for _, e := range extents {
		r.use(e, own.Usage(e.Object).Size)
	}
	r.next.SetSegment(id, seg)
	return nil
}

// checkExists fails if an object is missing.
func (r *reconciler) checkExists(ctx context.Context, o extent.Object) error {
	body, err := r.writer.site.GetRange(ctx, o.Key(), 0, 1)
	if err != nil {
		return err
	}
	return body.Close()
}

// extentsOf lists all of a segment's extents, pages included.
func extentsOf(seg manifest.Segment, load extent.Load) (extents []extent.Extent, err error) {
	for _, list := range seg.Streams {
		err := list.Walk(0, load, func(e extent.Extent, _ int64) bool {
			extents = append(extents, e)
			return true
		})
		if err != nil {
			return nil, err
		}
	}
	return extents, nil
}
