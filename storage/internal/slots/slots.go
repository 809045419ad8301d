// Package slots is the format of a segment's side files.
//
// A file is a row of equal slots. The first holds three letters and the format
// version. Each other holds an entry and a CRC-32C seeded with those four bytes
// and its number, so a search trusts exactly what it reads.
package slots

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"

	"skerry/internal/base/disk/vfs"
)

const checksumBytes = 4

// ErrDamaged means that a side file has to be rebuilt from the log.
var ErrDamaged = errors.New("the index is damaged")

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Format is one kind of side file.
type Format struct {
	Magic      [4]byte
	EntryBytes int
}

func (f Format) slotBytes() int          { return f.EntryBytes + checksumBytes }
func (f Format) offset(number int) int64 { return int64(number+1) * int64(f.slotBytes()) }

func (f Format) checksum(number int, entry []byte) uint32 {
	return crc32.Update(binary.BigEndian.Uint32(f.Magic[:])+uint32(number), castagnoli, entry)
}

// Write stores entries from the slot numbered first on. It finds a full disk
// before it writes, so that error may be retried.
func Write[E any](f Format, file vfs.File, first int, entries []E, appendTo func(E, []byte) []byte) error {
	b, at := make([]byte, 0, (len(entries)+1)*f.slotBytes()), f.offset(first)
	if first == 0 {
		b, at = append(b, f.Magic[:]...)[:f.slotBytes()], 0
	}
	for i, e := range entries {
		b = appendTo(e, b)
		b = binary.BigEndian.AppendUint32(b, f.checksum(first+i, b[len(b)-f.EntryBytes:]))
	}
	if err := file.Allocate(at + int64(len(b))); err != nil {
		return err
	}
	_, err := file.WriteAt(b, at)
	return err
}

// FileBytes is the size of a file of so many entries.
func (f Format) FileBytes(entries int) int64 {
	if entries == 0 {
		return 0
	}
	return f.offset(entries)
}

// Render fills buf with what a file of the given entries would hold at a position.
func Render[E any](
	f Format, buf []byte, position int64, entry func(number int) (E, error), appendTo func(E, []byte) []byte,
) error {
	slot := make([]byte, 0, f.slotBytes())
	for number, skip :=
		int(position/int64(f.slotBytes()))-1, position%int64(f.slotBytes()); len(buf) > 0; number, skip = number+1, 0 {
		if number < 0 {
			slot = append(slot, f.Magic[:]...)[:f.slotBytes()]
		} else {
			e, err := entry(number)
			if err != nil {
				return err
			}
			slot = appendTo(e, slot[:0])
			slot = binary.BigEndian.AppendUint32(slot, f.checksum(number, slot))
		}
		buf = buf[copy(buf, slot[skip:]):]
	}
	return nil
}

// Reader reads a side file through a small window, since a search ends among neighbours.
type Reader struct {
	format       Format
	file         io.ReaderAt
	stored       int
	first, count int
	window       [2560]byte
}

// Reset points r at a file that should hold so many entries.
func (r *Reader) Reset(f Format, file io.ReaderAt, stored int) {
	r.format, r.file, r.stored, r.count = f, file, stored, 0
}

// Last returns the bytes of the last entry. A slot's checksum does not say whose file it is in,
// so a caller compares this one with what the checkpoint knows of it before it trusts the others.
func (r *Reader) Last() ([]byte, error) { return r.Entry(r.stored - 1) }

// Entry returns the bytes of an entry, which are valid until the next call.
func (r *Reader) Entry(number int) ([]byte, error) {
	f := r.format
	if number < r.first || number >= r.first+r.count {
		size := len(r.window) / f.slotBytes()
		first := number / size * size
		count := min(size, r.stored-first)
		r.count = 0
		if _, err := r.file.ReadAt(r.window[:count*f.slotBytes()], f.offset(first)); errors.Is(err, io.EOF) {
			return nil, ErrDamaged
		} else if err != nil {
			return nil, err
		}
		r.first, r.count = first, count
	}
	slot := r.window[(number-r.first)*f.slotBytes():]
	if binary.BigEndian.Uint32(slot[f.EntryBytes:]) != f.checksum(number, slot[:f.EntryBytes]) {
		return nil, ErrDamaged
	}
	return slot[:f.EntryBytes], nil
}
