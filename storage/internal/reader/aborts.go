package reader

import (
	"errors"
	"fmt"
	"io"
	"skerry/protocol"
	"skerry/storage/internal/fault"
	"skerry/storage/internal/segment"
	"skerry/storage/internal/slots"
	"skerry/storage/internal/transactions"
	"slices"
)

// rebuildEntries is how much of an index of aborts is held in memory while it is rebuilt.
const rebuildEntries = 4096

// AbortsIn returns the aborted transactions that overlap the offsets from..to, in the order of their markers.
// The waker is as for [segment.Remote].
func (r *Reader) AbortsIn(l *segment.Log, from, to int64, waker segment.Waker) ([]transactions.Abort, error) {
	var found []transactions.Abort
	for complete := false; !complete; {
		view := nextWithAborts(l, from, to)
		if view.Segment == nil {
			break
		}
		var err error
		found, complete, err = r.searchAborts(&view, found, from, to, waker)
		view.Segment.Release()
		if err != nil {
			return found, err
		}
		from = view.Aborts.End()
	}
	return found, nil
}

// nextWithAborts retains the first segment with an abort marker at or after from, if that ends a transaction that
// may have begun before to. Otherwise the view is empty.
func nextWithAborts(l *segment.Log, from, to int64) segment.View {
	l.Lock()
	defer l.Unlock()
	if from >= l.AbortsEnd || l.Deleted {
		return segment.View{}
	}
	for _, seg := range l.SegmentsFrom(from) {
		if seg.Aborts.End() <= from {
			continue
		}
		if seg.Aborts.Floor() >= to {
			break
		}
		seg.Retain()
		return seg.View()
	}
	return segment.View{}
}

func (r *Reader) searchAborts(
	view *segment.View, found []transactions.Abort, from, to int64, waker segment.Waker,
) (all []transactions.Abort, complete bool, err error) {
	x := view.Aborts
	switch {
	case from >= x.StoredEnd():
		return x.Search(found, nil, from, to)
	case view.Segment.Remote:
		file := view.RemoteReader(segment.AbortsStream, waker)
		if all, complete, err = x.Search(found, &file, from, to); errors.Is(err, slots.ErrDamaged) {
			err = file.Distrust(0, x.FileBytes(), err)
		}
		return all, complete, err
	}
	err = r.UseAbortsFile(view.Segment, x, func(file io.ReaderAt) (err error) {
		all, complete, err = x.Search(found, file, from, to)
		return err
	})
	return all, complete, err
}

// UseAbortsFile runs a read of the side file of a retained, local segment's index of aborts. If the file is
// damaged, it rebuilds the file and reads again.
func (r *Reader) UseAbortsFile(seg *segment.Segment, x transactions.Aborts, read func(io.ReaderAt) error) (err error) {
	damaged := func() bool {
		if err = r.CheckAborts(seg, x, false); err == nil {
			err = read(seg.AbortsFile())
		}
		return errors.Is(err, slots.ErrDamaged)
	}
	if !damaged() {
		return seg.Failed(err)
	}
	r.rebuildingAborts.Lock()
	defer r.rebuildingAborts.Unlock()
	if !damaged() {
		return err // Another reader has rebuilt the file meanwhile.
	}
	if err := r.rebuildAborts(seg, x.Floor(), x.StoredEnd()); err != nil {
		return err
	}
	if damaged() {
		return seg.Failed(fault.Damage(fmt.Errorf("%s: %w", seg.AbortsName(), err)))
	}
	r.damage.NoteRepair(seg.Log.ID, seg.AbortsName(),
		"The index of aborted transactions was damaged or missing, and has been rebuilt from its log.")
	return err
}

// CheckAborts fails if the side file is another segment's. Partitions that take part in the same transactions may
// have their markers at the same offsets, so it also compares the last entry with the log's marker.
func (r *Reader) CheckAborts(seg *segment.Segment, x transactions.Aborts, readOnly bool) error {
	last, ok, err := x.LastStored(seg.AbortsFile())
	if !ok {
		return err
	}
	sr := r.Open(seg.LockedView())
	defer sr.Close()
	sr.ReadOnly = readOnly
	var contradicted bool
	// A marker that cannot be read says nothing against the side file, from which a repair will put it back.
	if chunk, err := sr.chunkOf(last.Marker); err == nil {
		_, _, _ = sr.walk(chunk.Start, chunk, func(b protocol.Batch, _ int64) bool {
			contradicted = b.BaseOffset() == last.Marker && b.Count() > 0 && b.ProducerID() != last.Producer
			return b.LastOffset() >= last.Marker
		})
	}
	if contradicted {
		return slots.ErrDamaged
	}
	return nil
}

// rebuildAborts writes the side file again from the offsets from..to. Records
// that the log has since dropped only make transactions start later.
func (r *Reader) rebuildAborts(seg *segment.Segment, from, to int64) error {
	segments, _ := seg.Log.RetainSegments()
	defer segment.ReleaseAll(segments)
	last := slices.Index(segments, seg)
	if last < 0 {
		return fault.ErrDeleted
	}
	r.dir.CloseFiles(seg.AbortsName())
	var open transactions.Open
	var rebuilt transactions.Aborts
	store := func() error {
		entries := rebuilt.Due(true)
		defer rebuilt.Stored(entries)
		return r.dir.StoreIndex(seg.AbortsName(), &rebuilt, entries)
	}
	visit := func(b protocol.Batch) error {
		if b.BaseOffset() >= to {
			return fault.ErrStop
		}
		if abort, aborted := open.Add(b); aborted && abort.Marker >= seg.Base {
			rebuilt.Add(abort)
			if rebuilt.Due(true) == rebuildEntries {
				return store()
			}
		}
		return nil
	}
	for _, source := range segments[:last+1] {
		if err := r.ScanSegment(source, from, visit); err != nil && !errors.Is(err, fault.ErrStop) {
			return err
		}
	}
	return store()
}
