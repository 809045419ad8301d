package vfs

import (
	"errors"
	"io"
	"io/fs"
	"syscall"
)

// Lost reports whether a read failed because the bytes are gone: the file is
// missing or short, or the device or the filesystem cannot return them.
func Lost(err error) bool {
	for _, cause := range [...]error{
		fs.ErrNotExist, io.EOF, io.ErrUnexpectedEOF, syscall.EIO, syscall.EBADMSG, syscall.EUCLEAN, syscall.ENODATA,
	} {
		if errors.Is(err, cause) {
			return true
		}
	}
	return false
}

// attempts is how often a read is tried, so that a transient error does not count as a bad sector.
const attempts = 3

// ReadAround fills buf, which is whole blocks, with all that can be read of them, and returns the offsets of the bad
// blocks. Bad blocks, and whatever lies past the end of the file, read as zeros. A nil file counts as empty.
func ReadAround(file File, buf []byte, offset int64, block int) (bad []int64, err error) {
	read := func(part []byte, at int64) error {
		n, err := 0, io.EOF
		if file != nil {
			n, err = file.ReadAt(part, at)
		}
		if errors.Is(err, io.EOF) {
			clear(part[n:])
			return nil
		}
		return err
	}
	if err := read(buf, offset); !Lost(err) {
		return nil, err
	}
	for ; len(buf) > 0; buf, offset = buf[block:], offset+int64(block) {
		err := read(buf[:block], offset)
		for tried := 1; tried < attempts && Lost(err); tried++ {
			err = read(buf[:block], offset)
		}
		if Lost(err) {
			clear(buf[:block])
			bad = append(bad, offset)
		} else if err != nil {
			return nil, err
		}
	}
	return bad, nil
}
