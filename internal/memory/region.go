package memory

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// Region is page-aligned memory outside the Go heap. The collector neither
// scans it nor counts it, and it is resident only once touched.
type Region []byte

// Map returns a zeroed region of the given size.
func Map(size int) (Region, error) {
	b, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return nil, fmt.Errorf("map %d bytes of memory: %w", size, err)
	}
	return b, nil
}

// PreferHugePages suits a region that is used from end to end. Copies into it
// then miss the TLB less, and a direct write from it has few pieces.
func (r Region) PreferHugePages() {
	_ = unix.Madvise(r, unix.MADV_HUGEPAGE) // only advice
}

// AvoidHugePages keeps the kernel from filling in what has been discarded.
func (r Region) AvoidHugePages() {
	_ = unix.Madvise(r, unix.MADV_NOHUGEPAGE) // only advice
}

// Discard gives the pages back to the kernel. Their contents are undefined afterwards.
func (r Region) Discard() {
	_ = unix.Madvise(r, unix.MADV_DONTNEED) // only advice: the region stays usable either way
}

// Unmap frees a region that Map returned.
func (r Region) Unmap() {
	_ = unix.Munmap(r) // fails only for a nil region
}
