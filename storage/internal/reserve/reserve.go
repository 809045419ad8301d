// Package reserve holds disk space, in files, for what must go on when the disk is
// full: checkpoints, offset commits and the deletions that end the shortage.
package reserve

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"syscall"

	"skerry/internal/base/disk/vfs"
)

const (
	// File is spent first.
	File = "reserve"
	// LastFile lets the store start after somebody has taken the other for a file to delete.
	LastFile = ".reserve"
	// The reserve is given up and taken back in slices of at least this, so that
	// a neighbour who takes every free block gets little of it.
	minSlice = 64 << 10
)

// ErrSpent says that space was not to be had, and that no write has failed. So it may be tried again.
var ErrSpent = errors.New("the disk is full and the reserve is spent")

// Reserve is safe for concurrent use. All but Size and Lacking do I/O.
type Reserve struct {
	fs      vfs.FS
	size    int64
	lacking atomic.Int64

	mu    sync.Mutex
	files [2]reserved // They are spent in this order.
}

type reserved struct {
	name  string
	bytes int64
}

// New returns a reserve of so many bytes in File, and a quarter more in LastFile. It counts as empty until Check or
// Hold.
func New(fs vfs.FS, bytes int64) *Reserve {
	r := &Reserve{fs: fs, size: SizeFor(bytes), files: [...]reserved{{File, bytes}, {LastFile, bytes / 4}}}
	r.lacking.Store(r.size)
	return r
}

// SizeFor is the Size of a reserve with so many bytes in File.
func SizeFor(bytes int64) int64 { return bytes + bytes/4 }

// Size is that of the whole reserve.
func (r *Reserve) Size() int64 { return r.size }

// Lacking is how many bytes the files are short of Size.
func (r *Reserve) Lacking() int64 { return r.lacking.Load() }

// Guard runs a function that allocates disk space. With useReserve, it may have the
// reserve. Otherwise it runs only while the reserve is whole.
func (r *Reserve) Guard(useReserve bool, allocate func() error) error {
	if !useReserve {
		if err := r.Hold(); err != nil {
			return err
		}
		return allocate()
	}
	err := allocate()
	if !vfs.DiskFull(err) {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for slice := int64(minSlice); vfs.DiskFull(err); slice *= 2 {
		if released, failure := r.release(slice); failure != nil {
			return failure
		} else if !released {
			return fmt.Errorf("%w: %w", ErrSpent, err)
		}
		err = allocate()
	}
	return err
}

// release frees up to so many bytes, and reports whether there were any.
func (r *Reserve) release(bytes int64) (released bool, err error) {
	for _, f := range r.files {
		err = r.open(f.name, vfs.Write, func(file vfs.File, size int64) error {
			if size == 0 {
				return nil
			}
			released = true
			r.lacking.Add(min(bytes, size))
			// Freed blocks become usable once the filesystem has committed their release.
			return errors.Join(file.Truncate(max(size-bytes, 0)), r.fs.Sync(f.name))
		})
		if released || err != nil && !errors.Is(err, syscall.ENOENT) {
			return released, err
		}
	}
	return false, nil
}

// Hold takes back as much as is free, and fails unless the reserve is then whole.
func (r *Reserve) Hold() error {
	if r.lacking.Load() == 0 {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	lacking := r.size
	var failures error
	for _, f := range [...]reserved{r.files[1], r.files[0]} {
		failures = errors.Join(failures,
			r.open(f.name, vfs.Write|vfs.Create, func(file vfs.File, size int64) (err error) {
				size, err = r.grow(file, size, f.bytes)
				lacking -= min(size, f.bytes)
				return err
			}))
	}
	r.lacking.Store(lacking)
	return failures
}

// grow brings a file as near to a goal as it can, and returns its new size.
func (r *Reserve) grow(file vfs.File, size, goal int64) (int64, error) {
	for more := goal - size; size < goal; {
		err := file.Allocate(size + more)
		switch {
		case err == nil:
			size += more
			more = min(more, goal-size)
		case !vfs.DiskFull(err) || more <= minSlice:
			return size, err
		default:
			more = max(more/2&^(minSlice-1), minSlice)
		}
	}
	return size, nil
}

// Check notices files that have been removed or cut short.
func (r *Reserve) Check() {
	r.mu.Lock()
	defer r.mu.Unlock()
	lacking := r.size
	for _, f := range r.files {
		size, _ := vfs.FileSize(r.fs, f.name) // Hold reports the trouble
		lacking -= min(size, f.bytes)
	}
	r.lacking.Store(lacking)
}

func (r *Reserve) open(name string, mode vfs.Mode, use func(file vfs.File, size int64) error) error {
	file, err := r.fs.Open(name, mode)
	if err != nil {
		return err
	}
	size, err := file.Size()
	if err == nil {
		err = use(file, size)
	}
	return errors.Join(err, file.Close())
}
