package storage

import (
	"errors"
	"fmt"
	"slices"
	"sort"

	"skerry/protocol"
	"skerry/storage/internal/slots"
	"skerry/storage/internal/transactions"
)

// rebuildEntries is how much of an index of aborts is held in memory while it is rebuilt.
const rebuildEntries = 4096

// ReadCommitted is Read up to the last stable offset. The records include those
// of aborted transactions, which the result lists for the consumer to drop.
func (l *Log) ReadCommitted(offset int64, maxBytes int, atLeastOne bool) (ReadResult, error) {
	s := l.store
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		read, next, err := l.read(offset, maxBytes, atLeastOne, l.stable)
		seg := read.Records.segment
		if seg == nil {
			return read, err
		}
		aborts, err := l.abortsIn(offset, next, (*logWaker)(l))
		// Entries outlive the records that they describe, so they are all there
		// unless the segment has left the log while the lock was released.
		if seg.buried {
			read.Records.release()
			continue
		}
		if err != nil {
			read.Records.release()
			if errors.Is(err, ErrPending) {
				return ReadResult{Bounds: read.Bounds, Pending: true}, nil
			}
			return ReadResult{Bounds: read.Bounds}, s.refusal(err)
		}
		read.Aborted = slices.Grow(read.Aborted, len(aborts))
		for _, a := range aborts {
			read.Aborted = append(read.Aborted, protocol.AbortedTransaction{ProducerID: a.Producer, FirstOffset: a.First})
		}
		return read, nil
	}
}

// MaxMarkers is how many logs one Change is sure to be able to give a marker,
// beside a coordinator's records about them. It follows from the size of the
// memory for tails and of the journal.
func (s *Store) MaxMarkers() int {
	const markerBytes, coordinatorBytes = 128, 384 // at most, for each log
	byMemory := s.options.TailBytes / 2 / (2*s.block + coordinatorBytes)
	byJournal := s.identity.JournalBytes / 4 / (smallEntryBytes + markerBytes + s.block + coordinatorBytes)
	return int(min(byMemory, byJournal)) - 2 // the coordinator's own log has partial blocks too
}

// addTransactional notes a batch that is about to join the active segment.
func (l *Log) addTransactional(batch protocol.Batch) {
	seg := l.active()
	if abort, ok := l.open.Add(batch, seg.size()); ok {
		seg.aborts.Add(abort)
		l.abortsEnd = seg.aborts.End()
	}
}

// frontier is how far consumers may read, once all that a log now holds is durable.
type frontier struct {
	end    int64
	stable transactions.Place // its position counts only if it is below end
}

func (l *Log) frontier() frontier {
	f := frontier{end: l.next(), stable: transactions.Place{Offset: l.next()}}
	if oldest, ok := l.open.Oldest(); ok {
		f.stable = oldest
	}
	return f
}

func (l *Log) show(f frontier) { l.highWatermark, l.stable = f.end, f.stable }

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
	first := sort.Search(len(l.segments), func(i int) bool { return l.segments[i].index.End().Offset > offset })
	for _, seg := range l.segments[first:] {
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
		all, complete, err = x.Search(found, (*abortsFile)(seg), from, to)
		return errors.Is(err, slots.ErrDamaged)
	}
	if !damaged() {
		return all, complete, err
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
