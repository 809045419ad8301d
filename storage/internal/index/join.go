package index

import (
	"cmp"

	"skerry/storage/internal/slots"
)

// Join returns the index of a segment that is x's followed by next's, with all
// of its closed chunks in the side file. So must x's be: it is New, or a join.
func (x Index) Join(next Index) Index {
	if next.end.Position == 0 {
		return x
	}
	joined := x.closed()
	next.Stored(len(next.recent))
	if next.stored > 0 {
		joined.stored, joined.floor = joined.stored+next.stored, x.shift(next.floor)
	}
	joined.end = x.shift(next.end)
	joined.Inherit(next)
	return joined
}

// Inherit notes that the segment's last records come from another, whose undated ones keep their age.
func (x *Index) Inherit(source Index) { x.undated = cmp.Or(source.undated, x.undated) }

// closed ends the open chunk early, as a checksum cannot go on into the next segment.
func (x Index) closed() Index {
	if x.end.Position > x.floor.Position {
		x.stored, x.floor = x.stored+1, x.end
	}
	return x
}

func (x *Index) shift(e Entry) Entry {
	e.Position, e.MaxTimestamp = e.Position+x.end.Position, max(e.MaxTimestamp, x.end.MaxTimestamp)
	return e
}

// FileBytes is the size of the side file.
func (x *Index) FileBytes() int64 { return format.FileBytes(x.stored) }

// ReadJoined reads the side file of the join of before and r's index, past the end of before's own.
func (r *Reader) ReadJoined(before Index, buf []byte, position int64) error {
	first := before.closed().stored
	return slots.Render(format, buf, position, func(number int) (Entry, error) {
		if number < first {
			return before.end, nil
		}
		e, err := r.entry(number - first)
		return before.shift(e), err
	}, Entry.appendTo)
}
