package index

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kbin"

	"skerry/internal/base/disk/vfs"
	"skerry/storage/internal/slots"
)

var format = slots.Format{Magic: [4]byte{'S', 'K', 'I', 1}, EntryBytes: 36}

// Store writes the n oldest entries in memory to the side file. It first empties
// a file that is not this index's, since the new entries would make the old ones look right.
func (x *Index) Store(file vfs.File, n int) error {
	var r Reader
	r.Reset(*x, 0, file)
	if x.stored == 0 || !errors.Is(r.checkFile(), slots.ErrDamaged) {
		return slots.Write(format, file, x.stored, x.recent[:n], Entry.appendTo)
	}
	if err := file.Truncate(0); err != nil {
		return err
	}
	return slots.Write(format, file, x.stored-1, append([]Entry{x.floor}, x.recent[:n]...), Entry.appendTo)
}

// AgreesWith reports whether an index that was made from the segment's batches, and is
// all in memory, matches the side file's last entry and every other that can still be read.
func (r *Reader) AgreesWith(rebuilt *Index) bool {
	if len(rebuilt.recent) != r.index.stored {
		return false
	}
	for number, made := range rebuilt.recent {
		if known, err := r.entry(number); err == nil && !known.sameBatches(made) {
			return false
		}
	}
	return true
}

// sameBatches leaves out the append time, which a rebuilt entry does not know.
func (e Entry) sameBatches(other Entry) bool {
	return e.Position == other.Position && e.Offset == other.Offset && e.Checksum == other.Checksum
}

// StoredBytes is how much of the segment the side file describes.
func (x *Index) StoredBytes() int64 { return x.floor.Position }

// NextReadable returns, as one chunk, all from the end of s to the next entry that is not damaged.
// If it has passed any, its checksum covers only its last part.
func (r *Reader) NextReadable(s Chunk) (Chunk, error) {
	for number := s.Number + 1; ; number++ {
		end, err := r.entry(number)
		if !errors.Is(err, slots.ErrDamaged) {
			return Chunk{Number: number, Start: s.End, End: end}, err
		}
	}
}

// checkFile fails for another segment's side file, whose slots are all sound.
func (r *Reader) checkFile() error {
	if r.checked {
		return nil
	}
	b, err := r.slots.Last()
	if err == nil && !decodeEntry(&kbin.Reader{Src: b}).sameBatches(r.index.floor) {
		err = slots.ErrDamaged
	}
	r.checked = err == nil
	return err
}

func (r *Reader) storedEntry(number int) (Entry, error) {
	if err := r.checkFile(); err != nil {
		return Entry{}, err
	}
	b, err := r.slots.Entry(number)
	return decodeEntry(&kbin.Reader{Src: b}), err
}
