// Package memorytest lets a test run as on a kernel with another page size.
package memorytest

import (
	"strconv"
	"sync/atomic"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"skerry/internal/base/memory"
)

// OnEveryPageSize runs a test with pages of 4, 16 and 64 KiB. The test must not be parallel.
func OnEveryPageSize(t *testing.T, test func(*testing.T, *Kernel)) {
	for _, kib := range []int{4, 16, 64} {
		t.Run(strconv.Itoa(kib)+"KiB", func(t *testing.T) {
			fake, previous := &Kernel{pageSize: kib << 10}, memory.Kernel
			memory.Kernel = fake
			t.Cleanup(func() { memory.Kernel = previous })
			test(t, fake)
		})
	}
}

// Kernel is a memory.Pager on the Go heap that rounds addresses and lengths as Linux does.
type Kernel struct {
	pageSize int
	// Discarded counts the bytes that MADV_DONTNEED has zeroed.
	Discarded atomic.Int64
	// HugePages is true if the last advice about huge pages asked for them.
	HugePages atomic.Bool
}

// PageSize implements memory.Pager.
func (k *Kernel) PageSize() int { return k.pageSize }

// Map implements memory.Pager. The mapping starts on a page, and its capacity ends on one.
func (k *Kernel) Map(size int) ([]byte, error) {
	if size <= 0 {
		return nil, unix.EINVAL
	}
	whole := k.roundUp(size)
	space := make([]byte, whole+k.pageSize)
	return space[k.pageSize-k.offset(space):][:size:whole], nil
}

// Advise implements memory.Pager. Like madvise, it refuses an address within a page, and rounds the length up.
func (k *Kernel) Advise(b []byte, advice int) error {
	if k.offset(b) != 0 {
		return unix.EINVAL
	}
	switch advice {
	case unix.MADV_DONTNEED:
		pages := b[:k.roundUp(len(b))]
		clear(pages)
		k.Discarded.Add(int64(len(pages)))
	case unix.MADV_HUGEPAGE, unix.MADV_NOHUGEPAGE:
		k.HugePages.Store(advice == unix.MADV_HUGEPAGE)
	}
	return nil
}

// Unmap implements memory.Pager. The garbage collector does the work.
func (*Kernel) Unmap([]byte) error { return nil }

func (k *Kernel) roundUp(n int) int { return (n + k.pageSize - 1) / k.pageSize * k.pageSize }

func (k *Kernel) offset(b []byte) int {
	return int(uintptr(unsafe.Pointer(unsafe.SliceData(b))) % uintptr(k.pageSize))
}
