package writer

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"skerry/internal/base/bucket"
	"skerry/internal/base/uplink"
	"skerry/tiering/internal/extent"
	"skerry/tiering/internal/manifest"
	"skerry/tiering/internal/reader"
)

const (
	// A shared object is rewritten when at most 1/deadRatio of it is live. Rewriting then adds at most a seventh to the
	// uploads.
	deadRatio = 8
	// Objects below tinyBytes are cheap to rewrite: they are merged, tinyCount at a time.
	tinyBytes = 128 << 10
	tinyCount = 16
	// rewriteBytes bounds what one manifest moves, which is held in memory.
	rewriteBytes = 4 << 20
	maxPicked    = 4 * tinyCount
)

// candidates lists the shared objects that may be worth rewriting, so that a round need not look at all of them.
type candidates struct {
	// objects were mostly dead or tiny in the manifest numbered seen, or in a draft of the next.
	objects []extent.Object
	seen    int64
}

func mostlyDead(u manifest.Usage) bool {
	return u.Size > 0 && (u.Live*deadRatio <= u.Size || u.Live < tinyBytes && u.Live*2 < u.Size)
}

func isTiny(u manifest.Usage) bool { return u.Size > 0 && u.Size < tinyBytes }

func (w *candidates) update(head, draft *manifest.Manifest) {
	objects := slices.Concat(w.objects, head.SharedSince(w.seen+1), draft.SharedSince(draft.Number))
	objects = slices.DeleteFunc(objects, func(o extent.Object) bool {
		return !isTiny(head.Usage(o)) && !mostlyDead(head.Usage(o)) && !mostlyDead(draft.Usage(o))
	})
	slices.SortFunc(objects, byManifest)
	w.objects, w.seen = slices.Clone(slices.Compact(objects)), head.Number
}

// byManifest orders shared objects, of which a manifest has one.
func byManifest(a, b extent.Object) int { return cmp.Compare(a.Manifest, b.Manifest) }

// pick returns the objects that are worth emptying.
func (w *candidates) pick(m *manifest.Manifest, skip func(extent.Object) bool) (picked []extent.Object) {
	var dead, tiny []extent.Object
	for _, o := range w.objects {
		switch u := m.Usage(o); {
		case skip(o):
		case mostlyDead(u):
			dead = append(dead, o)
		case isTiny(u):
			tiny = append(tiny, o)
		}
	}
	if len(tiny) >= tinyCount {
		dead = append(dead, tiny...)
	}
	var total int64
	for _, o := range dead {
		if total += m.Usage(o).Live; len(picked) > 0 && (total > rewriteBytes || len(picked) == maxPicked) {
			break
		}
		picked = append(picked, o)
	}
	return picked
}

// rewrite moves the live extents of mostly dead or tiny shared objects into the draft's shared object, so that the old
// objects can be deleted.
func (w *Writer) rewrite(ctx context.Context, d *draft) error {
	w.candidates.update(w.head, d.Manifest)
	from := w.candidates.pick(d.Manifest, w.cannotRewrite)
	if len(from) == 0 {
		return nil
	}
	source := extentSource{
		ctx: uplink.WithPriority(ctx, uplink.Bulk), site: w.site, manifest: w.head, small: map[extent.Object][]byte{},
	}
	return w.empty(d, from, source.read, func() bool { return false })
}

func (w *Writer) cannotRewrite(o extent.Object) bool { return w.repairs.objects[o] || w.unreachable[o] }

// empty moves the live extents of some objects into the draft's shared object. It stops early once full returns true.
func (w *Writer) empty(
	d *draft, from []extent.Object, read func(extent.Extent) ([]byte, error), full func() bool,
) error {
	move := extent.Move{From: from, Load: d.load, Read: read, Store: d.shared.store, Release: d.Release}
	// No segment can use an object that is newer than its own last change.
	for _, id := range slices.Collect(d.SegmentsSince(slices.MinFunc(from, byManifest).Manifest)) {
		if full() {
			return nil
		}
		seg, moved := d.Segment(id), false
		for stream, list := range seg.Streams {
			list, changed, err := move.Apply(list)
			if err != nil {
				return err
			}
			seg.Streams[stream], moved = list, moved || changed
		}
		if moved {
			d.SetSegment(id, seg)
		}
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
	small    map[extent.Object][]byte // small has whole tiny objects, so that each takes one request.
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
	if err != nil {
		return nil, err
	}
	return data, checkExtent(e, data)
}

func checkExtent(e extent.Extent, data []byte) error {
	if int64(len(data)) != e.Size || extent.Checksum(0, data) != e.Checksum {
		return fmt.Errorf("byte %d of %s: %w", e.Offset, e.Object.Key(), extent.ErrDamaged)
	}
	return nil
}
