package transactions

import (
	"io"

	"github.com/twmb/franz-go/pkg/kbin"

	"skerry/storage/internal/slots"
)

// Join returns the index of a segment that is x's followed by next's, with all
// of its entries in the side file. So must x's be: it is empty, or a join.
func (x Aborts) Join(next Aborts) Aborts {
	if next.End() == 0 {
		return x
	}
	if x.End() == 0 {
		x.floor = next.floor
	}
	x.stored, x.storedEnd = x.stored+next.stored+len(next.recent), next.End()
	return x
}

// FileBytes is the size of the side file.
func (x *Aborts) FileBytes() int64 { return format.FileBytes(x.stored) }

// ReadJoined reads the side file of the join of before and x, past the end of before's own.
func (x *Aborts) ReadJoined(before Aborts, file io.ReaderAt, buf []byte, position int64) error {
	var stored slots.Reader
	stored.Reset(format, file, x.stored)
	return slots.Render(format, buf, position, func(number int) (Abort, error) {
		if number -= before.stored; number >= x.stored {
			return x.recent[number-x.stored], nil
		}
		b, err := stored.Entry(number)
		return decodeAbort(&kbin.Reader{Src: b}), err
	}, Abort.appendTo)
}
