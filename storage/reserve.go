package storage

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"syscall"

	"skerry/internal/vfs"
)

const (
	reserveFile = "reserve"
	// lastReserveFile lets the store start after somebody has taken the other for a file to delete.
	lastReserveFile = ".reserve"
	// The reserve is given up and taken back in slices of at least this, so that
	// a neighbour who takes every free block gets little of it.
	reserveSlice = 64 << 10
)

// errNoRoom says that space was not to be had, and that no write has failed. So it may be tried again.
var errNoRoom = errors.New("the disk is full and the reserve is spent")

// reserve is files that hold space for what must go on when the disk is full:
// checkpoints, offset commits and the deletions that end the shortage. Its methods do I/O.
type reserve struct {
	fs      vfs.FS
	size    int64
	lacking atomic.Int64 // bytes that the files are short of that

	mu    sync.Mutex
	files [2]reserved // in the order in which they are spent
}

type reserved struct {
	name  string
	bytes int64
}

func (r *reserve) init(fs vfs.FS, bytes int64) {
	r.fs, r.size, r.files = fs, bytes+bytes/4, [...]reserved{{reserveFile, bytes}, {lastReserveFile, bytes / 4}}
	r.lacking.Store(r.size) // until hold has looked
}

// guard runs a function that allocates disk space. A privileged one may have the
// reserve, and any other runs only while the reserve is whole.
func (r *reserve) guard(privileged bool, allocate func() error) error {
	if !privileged {
		if err := r.hold(); err != nil {
			return err
		}
		return allocate()
	}
	err := allocate()
	if !isDiskFull(err) {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for slice := int64(reserveSlice); isDiskFull(err); slice *= 2 {
		if released, failure := r.release(slice); failure != nil {
			return failure
		} else if !released {
			return fmt.Errorf("%w: %w", errNoRoom, err)
		}
		err = allocate()
	}
	return err
}

// release frees up to so many bytes, and reports whether there were any.
func (r *reserve) release(bytes int64) (released bool, err error) {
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

// hold takes back as much as is free, and fails unless the reserve is then whole.
func (r *reserve) hold() error {
	if r.lacking.Load() == 0 {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	lacking := r.size
	var failures error
	for _, f := range [...]reserved{r.files[1], r.files[0]} {
		failures = errors.Join(failures, r.open(f.name, vfs.Write|vfs.Create, func(file vfs.File, size int64) (err error) {
			size, err = r.grow(file, size, f.bytes)
			lacking -= min(size, f.bytes)
			return err
		}))
	}
	r.lacking.Store(lacking)
	return failures
}

// grow brings a file as near to a goal as it can, and returns its new size.
func (r *reserve) grow(file vfs.File, size, goal int64) (int64, error) {
	for more := goal - size; size < goal; {
		err := file.Allocate(size + more)
		switch {
		case err == nil:
			size += more
			more = min(more, goal-size)
		case !isDiskFull(err) || more <= reserveSlice:
			return size, err
		default:
			more = max(more/2&^(reserveSlice-1), reserveSlice)
		}
	}
	return size, nil
}

// check notices files that have been removed or cut short.
func (r *reserve) check() {
	r.mu.Lock()
	defer r.mu.Unlock()
	lacking := r.size
	for _, f := range r.files {
		_ = r.open(f.name, 0, func(_ vfs.File, size int64) error { // hold reports the trouble
			lacking -= min(size, f.bytes)
			return nil
		})
	}
	r.lacking.Store(lacking)
}

func (r *reserve) open(name string, mode vfs.Mode, use func(file vfs.File, size int64) error) error {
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
