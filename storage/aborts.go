package storage

import (
	"errors"
	"fmt"
	"slices"

	"skerry/protocol"
	"skerry/storage/internal/slots"
	"skerry/storage/internal/transactions"
)

// rebuildEntries is how much of an index of aborts is held in memory while it is rebuilt.
const rebuildEntries = 4096

// abortsIn returns the aborted transactions that overlap the offsets from..to,
// in the order of their markers. It may release the lock. The waker is as for Remote.
func (l *Log) abortsIn(from, to int64, waker Waker) (found []transactions.Abort, err error) {
	for complete := false; !complete && err == nil && from < l.abortsEnd; {
		seg := l.nextWithAborts(from)
		if seg == nil || seg.aborts.Floor() >= to {
			break
		}
		x := seg.aborts
		if from >= x.StoredEnd() {
			found, complete, err = x.Search(found, nil, from, to)
		} else if seg.remote {
			file := seg.remoteFile(AbortsStream, waker)
			err = l.store.unlocked(func() (err error) {
				if found, complete, err = x.Search(found, &file, from, to); errors.Is(err, slots.ErrDamaged) {
					err = file.distrust(0, x.FileBytes(), err)
				}
				return err
			})
		} else {
			seg.retain()
			err = l.store.unlocked(func() (err error) {
				found, complete, err = seg.searchAborts(x, found, from, to)
				return err
			})
			seg.release()
		}
		from = x.End()
	}
	return found, err
}

// nextWithAborts returns the first segment with an abort marker at or after an offset, or nil.
func (l *Log) nextWithAborts(offset int64) *segment {
	for _, seg := range l.segmentsFrom(offset) {
		if seg.aborts.End() > offset {
			return seg
		}
	}
	return nil
}

// searchAborts searches a snapshot of a retained segment's index, rebuilding its side file if need be. It does I/O.
func (seg *segment) searchAborts(x transactions.Aborts, found []transactions.Abort, from, to int64) (all []transactions.Abort, complete bool, err error) {
	s := seg.log.store
	damaged := func() bool {
		if err = seg.checkAborts(x, false); err == nil {
			all, complete, err = x.Search(found, (*abortsFile)(seg), from, to)
		}
		return errors.Is(err, slots.ErrDamaged)
	}
	if !damaged() {
		return all, complete, seg.failed(err)
	}
	s.rebuildingAborts.Lock()
	defer s.rebuildingAborts.Unlock()
	if !damaged() {
		return all, complete, err // another reader has seen to it
	}
	if err := seg.rebuildAborts(x.Floor(), x.StoredEnd()); err != nil {
		return nil, false, err
	}
	if damaged() {
		return nil, false, seg.failed(damageError{fmt.Errorf("%s: %w", seg.abortsName(), err)})
	}
	s.noteRepair(seg.log.id, seg.abortsName(), "The index of aborted transactions was damaged or missing, and has been rebuilt from its log.")
	return all, complete, err
}

// checkAborts fails for another segment's side file. Partitions that take part in the same transactions
// may have their markers at the same offsets, so it also asks the log. It takes the lock itself, and does I/O.
func (seg *segment) checkAborts(x transactions.Aborts, passive bool) error {
	last, ok, err := x.LastStored((*abortsFile)(seg))
	if !ok {
		return err
	}
	s := seg.log.store
	s.mu.Lock()
	r := newReader(seg)
	s.mu.Unlock()
	defer r.close()
	r.passive = passive
	var contradicted bool
	// A marker that cannot be read says nothing against the side file, from which the mender will put it back.
	if st, err := r.stretchOf(last.Marker); err == nil {
		_, _, _ = r.walk(st.Start, st, func(b protocol.Batch, _ int64) bool {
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
// that the log has since dropped only make transactions start later. It does I/O.
func (seg *segment) rebuildAborts(from, to int64) error {
	l, s := seg.log, seg.log.store
	segments, _ := l.retainSegments()
	defer l.releaseSegments(segments)
	last := slices.Index(segments, seg)
	if last < 0 {
		return errDeleted
	}
	// An open descriptor may be of a file that has been removed or replaced.
	s.files.CloseIf(func(name string) bool { return name == seg.abortsName() })
	var open transactions.Open
	var rebuilt transactions.Aborts
	store := func() error {
		entries := rebuilt.Due(true)
		defer rebuilt.Stored(entries)
		return s.storeSide(seg.abortsName(), &rebuilt, entries)
	}
	visit := func(b protocol.Batch) error {
		if b.BaseOffset() >= to {
			return errFound
		}
		if !b.IsTransactional() || b.Count() == 0 {
			return nil
		}
		if abort, ok := open.Add(b, 0); ok && abort.Marker >= seg.base {
			if rebuilt.Add(abort); rebuilt.Due(true) == rebuildEntries {
				return store()
			}
		}
		return nil
	}
	for _, source := range segments[:last+1] {
		if err := source.scanFrom(atOffset(from), visit); err != nil && !errors.Is(err, errFound) {
			return err
		}
	}
	return store()
}
