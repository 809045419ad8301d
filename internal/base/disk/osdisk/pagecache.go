package osdisk

import (
	"errors"
	"os"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

var pageSize = int64(os.Getpagesize())

func (f *file) Resident(offset, length int64) bool {
	if length <= 0 {
		return true
	}
	fd, ok := f.Descriptor()
	if !ok {
		return false
	}
	start, pages := wholePages(offset, length)
	if !f.disk.noCachestat.Load() {
		var stat unix.Cachestat_t
		err := unix.Cachestat(uint(fd),
			&unix.CachestatRange{Off: uint64(start), Len: uint64(pages * pageSize)}, &stat, 0)
		if err == nil {
			return stat.Cache >= uint64(pages)
		}
		// The cachestat call came with Linux 6.5, and a sandbox that does not know it refuses it.
		if errors.Is(err, unix.ENOSYS) || errors.Is(err, unix.EPERM) {
			f.disk.noCachestat.Store(true)
		}
	}
	return PagesResident(fd, start, pages)
}

// PagesResident reports whether the given number of pages, from the one at start, are all in the page cache.
func PagesResident(fd int, start, pages int64) bool {
	mapping, err := unix.Mmap(fd, start, int(pages*pageSize), unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		return false
	}
	defer func() { _ = unix.Munmap(mapping) }()
	states := make([]byte, pages)
	_, _, errno := unix.Syscall(unix.SYS_MINCORE,
		uintptr(unsafe.Pointer(&mapping[0])), uintptr(len(mapping)), uintptr(unsafe.Pointer(&states[0])))
	return errno == 0 && !slices.ContainsFunc(states, func(state byte) bool { return state&1 == 0 })
}

// wholePages returns the start of the first page that a range touches, and how many it touches.
func wholePages(offset, length int64) (start, pages int64) {
	start = offset / pageSize * pageSize
	return start, (offset + length - start + pageSize - 1) / pageSize
}

// Evict widens the range to whole pages. The kernel would narrow it, and keep up to 64 KiB at each end.
func (f *file) Evict(offset, length int64) {
	if length > 0 { // to the kernel, zero means up to the end of the file
		start, pages := wholePages(offset, length)
		f.advise(start, pages*pageSize, unix.FADV_DONTNEED)
	}
}

// advise ignores failure, since nothing depends on the kernel taking advice.
func (f *file) advise(offset, length int64, advice int) {
	_ = f.run(func(fd int) error { return unix.Fadvise(fd, offset, length, advice) })
}
