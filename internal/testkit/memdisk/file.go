package memdisk

import (
	"bytes"
	"io"
	"io/fs"
	"syscall"
	"unsafe"

	"skerry/internal/base/disk/vfs"
)

type file struct {
	disk   *Disk
	node   *node
	name   string
	mode   vfs.Mode
	closed bool
}

func (f *file) direct() bool { return f.mode&vfs.Direct != 0 }

// check refuses what the kernel would refuse.
func (f *file) check(writing bool, offset int64, buffers ...[]byte) error {
	switch {
	case f.closed:
		return fs.ErrClosed
	case writing && f.mode&vfs.Write == 0:
		return syscall.EBADF
	case offset < 0, len(buffers) > 0 && f.direct() && !aligned(offset, buffers):
		return syscall.EINVAL
	}
	return nil
}

func aligned(offset int64, buffers [][]byte) bool {
	for _, b := range buffers {
		if len(b) > 0 && (len(b)%blockSize != 0 || uintptr(unsafe.Pointer(&b[0]))%blockSize != 0) {
			return false
		}
	}
	return offset%blockSize == 0
}

func (f *file) ReadAt(p []byte, offset int64) (n int, err error) {
	err = f.disk.call(Call{Read, f.name, offset, int64(len(p))}, func() (err error) {
		n, err = f.read(offset, p)
		return err
	})
	if err == nil && n < len(p) {
		err = io.EOF
	}
	return n, err
}

func (f *file) read(offset int64, buffers ...[]byte) (n int, err error) {
	if err := f.check(false, offset, buffers...); err != nil {
		return 0, err
	}
	for _, b := range buffers {
		n += f.node.current.read(b, offset+int64(n))
	}
	if n > 0 && !f.direct() {
		f.node.setResident(offset/blockSize, blocksIn(offset+int64(n)), true)
	}
	return n, nil
}

func (f *file) WriteAt(p []byte, offset int64) (int, error) {
	c := Call{Write, f.name, offset, int64(len(p))}
	if err := f.disk.perform(c, f.writeAction(c, [][]byte{p})); err != nil {
		return 0, err
	}
	return len(p), nil
}

func (f *file) writeAction(c Call, buffers [][]byte) action {
	return action{
		run: func(maySync bool) error {
			if err := f.check(true, c.Offset, buffers...); err != nil {
				return err
			}
			durable := c.Kind == WriteDurable
			if err := f.store(bytes.Join(buffers, nil), c.Offset, durable && maySync); err != nil {
				return err
			}
			f.disk.stats.Writes++
			f.disk.stats.BytesWritten += uint64(c.Length)
			if durable {
				f.disk.stats.DurableWrites++
			}
			return nil
		},
		fail: func() { f.writeInPart(c.Offset, buffers) },
	}
}

// writeInPart leaves none, some or all of a write in the file, unsynced.
func (f *file) writeInPart(offset int64, buffers [][]byte) {
	if f.check(true, offset, buffers...) != nil {
		return
	}
	data := bytes.Join(buffers, nil)
	if random := f.disk.random; random.IntN(2) == 0 {
		data = data[:random.IntN(len(data)+1)/sectorSize*sectorSize]
	}
	_ = f.store(data, offset, false) // on a full disk none of it lands
}

func (f *file) store(data []byte, offset int64, durable bool) error {
	if len(data) == 0 {
		return nil
	}
	end := offset + int64(len(data))
	if err := f.disk.charge(f.node, max(f.node.current.size, end)); err != nil {
		return err
	}
	if durable {
		f.node.writeDurably(data, offset)
	} else {
		f.node.write(data, offset)
	}
	f.node.setResident(offset/blockSize, blocksIn(end), !f.direct())
	return nil
}

func (f *file) Allocate(size int64) error { return f.resize(Allocate, size) }
func (f *file) Truncate(size int64) error { return f.resize(Truncate, size) }

func (f *file) resize(kind Kind, size int64) error {
	return f.disk.call(Call{Kind: kind, Name: f.name, Length: size}, func() error {
		if err := f.check(true, size); err != nil {
			return err
		}
		if kind == Allocate {
			size = max(size, f.node.current.size)
		}
		if err := f.disk.charge(f.node, size); err != nil {
			return err
		}
		f.node.resize(size)
		return nil
	})
}

func (f *file) Size() (int64, error) {
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	if f.closed {
		return 0, fs.ErrClosed
	}
	return f.node.current.size, f.disk.stopped
}

func (f *file) Resident(offset, length int64) bool {
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	for i := offset / blockSize; length > 0 && i < blocksIn(offset+length); i++ {
		if !f.node.resident[i] {
			return false
		}
	}
	return true
}

// Evict spares a block that the range covers only in part, as Linux does,
// unless the rest of that block lies past the end of the file.
func (f *file) Evict(offset, length int64) {
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	end := offset + length
	if end >= f.node.current.size {
		end += blockSize - 1
	}
	f.node.setResident(blocksIn(offset), end/blockSize, false)
}

func (f *file) Descriptor() (int, bool) { return -1, false }

// Close works after a power cut too, so that OpenFiles can show leaks.
func (f *file) Close() error {
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	if f.closed {
		return fs.ErrClosed
	}
	f.closed = true
	f.disk.openFiles--
	f.disk.release(f.node)
	return nil
}
