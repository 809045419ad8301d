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
	joined := x.get()
	if x.End() == 0 {
		joined.floor = next.get().floor
	}
	joined.stored, joined.storedEnd = joined.stored+next.get().stored+len(next.get().recent), next.End()
	return Aborts{&joined}
}

// FileBytes is the size of the side file.
func (x *Aborts) FileBytes() int64 { return format.FileBytes(x.get().stored) }

// ReadJoined reads the side file of the join of before and x, past the end of before's own.
func (x *Aborts) ReadJoined(before Aborts, file io.ReaderAt, buf []byte, position int64) error {
	var stored slots.Reader
	stored.Reset(format, file, x.get().stored)
	return slots.Render(format, buf, position, func(number int) (Abort, error) {
		if number -= before.get().stored; number >= x.get().stored {
			return x.get().recent[number-x.get().stored], nil
		}
		b, err := stored.Entry(number)
		return decodeAbort(&kbin.Reader{Src: b}), err
	}, Abort.appendTo)
}
