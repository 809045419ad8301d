package osdisk

import (
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"skerry/internal/base/disk/vfs"
)

// Each transfer in flight holds a thread, so the depths are small.
var workerDepths = depths{vfs.OpRead: 4, vfs.OpWrite: 4, vfs.OpWriteDurable: 8}

// workerBackend makes blocking system calls, with a goroutine for every transfer
// that the scheduler can have in flight.
type workerBackend struct {
	work    chan *transfer
	workers sync.WaitGroup
}

func startWorkers(s *scheduler) {
	b := &workerBackend{work: make(chan *transfer, workerDepths.total())}
	s.init(b, workerDepths)
	for range cap(b.work) {
		b.workers.Go(func() {
			for t := range b.work {
				for over := false; !over; {
					over = t.advance(t.next().run(t.kind))
				}
				s.finish(t)
			}
		})
	}
}

// run returns a count of bytes or a negated errno, as a ring does.
func (c call) run(kind vfs.Kind) int {
	if kind == vfs.OpRead {
		return c.invoke(unix.SYS_PREADV)
	}
	if result := c.invoke(unix.SYS_PWRITEV2); result != -int(unix.ENOSYS) {
		return result
	}
	// Emulators such as qemu-user have no pwritev2.
	result := c.invoke(unix.SYS_PWRITEV)
	if result > 0 && c.flags&unix.RWF_DSYNC != 0 {
		if _, _, errno := unix.Syscall(unix.SYS_FDATASYNC, uintptr(c.fd), 0, 0); errno != 0 {
			return -int(errno)
		}
	}
	return result
}

func (c call) invoke(trap uintptr) int {
	// The offset goes in two halves, of which a 64-bit kernel needs only the first.
	n, _, errno := unix.Syscall6(trap, uintptr(c.fd),
		uintptr(unsafe.Pointer(unsafe.SliceData(c.vectors))), uintptr(len(c.vectors)),
		uintptr(c.offset), uintptr(c.offset>>32), uintptr(c.flags))
	if errno != 0 {
		return -int(errno)
	}
	return int(n)
}

func (b *workerBackend) queue(t *transfer) { b.work <- t }

func (b *workerBackend) flush() {}

func (b *workerBackend) stop() error {
	close(b.work)
	b.workers.Wait()
	return nil
}
