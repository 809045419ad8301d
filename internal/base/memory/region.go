package memory

import (
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Region is page-aligned memory outside the Go heap. The collector neither
// scans it nor counts it, and it is resident only once touched.
type Region []byte

// Map returns a zeroed region of the given size.
func Map(size int) (Region, error) {
	b, err := Kernel.Map(size)
	if err != nil {
		return nil, fmt.Errorf("map %d bytes of memory: %w", size, err)
	}
	return b, nil
}

// PreferHugePages suits a region that is used from end to end. Copies into it then miss the TLB less, and a direct
// write from it has few physical segments. Where pages are larger than 4 KiB it avoids huge pages instead: a huge page
// is then 32 or 512 MiB, and one touch would make all of the region resident.
func (r Region) PreferHugePages() {
	if Kernel.PageSize() > 4<<10 {
		r.AvoidHugePages()
		return
	}
	_ = Kernel.Advise(r, unix.MADV_HUGEPAGE) // only advice
}

// AvoidHugePages keeps the kernel from filling in what has been discarded.
func (r Region) AvoidHugePages() {
	_ = Kernel.Advise(r, unix.MADV_NOHUGEPAGE) // only advice
}

// Discard gives back to the kernel the pages that lie wholly in r, which may be any slice of a region. The contents of
// r are undefined afterwards. Partial pages are left out, because the kernel would round the length up, and zero what
// follows r.
func (r Region) Discard() {
	page := Kernel.PageSize()
	skip := int(-uintptr(unsafe.Pointer(unsafe.SliceData(r))) % uintptr(page))
	if whole := (len(r) - skip) / page * page; whole > 0 {
		_ = Kernel.Advise(r[skip:][:whole], unix.MADV_DONTNEED) // only advice: the region stays usable either way
	}
}

// Unmap frees a region that Map returned.
func (r Region) Unmap() {
	_ = Kernel.Unmap(r) // fails only for a nil region
}
