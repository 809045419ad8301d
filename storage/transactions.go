package storage

import (
	"errors"
	"slices"

	"skerry/protocol"
	"skerry/storage/internal/transactions"
)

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
