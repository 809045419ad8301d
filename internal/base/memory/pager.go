package memory

import (
	"os"

	"golang.org/x/sys/unix"
)

// A Pager maps anonymous memory, in pages of one size.
type Pager interface {
	PageSize() int
	Map(size int) ([]byte, error)
	Advise(memory []byte, advice int) error
	Unmap(memory []byte) error
}

// Kernel serves every Region. Only package memorytest replaces it, to stand in for a machine with larger pages.
var Kernel Pager = linux{}

type linux struct{}

func (linux) PageSize() int { return os.Getpagesize() }

func (linux) Map(size int) ([]byte, error) {
	return unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
}

func (linux) Advise(memory []byte, advice int) error { return unix.Madvise(memory, advice) }
func (linux) Unmap(memory []byte) error              { return unix.Munmap(memory) }
