package storage

import (
	"errors"
	"io"
	"io/fs"

	"skerry/internal/base/disk/vfs"
	"skerry/internal/base/memory"
)

// rawFile reads what the disk itself holds, past the page cache, with zeros for
// what is missing or unreadable. It takes no lock, and its methods do I/O.
type rawFile struct {
	store  *Store
	file   vfs.File // nil if it is missing
	size   int64
	buffer memory.Region
	// unreadable is set once a block has been given up.
	unreadable bool
}

func (s *Store) openRaw(name string) (*rawFile, error) {
	f := &rawFile{store: s}
	file, err := s.fs.Open(name, vfs.Direct)
	if errors.Is(err, fs.ErrNotExist) {
		return f, nil
	} else if err != nil {
		return nil, err
	}
	f.file = file
	if f.size, err = file.Size(); err == nil {
		f.buffer, err = memory.Map(int(s.ceil(scanBytes)))
	}
	if err != nil {
		f.close()
		return nil, err
	}
	return f, nil
}

func (f *rawFile) close() {
	if f.file != nil {
		_ = f.file.Close() // it was only read
		f.buffer.Unmap()
	}
}

func (f *rawFile) ReadAt(buf []byte, position int64) (done int, _ error) {
	s := f.store
	for done < len(buf) && position < f.size {
		from := s.floor(position)
		blocks := f.buffer[:min(int64(len(f.buffer)), s.ceil(position+int64(len(buf)-done))-from)]
		bad, err := vfs.ReadAround(f.file, blocks, from, int(s.block))
		if len(bad) > 0 {
			f.unreadable, err = true, s.checkDevice()
		}
		if err != nil {
			return done, err
		}
		n := copy(buf[done:], blocks[position-from:])
		done, position = done+n, position+int64(n)
	}
	clear(buf[done:])
	return len(buf), nil
}

// checkDevice tells bad sectors, which lose what they held, from a device that returns nothing for now. It does I/O.
func (s *Store) checkDevice() error {
	file, err := s.fs.Open(identityFile, vfs.Direct)
	if err != nil {
		return err
	}
	block, err := memory.Map(int(s.block))
	if err == nil {
		_, err = file.ReadAt(block, 0)
		block.Unmap()
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return errors.Join(err, file.Close())
}
