package index

import (
	"io"
	"sort"

	"skerry/storage/internal/slots"
)

// Chunk is the batches between two entries.
type Chunk struct {
	Number     int
	Start, End Entry
}

// In returns the chunk's bytes in a source that has its segment's.
func (c Chunk) In(source io.ReaderAt) *io.SectionReader {
	return io.NewSectionReader(source, c.Start.Position, c.End.Position-c.Start.Position)
}

// Reader searches a snapshot of an index.
type Reader struct {
	index      Index
	baseOffset int64
	slots      slots.Reader
	checked    bool // The side file is known to be this index's.
}

// Reset points r at a snapshot. The side file is read only if a search needs it.
func (r *Reader) Reset(x Index, baseOffset int64, file io.ReaderAt) {
	r.index, r.baseOffset, r.checked = x, baseOffset, false
	r.slots.Reset(format, file, x.stored)
}

// Index returns the snapshot.
func (r *Reader) Index() *Index { return &r.index }

// ByOffset finds the chunk with the first batch that ends after offset.
func (r *Reader) ByOffset(offset int64) (Chunk, error) {
	return r.search(func(e Entry) bool { return e.Offset > offset })
}

// ByPosition finds the chunk that holds a byte.
func (r *Reader) ByPosition(position int64) (Chunk, error) {
	return r.search(func(e Entry) bool { return e.Position > position })
}

// ByTime finds the first chunk with a timestamp at or after the given one.
func (r *Reader) ByTime(timestamp int64) (Chunk, error) {
	return r.search(func(e Entry) bool { return e.MaxTimestamp >= timestamp })
}

// Next returns the chunk after s, which must not be the last.
func (r *Reader) Next(s Chunk) (Chunk, error) {
	end, err := r.entry(s.Number + 1)
	return Chunk{Number: s.Number + 1, Start: s.End, End: end}, err
}

// search returns the first chunk whose end has reached the goal, or else the open one.
func (r *Reader) search(reached func(Entry) bool) (s Chunk, err error) {
	x := &r.index
	from, count := x.stored, len(x.recent)
	if x.stored > 0 && reached(x.floor) {
		from, count = 0, x.stored
	}
	s.Number = from + sort.Search(count, func(i int) bool {
		var e Entry
		if err == nil {
			e, err = r.entry(from + i)
		}
		return reached(e)
	})
	if err == nil {
		s.Start, err = r.entry(s.Number - 1)
	}
	if err == nil {
		s.End, err = r.entry(s.Number)
	}
	return s, err
}

func (r *Reader) entry(number int) (Entry, error) {
	switch x := &r.index; {
	case number == x.stored-1:
		return x.floor, nil
	case number < 0:
		return New(r.baseOffset).floor, nil
	case number < x.stored:
		return r.storedEntry(number)
	case number < x.stored+len(x.recent):
		return x.recent[number-x.stored], nil
	default:
		return x.end, nil
	}
}
