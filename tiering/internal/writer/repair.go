package writer

import (
	"context"
	"io"
	"slices"
	"time"

	"skerry/storage"
	"skerry/tiering/internal/audit"
	"skerry/tiering/internal/extent"
	"skerry/tiering/internal/manifest"
	"skerry/tiering/internal/reader"
)

// repairs is what the bucket is known to have lost.
type repairs struct {
	faults  map[storage.SegmentID][]audit.Fault
	objects map[extent.Object]bool
	// version counts the lists of faults, and tried is the latest version that a manifest has dealt with.
	version, tried int
	// noParents means that the next manifest must need no other.
	noParents bool
}

func (r *repairs) pending() bool { return r.tried < r.version && len(r.faults) > 0 }

// published records an attempt that has succeeded.
func (r *repairs) published(a *attempt) {
	r.tried = max(r.tried, a.repaired)
	r.noParents = r.noParents && len(a.manifest.Needs()) > 1
}

// SetFaults replaces the list of what the bucket has lost. The disk keeps its copy of those ranges, and the next
// manifest uploads them again.
func (w *Writer) SetFaults(faults []audit.Fault) {
	r := &w.repairs
	r.faults, r.objects = map[storage.SegmentID][]audit.Fault{}, map[extent.Object]bool{}
	r.version++
	for _, f := range faults {
		r.faults[f.Segment], r.objects[f.Object] = append(r.faults[f.Segment], f), true
	}
	if w.owned {
		w.confirm(nil)
	}
}

// Republish makes the next manifest independent of its parents, since the bucket has lost one of them. If the lost
// manifest is the newest, Republish first puts it back from memory.
func (w *Writer) Republish(ctx context.Context) error {
	w.repairs.noParents = true
	if w.head == nil || w.head.Number != w.note.Number || !w.note.owns(w.head) || len(w.head.Shared()) == 0 {
		return nil
	}
	if later, err := manifest.List(ctx, w.site, w.head.Number); err != nil || len(later) > 0 {
		return err
	}
	// Without its latest object, this may be another bucket or an old copy, which must be left alone.
	shared := w.head.Shared()
	if found, err := w.site.List(ctx, shared[len(shared)-1].Key(), ""); err != nil || len(found) == 0 {
		return err
	}
	object, err := w.head.Object()
	if err != nil {
		return err
	}
	return w.site.PutIfAbsent(ctx, manifest.Key(w.head.Number), object)
}

// CheckOwner makes sure that the newest manifest in the bucket is this box's, as of now.
func (w *Writer) CheckOwner(ctx context.Context, now time.Time) error {
	switch {
	case !w.owned:
		return w.load(ctx, now)
	// A manifest in flight would be mistaken for another box's.
	case w.checkedAt.Equal(now) || w.attempt != nil:
		return nil
	}
	return w.checkNewest(ctx, now, w.head.Number)
}

// Head returns the newest manifest that the writer has seen, or nil.
func (w *Writer) Head() *manifest.Manifest { return w.head }

// limits returns how much of each faulty segment's data can be relied on. A fault
// in what has already left the disk is no reason to keep what follows it.
func (r *repairs) limits(store *storage.Store) map[storage.SegmentID]int64 {
	limits := map[storage.SegmentID]int64{}
	for id, faults := range r.faults {
		local, _ := store.Tier().LocalFrom(id)
		for _, f := range faults {
			intact := f.From
			if f.Stream != storage.DataStream {
				intact = 0
			}
			if earlier, known := limits[id]; f.To > local[f.Stream] && (!known || intact < earlier) {
				limits[id] = intact
			}
		}
	}
	return limits
}

// addRepairs makes a draft upload again the faulty extents that its snapshot still has in full. Once it has planned
// maxBytes, it leaves further segments for the next manifest.
func (w *Writer) addRepairs(d *draft, a *attempt, maxBytes int64) (err error) {
	if w.repairs.noParents {
		d.DropParents()
	}
	if !w.repairs.pending() {
		return nil
	}
	var planned int64
	for _, l := range a.source.snapshot.Logs {
		for i := range l.Segments {
			image := &l.Segments[i]
			faults := w.repairs.faults[image.ID]
			if len(faults) == 0 {
				continue
			}
			if planned >= maxBytes {
				a.more = true
				return nil
			}
			seg := d.Segment(image.ID)
			for stream := range storage.StreamCount {
				replacement := d.replacement(streamReader{image, stream}, faults, &planned)
				if seg.Streams[stream], _, err = replacement.Apply(seg.Streams[stream], 0); err != nil {
					return err
				}
			}
			d.SetSegment(image.ID, seg)
		}
	}
	// An older snapshot may lack bytes that the bucket had.
	if a.whole && a.source.snapshot.Complete && len(w.queue) == 1 && !w.snapshotDeferred {
		a.repaired = w.repairs.version
	}
	return nil
}

func (d *draft) replacement(source streamReader, faults []audit.Fault, planned *int64) *extent.Replacement {
	faults = slices.DeleteFunc(slices.Clone(faults), func(f audit.Fault) bool { return f.Stream != source.stream })
	return &extent.Replacement{
		Faulty: func(from, to int64) bool {
			return slices.ContainsFunc(faults, func(f audit.Fault) bool { return f.Overlaps(from, to) })
		},
		Blamed: func(e extent.Extent, from, to int64) bool {
			return slices.ContainsFunc(faults, func(f audit.Fault) bool {
				return f.Object == e.Object && f.Overlaps(from, to)
			})
		},
		With: func(from, to int64) (fresh extent.List, err error) {
			if from < source.image.LocalFrom(source.stream) || to > source.image.Bytes[source.stream] {
				return nil, nil
			}
			for *planned += to - from; from < to; from += MaxManifestBytes {
				e, err := d.place(io.NewSectionReader(source, from, min(to-from, MaxManifestBytes)), source.stream)
				if err != nil {
					return nil, err
				}
				fresh = append(fresh, e)
			}
			return fresh, nil
		},
		Load: unlessLost(d.load), Store: d.shared.store, Release: releaser(d.Manifest, d.load),
	}
}

// releaser returns a function that releases an extent, and asks for a recount if the extent is a lost page. Any other
// page has just been read, so the check costs no request.
func releaser(m *manifest.Manifest, load extent.Load) func(extent.Extent) {
	return func(e extent.Extent) {
		m.Release(e)
		if e.Kind != extent.Page {
			return
		}
		if _, err := load(e); err != nil {
			m.MarkLeak()
		}
	}
}

// unlessLost returns a loader that treats a lost page as empty.
func unlessLost(load extent.Load) extent.Load {
	return func(page extent.Extent) (extent.List, error) {
		inner, err := load(page)
		if reader.IsDataLoss(err) {
			return nil, nil
		}
		return inner, err
	}
}
