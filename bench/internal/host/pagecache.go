package host

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Evict drops the files under dir from the page cache, and nothing else.
func Evict(dir string) error {
	return eachFile(dir, func(f *os.File, _ int64) error {
		if err := f.Sync(); err != nil { // dirty pages would stay
			return err
		}
		return unix.Fadvise(int(f.Fd()), 0, 0, unix.FADV_DONTNEED)
	})
}

// ErrNotHeld means that Preload has read everything, but the kernel keeps evicting some of it.
var ErrNotHeld = errors.New("the page cache does not hold the data")

// Preload reads the files under dir into the page cache. A kernel that reclaims idle
// memory eagerly drops pages meanwhile, so it goes on until a pass finds nearly all of them there.
func Preload(dir string) error {
	const passes = 10
	var total, missing int64
	for range passes {
		total, missing = 0, 0
		err := eachFile(dir, func(f *os.File, size int64) error {
			pages, err := cachedPages(f, int(size))
			if absent := size - pages*int64(os.Getpagesize()); err == nil && absent > 0 {
				missing += absent
				_, err = io.Copy(io.Discard, f)
			}
			total += size
			return err
		})
		if err != nil || missing <= total/200 {
			return err
		}
	}
	return fmt.Errorf("%w: it lacked %d of %d bytes before the last pass", ErrNotHeld, missing, total)
}

// Cached is how many bytes of the files under dir are in the page cache.
func Cached(dir string) (int64, error) {
	var total int64
	err := eachFile(dir, func(f *os.File, size int64) error {
		pages, err := cachedPages(f, int(size))
		total += pages * int64(os.Getpagesize())
		return err
	})
	return total, err
}

func cachedPages(f *os.File, size int) (int64, error) {
	mapped, err := unix.Mmap(int(f.Fd()), 0, size, unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		return 0, err
	}
	pages := make([]byte, (size+os.Getpagesize()-1)/os.Getpagesize())
	_, _, errno := unix.Syscall(unix.SYS_MINCORE, uintptr(unsafe.Pointer(&mapped[0])), uintptr(size),
		uintptr(unsafe.Pointer(&pages[0])))
	if errno != 0 {
		return 0, errors.Join(errno, unix.Munmap(mapped))
	}
	var cached int64
	for _, page := range pages {
		cached += int64(page & 1)
	}
	return cached, unix.Munmap(mapped)
}

// eachFile visits the regular files under dir that are not empty. A running
// broker may remove one meanwhile.
func eachFile(dir string, visit func(f *os.File, size int64) error) error {
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			err = visitFile(path, visit)
		}
		if err == nil || errors.Is(err, fs.ErrNotExist) && path != dir {
			return nil
		}
		return fmt.Errorf("%s: %w", path, err)
	})
}

func visitFile(path string, visit func(f *os.File, size int64) error) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil || info.Size() == 0 {
		return err
	}
	return visit(f, info.Size())
}
