package writer

import (
	"context"
	"fmt"
	"slices"

	"skerry/internal/uplink"
	"skerry/storage"
	"skerry/tiering/internal/bucket"
	"skerry/tiering/internal/extent"
	"skerry/tiering/internal/manifest"
	"skerry/tiering/internal/reader"
)

const (
	// maxPruned segments go with one manifest, as each may take requests for its pages.
	maxPruned = 256

	// A shared object is emptied when this many times its live bytes are no more
	// than its size. All such rewriting then adds at most a seventh to the uploads.
	deadRatio = 8
	// Objects below tinyBytes are cheap to rewrite: they are merged, tinyCount at a time.
	tinyBytes = 128 << 10
	tinyCount = 16
	// rewriteBytes bounds what one manifest moves, which is held in memory.
	rewriteBytes = 4 << 20
)

// prune drops the logs and segments that a snapshot does not have, and reports whether some are left for later.
func (w *Writer) prune(d *draft, snapshot *storage.Snapshot) (more bool, err error) {
	logs, segments := map[storage.LogID]bool{}, map[storage.SegmentID]bool{}
	for _, l := range snapshot.Logs {
		logs[l.ID] = true
		for _, image := range l.Segments {
			segments[image.ID] = true
		}
	}
	for _, id := range d.LogIDs() {
		if !logs[id] {
			d.DeleteLog(id)
		}
	}
	pruned := 0
	for _, id := range slices.DeleteFunc(d.SegmentIDs(), func(id storage.SegmentID) bool { return segments[id] }) {
		if more = pruned == maxPruned; !more && w.store.Disown(id) {
			if err = release(d.Manifest, id, d.load); reader.LostForGood(err) {
				w.Logger.Warn("cannot tell which objects held part of a deleted segment, so they stay in the bucket", "error", err)
				err = release(d.Manifest, id, unlessLost(d.load))
			}
			if err != nil {
				return false, err
			}
			pruned++
			continue
		}
		d.SetSegment(id, manifest.Segment{Streams: d.Segment(id).Streams})
	}
	return more, nil
}

// release removes a segment and frees its extents. If a page is unreadable, it changes nothing.
func release(m *manifest.Manifest, id storage.SegmentID, load extent.Load) error {
	var extents []extent.Extent
	for _, list := range m.Segment(id).Streams {
		err := list.Walk(0, load, func(e extent.Extent, _ int64) bool {
			extents = append(extents, e)
			return true
		})
		if err != nil {
			return err
		}
	}
	for _, e := range extents {
		m.Release(e)
	}
	m.DeleteSegment(id)
	return nil
}

// wasteful picks the shared objects that are worth emptying.
func wasteful(m *manifest.Manifest, skip func(extent.Object) bool) (picked []extent.Object) {
	var dead, tiny []extent.Object
	for _, o := range slices.DeleteFunc(m.Shared(), skip) {
		switch u := m.Usage(o); {
		case u.Live*deadRatio <= u.Size || u.Live < tinyBytes && u.Live*2 < u.Size:
			dead = append(dead, o)
		case u.Size < tinyBytes:
			tiny = append(tiny, o)
		}
	}
	if len(tiny) >= tinyCount {
		dead = append(dead, tiny...)
	}
	var total int64
	for _, o := range dead {
		if total += m.Usage(o).Live; len(picked) > 0 && (total > rewriteBytes || len(picked) == 4*tinyCount) {
			break
		}
		picked = append(picked, o)
	}
	return picked
}

// rewrite moves what is live in wasteful objects to the draft's own, which makes garbage of them.
func (w *Writer) rewrite(ctx context.Context, d *draft) error {
	from := wasteful(d.Manifest, func(o extent.Object) bool { return w.repairs.objects[o] || w.unreachable[o] })
	if len(from) == 0 {
		return nil
	}
	source := extentSource{ctx: uplink.WithPriority(ctx, uplink.Bulk), site: w.site, manifest: w.head, small: map[extent.Object][]byte{}}
	move := extent.Move{From: from, Load: d.load, Read: source.read, Store: d.shared.store, Release: d.Release}
	for _, id := range d.SegmentIDs() {
		seg := d.Segment(id)
		for stream, list := range seg.Streams {
			var err error
			if seg.Streams[stream], _, err = move.Apply(list); err != nil {
				return err
			}
		}
		d.SetSegment(id, seg)
	}
	for _, o := range from {
		if !d.IsGarbage(o) {
			w.unreachable[o] = true
		}
	}
	return nil
}

// extentSource downloads and checks the extents that are being moved.
type extentSource struct {
	ctx      context.Context
	site     bucket.Bucket
	manifest *manifest.Manifest
	small    map[extent.Object][]byte // tiny objects, which take one request for all their extents
}

func (s *extentSource) read(e extent.Extent) (data []byte, err error) {
	if s.manifest.Usage(e.Object).Size >= tinyBytes {
		data, err = reader.Fetch(s.ctx, s.site, e)
	} else {
		if s.small[e.Object] == nil {
			s.small[e.Object], err = s.site.Get(s.ctx, e.Object.Key())
		}
		if whole := s.small[e.Object]; e.Offset+e.Size <= int64(len(whole)) {
			data = whole[e.Offset : e.Offset+e.Size]
		}
	}
	if err == nil && (int64(len(data)) != e.Size || extent.Checksum(0, data) != e.Checksum) {
		err = fmt.Errorf("byte %d of %s: %w", e.Offset, e.Object.Key(), extent.ErrDamaged)
	}
	return data, err
}
