package storage

import (
	"errors"

	"skerry/protocol"
	"skerry/storage/internal/transactions"
)

// ReadResult is the result of reading a log.
type ReadResult struct {
	Bounds
	// Records must be released, unless it is empty.
	Records Records
	// More means that the log holds records after these.
	More bool
	// Pending means that there are no records only because they are on their way from the second tier.
	Pending bool
	// Aborted is the aborted transactions that overlap Records. Only ReadCommitted sets it.
	Aborted []protocol.AbortedTransaction
}

// Read finds whole, durable batches from the one that holds offset, up to
// maxBytes and the end of their segment. With atLeastOne, the first batch is
// returned whatever its size. Once it returns, they are in memory and have passed their checksums.
//
// It never waits for the second tier. While that is sending the records, it
// returns none, and the log's watchers are woken when it is worth asking again.
func (l *Log) Read(offset int64, maxBytes int, atLeastOne bool) (ReadResult, error) {
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	read, _, err := l.read(offset, maxBytes, atLeastOne, transactions.Place{Offset: l.highWatermark})
	return read, err
}

// read stops at limit, and also returns the offset after the records. It may release the lock.
func (l *Log) read(offset int64, maxBytes int, atLeastOne bool, limit transactions.Place) (read ReadResult, next int64, err error) {
	s := l.store
	read.Bounds = l.bounds()
	switch {
	case l.deleted:
		return read, 0, errDeleted
	case offset < l.start || offset > l.next():
		return read, 0, errOutOfRange
	}
	if offset >= min(limit.Offset, l.highWatermark) {
		l.markEnd(l.active())
		return read, 0, nil
	}
	if read.More = true; maxBytes <= 0 && !atLeastOne {
		return read, 0, nil
	}
	seg := l.segmentAt(offset)
	if seg == nil {
		read.Records, next = l.lendGap(offset, limit.Offset)
		read.More = next < limit.Offset
		return read, next, nil
	}
	seg.retain()
	records := Records{segment: seg}
	end, next := seg.durable, min(seg.index.End().Offset, limit.Offset)
	if limit.Offset < min(seg.index.End().Offset, read.End) {
		end = limit.Position
		seg.marks.add(next, end)
	} else {
		l.markEnd(seg)
	}
	from, known := seg.marks.find(offset, seg.base)
	to := end
	// A reader that keeps up needs neither the index nor the file.
	if !known || from < seg.tail.Fresh() || to-from > int64(maxBytes) {
		r := newReader(seg)
		if r.durable = end; seg.remote {
			r.remote.waker, maxBytes = (*logWaker)(l), min(maxBytes, s.tier.allowance())
		}
		var after int64
		err := s.unlocked(func() (err error) {
			if !known {
				from, err = r.seek(offset)
			}
			if err == nil {
				to, after, err = r.take(from, int64(maxBytes), atLeastOne)
			}
			return err
		})
		if err == nil && from < to {
			records.held, records.checked = r.lend(), r.checked
		}
		r.close()
		if err != nil || from == to {
			seg.release()
			if errors.Is(err, ErrPending) {
				return ReadResult{Bounds: read.Bounds, Pending: true}, 0, nil
			}
			return read, 0, s.refusal(err)
		}
		if to < end {
			next = after
			seg.marks.add(next, to)
		}
	}
	records.from, records.to = from, to
	read.Records = records
	read.More = to < end || next < limit.Offset
	return read, next, nil
}

// lendGap returns an empty batch for offsets at the log's end that have no records, and the offset after it.
// Without one, a consumer would wait there for the next record, and never see that it has caught up.
func (l *Log) lendGap(from, to int64) (_ Records, next int64) {
	gap := protocol.NewGap(from, to-1, 0)
	gap.Stamp(from, l.epochAt(gap.LastOffset()))
	l.active().retain()
	l.store.tier.lent += cap(gap)
	return Records{segment: l.active(), to: int64(len(gap)), held: &download{data: gap}}, gap.LastOffset() + 1
}

// segmentAt returns the segment with the first durable batch that ends after offset, or nil.
func (l *Log) segmentAt(offset int64) *segment {
	if offset >= l.highWatermark {
		return nil
	}
	for _, seg := range l.segmentsFrom(offset) {
		if seg.durable > 0 { // compaction can leave one empty
			return seg
		}
	}
	return nil
}

func (l *Log) markEnd(seg *segment) {
	if !seg.sealed && seg.durable > 0 {
		seg.marks.add(l.highWatermark, seg.durable)
	}
}

// marks remember where recent reads of a segment ended, as that is where the next ones start.
type marks struct {
	*readEnds // It is nil until the segment is read.
}

type readEnds struct {
	at   [4]struct{ offset, position int64 }
	turn uint8
}

func (m *marks) find(offset, base int64) (position int64, ok bool) {
	if offset <= base {
		return 0, true
	}
	if m.readEnds == nil {
		return 0, false
	}
	for _, mark := range m.at {
		if mark.offset == offset {
			return mark.position, true
		}
	}
	return 0, false
}

func (m *marks) add(offset, position int64) {
	if _, ok := m.find(offset, 0); !ok {
		if m.readEnds == nil {
			m.readEnds = new(readEnds)
		}
		m.turn = (m.turn + 1) % uint8(len(m.at))
		m.at[m.turn].offset, m.at[m.turn].position = offset, position
	}
}
