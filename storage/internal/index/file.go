package index

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"

	"github.com/twmb/franz-go/pkg/kbin"

	"skerry/internal/vfs"
)

// The side file is a row of 40-byte slots. The first holds "SKI" and the format
// version. Each other holds an entry and a CRC-32C seeded with its number, so a
// search trusts exactly what it reads.
const (
	slotSize  = 40
	entrySize = slotSize - 4
	magic     = "SKI\x01"
)

// ErrDamaged means that the side file has to be rebuilt from its segment.
var ErrDamaged = errors.New("the index is damaged")

// Store writes the n oldest entries in memory to the side file. It finds a full
// disk before it writes, so that error may be retried.
func (x *Index) Store(file vfs.File, n int) error {
	b, at := make([]byte, 0, (n+1)*slotSize), slotOffset(x.stored)
	if x.stored == 0 {
		b, at = append(b, magic...)[:slotSize], 0
	}
	for i, e := range x.recent[:n] {
		b = e.appendTo(b)
		b = kbin.AppendUint32(b, slotChecksum(x.stored+i, b[len(b)-entrySize:]))
	}
	if err := file.Allocate(at + int64(len(b))); err != nil {
		return err
	}
	_, err := file.WriteAt(b, at)
	return err
}

// StoredBytes is how much of the segment the side file describes.
func (x *Index) StoredBytes() int64 { return x.floor.Position }

func slotOffset(number int) int64 { return int64(number+1) * slotSize }

func slotChecksum(number int, entry []byte) uint32 {
	return crc32.Update(uint32(number), castagnoli, entry)
}

func parseSlot(number int, slot []byte) (Entry, error) {
	if binary.BigEndian.Uint32(slot[entrySize:]) != slotChecksum(number, slot[:entrySize]) {
		return Entry{}, ErrDamaged
	}
	return decodeEntry(&kbin.Reader{Src: slot}), nil
}

// slots reads the side file through a small window, since a search ends among neighbours.
type slots struct {
	first, count int
	window       [64 * slotSize]byte
}

func (s *slots) read(file io.ReaderAt, number, stored int) (Entry, error) {
	if number < s.first || number >= s.first+s.count {
		const size = len(s.window) / slotSize
		first := number / size * size
		count := min(size, stored-first)
		s.count = 0
		if _, err := file.ReadAt(s.window[:count*slotSize], slotOffset(first)); errors.Is(err, io.EOF) {
			return Entry{}, ErrDamaged
		} else if err != nil {
			return Entry{}, err
		}
		s.first, s.count = first, count
	}
	return parseSlot(number, s.window[(number-s.first)*slotSize:][:slotSize])
}
