package index

import (
	"github.com/twmb/franz-go/pkg/kbin"

	"skerry/internal/vfs"
	"skerry/storage/internal/slots"
)

var format = slots.Format{Magic: [4]byte{'S', 'K', 'I', 1}, EntryBytes: 36}

// Store writes the n oldest entries in memory to the side file.
func (x *Index) Store(file vfs.File, n int) error {
	return slots.Write(format, file, x.stored, x.recent[:n], Entry.appendTo)
}

// StoredBytes is how much of the segment the side file describes.
func (x *Index) StoredBytes() int64 { return x.floor.Position }

// StoredRest returns, as one stretch with no checksum, all from an entry to the end of the side file.
func (x *Index) StoredRest(from Entry) Stretch {
	return Stretch{Number: x.stored - 1, Start: from, End: x.floor}
}

func (r *Reader) storedEntry(number int) (Entry, error) {
	b, err := r.slots.Entry(number)
	return decodeEntry(&kbin.Reader{Src: b}), err
}
