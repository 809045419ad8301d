package reclaim

import (
	"skerry/storage/internal/entry"
	"skerry/storage/internal/segment"
	"skerry/storage/internal/space"
	"skerry/storage/internal/writer"
	"slices"
)

// nextToDrop is the chooser for logs that would rather lose their oldest records than refuse new ones.
func (r *Reclaimer) nextToDrop(l *writer.Log) *segment.Segment {
	if !l.Config.DropOldest || l.Config.Internal || l.Mirrored {
		return nil
	}
	first := l.FirstLocal()
	// Eviction may yet turn out to free enough, and it loses nothing.
	if first < 0 || l.Tiered() && r.Writer.Space.Now().Eviction == space.EvictionUndecided {
		return nil
	}
	for _, seg := range l.Segments[first:] {
		if !l.Ended(seg) {
			return nil
		}
		// A segment's markers may be all that says that earlier records, which stay, were aborted.
		markersNeeded := l.HasRemote() && seg.Aborts.End() > 0 && seg.Aborts.Floor() < gapStart(seg).Base
		if !seg.Remote && seg.Size() > 0 && !markersNeeded {
			return seg
		}
	}
	return nil
}

// gapStart returns the first segment of the gap that a segment would leave, which includes the empty ones before it.
func gapStart(seg *segment.Segment) *segment.Segment {
	segments := seg.Log.Segments
	i := slices.Index(segments, seg)
	for i > 0 && segments[i-1].Size() == 0 && !segments[i-1].Remote {
		i--
	}
	return segments[i]
}

// drop deletes a sealed segment. If older records are in the remote tier, where they take no room on the disk,
// those stay, and the segment leaves a gap as compaction does.
func (r *Reclaimer) drop(seg *segment.Segment) (entry.Entry, *Dropped) {
	l := seg.Log
	next := l.Segments[slices.Index(l.Segments, seg)+1].Base
	dropped := &Dropped{Log: l.ID, From: max(seg.Base, l.Partition.Start), To: next, Bytes: seg.Size()}
	r.Writer.Space.Update(func(s *space.State) {
		s.Counts.DroppedRanges++
		s.Counts.DroppedRecords += uint64(dropped.To - dropped.From)
		s.Counts.DroppedBytes += uint64(dropped.Bytes)
	})
	if l.HasRemote() {
		return entry.Gap(gapStart(seg), next), dropped
	}
	return entry.Entry{Kind: entry.Trim, Number: next}, dropped
}
