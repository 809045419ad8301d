package damage

import (
	"errors"
	"io"
	"io/fs"
	"skerry/internal/base/disk/vfs"
	"skerry/internal/base/memory"
	"skerry/storage/internal/identity"
	"skerry/storage/internal/segment"
)

// RawFile reads what the disk itself holds, past the page cache, with zeros for what is missing or unreadable.
type RawFile struct {
	Size int64
	// Unreadable is set once a block has been given up.
	Unreadable bool

	dir    *segment.Dir
	file   vfs.File
	buffer memory.Region
}

// OpenRaw opens a file, which may be missing.
func OpenRaw(dir *segment.Dir, name string) (*RawFile, error) {
	f := &RawFile{dir: dir}
	file, err := dir.FS.Open(name, vfs.Direct)
	if errors.Is(err, fs.ErrNotExist) {
		return f, nil
	} else if err != nil {
		return nil, err
	}
	f.file = file
	if f.Size, err = file.Size(); err == nil {
		f.buffer, err = memory.Map(int(dir.Ceil(segment.ScanBytes)))
	}
	if err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

// Missing reports whether the file does not exist.
func (f *RawFile) Missing() bool { return f.file == nil }

// Close frees the descriptor and the buffer.
func (f *RawFile) Close() {
	if f.file != nil {
		_ = f.file.Close() // The file was only read.
		f.buffer.Unmap()
	}
}

func (f *RawFile) ReadAt(buf []byte, position int64) (done int, _ error) {
	d := f.dir
	for done < len(buf) && position < f.Size {
		from := d.Floor(position)
		blocks := f.buffer[:min(int64(len(f.buffer)), d.Ceil(position+int64(len(buf)-done))-from)]
		bad, err := vfs.ReadAround(f.file, blocks, from, int(d.Block))
		if len(bad) > 0 {
			f.Unreadable, err = true, checkDevice(d)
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

// checkDevice tells bad sectors, which lose what they held, from a device that returns nothing for now.
func checkDevice(d *segment.Dir) error {
	file, err := d.FS.Open(identity.File, vfs.Direct)
	if err != nil {
		return err
	}
	block, err := memory.Map(int(d.Block))
	if err == nil {
		_, err = file.ReadAt(block, 0)
		block.Unmap()
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return errors.Join(err, file.Close())
}
