package storage

import (
	"sort"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/protocol"
)

var errOutOfRange = protocol.Errorf(kerr.OffsetOutOfRange, "the offset is outside the partition's log")

// Read is the result of reading a log.
type Read struct {
	Bounds
	// Records must be released, unless it is empty.
	Records Records
	// More means that the log holds records after these.
	More bool
}

// Read finds whole, durable batches from the one that holds offset, up to
// maxBytes and the end of their segment. With atLeastOne, the first batch is
// returned whatever its size. Once it returns, sending them does not wait for the disk.
func (l *Log) Read(offset int64, maxBytes int, atLeastOne bool) (Read, error) {
	s := l.store
	s.mu.Lock()
	defer s.mu.Unlock()
	read := Read{Bounds: l.bounds()}
	switch {
	case l.deleted:
		return read, errDeleted
	case offset < l.start || offset > l.next():
		return read, errOutOfRange
	}
	seg := l.segmentAt(offset)
	if seg == nil {
		l.markEnd(l.active())
		return read, nil
	}
	if read.More = true; maxBytes <= 0 && !atLeastOne {
		return read, nil
	}
	seg.retain()
	end := seg.durable
	l.markEnd(seg)
	from, known := seg.marks.find(offset, seg.base)
	to := end
	// A reader that keeps up needs neither the index nor the file.
	if !known || from < seg.tail.Start() || to-from > int64(maxBytes) {
		r := newReader(seg)
		var next int64
		err := s.unlocked(func() (err error) {
			if !known {
				from, err = r.seek(offset)
			}
			if err == nil {
				to, next, err = r.take(from, int64(maxBytes), atLeastOne)
			}
			return err
		})
		r.close()
		if err != nil || from == to {
			seg.release()
			return read, s.refusal(err)
		}
		if to < end {
			seg.marks.add(next, to)
		}
	}
	read.Records = Records{segment: seg, from: from, to: to}
	read.More = to < end || seg.sealed && seg.index.End().Offset < read.End
	return read, nil
}

// segmentAt returns the segment with the first durable batch that ends after offset, or nil.
func (l *Log) segmentAt(offset int64) *segment {
	if offset >= l.highWatermark {
		return nil
	}
	first := sort.Search(len(l.segments), func(i int) bool { return l.segments[i].index.End().Offset > offset })
	for _, seg := range l.segments[first:] {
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
	at   [4]struct{ offset, position int64 }
	turn uint8
}

func (m *marks) find(offset, base int64) (position int64, ok bool) {
	if offset <= base {
		return 0, true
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
		m.turn = (m.turn + 1) % uint8(len(m.at))
		m.at[m.turn].offset, m.at[m.turn].position = offset, position
	}
}
