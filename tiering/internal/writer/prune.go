package writer

import (
	"iter"
	"slices"
	"sort"

	"skerry/storage"
	"skerry/tiering/internal/extent"
	"skerry/tiering/internal/manifest"
	"skerry/tiering/internal/reader"
)

// maxPruned is how many segments with pages one manifest drops, since reading their pages may take requests.
const maxPruned = 256

// prune drops the logs and segments that a snapshot does not have, and reports whether some are left for later.
func (w *Writer) prune(d *draft, snapshot *storage.Snapshot) (more bool, err error) {
	logs, segments := obsolete(d.Manifest, snapshot)
	for _, id := range logs {
		d.DeleteLog(id)
	}
	pruned := 0
	for _, id := range segments {
		seg := d.Segment(id)
		if more = pruned == maxPruned; !more && w.store.Tier().Disown(id) {
			if err := discard(d.Manifest, id, d.load); err != nil {
				return false, err
			}
			if slices.ContainsFunc(seg.Streams[:], hasPage) {
				pruned++
			}
			continue
		}
		d.SetSegment(id, manifest.Segment{Streams: seg.Streams})
	}
	return more, nil
}

func hasPage(list extent.List) bool {
	return slices.ContainsFunc(list, func(e extent.Extent) bool { return e.Kind == extent.Page })
}

// obsolete returns what a manifest has that is not in the store as of a snapshot.
func obsolete(m *manifest.Manifest, snapshot *storage.Snapshot) (logs []storage.LogID, segments []storage.SegmentID) {
	if snapshot.Complete {
		logs = slices.DeleteFunc(m.LogIDs(), func(id storage.LogID) bool { return imageOf(snapshot, id) != nil })
	} else {
		logs = snapshot.Deleted
	}
	check := func(ids iter.Seq[storage.SegmentID]) {
		for id := range ids {
			if l := imageOf(snapshot, id.Log); l == nil || !hasSegment(l, id) {
				segments = append(segments, id)
			}
		}
	}
	if snapshot.Complete {
		check(m.SegmentsSince(0))
		return logs, segments
	}
	for _, id := range logs {
		check(m.SegmentsOf(id, 0))
	}
	for _, l := range snapshot.Logs {
		check(m.SegmentsOf(l.ID, l.From))
	}
	return logs, segments
}

func imageOf(snapshot *storage.Snapshot, id storage.LogID) *storage.LogImage {
	i := sort.Search(len(snapshot.Logs), func(i int) bool { return snapshot.Logs[i].ID >= id })
	if i == len(snapshot.Logs) || snapshot.Logs[i].ID != id {
		return nil
	}
	return &snapshot.Logs[i]
}

func hasSegment(l *storage.LogImage, id storage.SegmentID) bool {
	i := sort.Search(len(l.Segments), func(i int) bool { return l.Segments[i].ID.Base >= id.Base })
	return i < len(l.Segments) && l.Segments[i].ID == id
}

// discard is like release, but tolerates a lost page. A later recount frees the extents that the page listed.
func discard(m *manifest.Manifest, id storage.SegmentID, load extent.Load) error {
	if err := release(m, id, load); !reader.IsDataLoss(err) {
		return err
	}
	m.MarkLeak()
	return release(m, id, unlessLost(load))
}

// release removes a segment and frees its extents. If a page is unreadable, it changes nothing.
func release(m *manifest.Manifest, id storage.SegmentID, load extent.Load) error {
	extents, err := extentsOf(m.Segment(id), load)
	if err != nil {
		return err
	}
	for _, e := range extents {
		m.Release(e)
	}
	m.DeleteSegment(id)
	return nil
}
