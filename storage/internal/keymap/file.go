package keymap

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"path"

	"skerry/internal/base/disk/vfs"
)

// A file is frames: the length of the rest, a CRC-32C, a kind, and a payload. Each checksum goes on from
// the one before, so nothing is believed that follows a torn write or is left from an earlier attempt.
const (
	frameHeaderBytes = 8
	maxFrameBytes    = 1 << 20
	writeBytes       = 128 << 10
)

type frameKind byte

const (
	frameStart frameKind = iota + 1 // It has the version, the identity, the end, and random bytes.
	frameBlock                      // It has entries of a sorted run.
	frameRun                        // It ends a run, with its offsets, its count, and whether the table overflowed.
	frameNote                       // It has the end that was reached, and the caller's note.
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// place is where a frame starts.
type place struct {
	position int64
	checksum uint32 // It covers the frames before this place.
}

type file struct {
	fs     vfs.FS
	name   string
	grow   func(size int64) error
	handle vfs.File // It is nil until there is something to write.
	linked bool
	codec  codec
	// Frames count up to committed. Those from there to end are being added, and the last of them are in buffer.
	committed, end place
	buffer         []byte
}

func (f *file) add(kind frameKind, payload []byte) error {
	start := len(f.buffer)
	f.buffer = binary.BigEndian.AppendUint32(f.buffer, uint32(1+len(payload)))
	f.buffer = append(append(f.buffer, 0, 0, 0, 0, byte(kind)), payload...)
	frame := f.buffer[start:]
	f.end = place{
		f.end.position + int64(len(frame)), crc32.Update(f.end.checksum, castagnoli, frame[frameHeaderBytes:]),
	}
	binary.BigEndian.PutUint32(frame[4:], f.end.checksum)
	if len(f.buffer) < writeBytes {
		return nil
	}
	return f.flush()
}

func (f *file) flush() error {
	err := f.grow(f.end.position)
	if err == nil && f.handle == nil {
		if err = f.fs.Mkdir(path.Dir(f.name)); err == nil {
			f.handle, err = f.fs.Open(f.name, vfs.Write|vfs.Create)
		}
	}
	if err == nil {
		_, err = f.handle.WriteAt(f.buffer, f.end.position-int64(len(f.buffer)))
	}
	f.buffer = f.buffer[:0]
	return err
}

// commit makes durable the frames that fill adds, or else forgets them.
func (f *file) commit(fill func() error) error {
	err := fill()
	if err == nil {
		err = f.flush()
	}
	if err == nil && f.linked {
		err = f.fs.Sync(f.name)
	} else if err == nil {
		err = f.fs.Sync(f.name, path.Dir(f.name), ".")
	}
	if err == nil {
		f.committed, f.linked = f.end, true
		return nil
	}
	err = errors.Join(err, f.rollBack())
	if vfs.DiskFull(err) {
		return errors.Join(ErrNoRoom, err)
	}
	return err
}

func (f *file) rollBack() error {
	f.end, f.buffer = f.committed, f.buffer[:0]
	if f.handle == nil {
		return nil
	}
	return errors.Join(f.handle.Truncate(f.end.position), f.grow(f.end.position))
}

// read returns the frame at a place, which it moves on. The payload is in the buffer.
func (f *file) read(at *place, buffer *[]byte) (frameKind, []byte, error) {
	var header [frameHeaderBytes]byte
	if err := f.readAt(header[:], at.position); err != nil {
		return 0, nil, err
	}
	size := binary.BigEndian.Uint32(header[:])
	if size == 0 || size > maxFrameBytes {
		return 0, nil, ErrDamaged
	}
	if cap(*buffer) < int(size) {
		*buffer = make([]byte, size)
	}
	frame := (*buffer)[:size]
	if err := f.readAt(frame, at.position+frameHeaderBytes); err != nil {
		return 0, nil, err
	}
	checksum := crc32.Update(at.checksum, castagnoli, frame)
	if checksum != binary.BigEndian.Uint32(header[4:]) {
		return 0, nil, ErrDamaged
	}
	*at = place{at.position + frameHeaderBytes + int64(size), checksum}
	return frameKind(frame[0]), frame[1:], nil
}

func (f *file) readAt(buf []byte, position int64) error {
	_, err := f.handle.ReadAt(buf, position)
	if errors.Is(err, io.EOF) || vfs.Lost(err) {
		return ErrDamaged
	}
	return err
}

func (f *file) close() error {
	handle := f.handle
	f.handle = nil
	if handle == nil {
		return nil
	}
	return handle.Close()
}

func (f *file) remove() error {
	if f.handle == nil {
		return f.grow(0)
	}
	f.committed, f.end, f.linked = place{}, place{}, false
	return errors.Join(f.close(), vfs.RemoveIfPresent(f.fs, f.name), f.grow(0))
}
