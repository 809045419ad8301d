package osdisk

import (
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"skerry/internal/vfs"
)

// Each transfer in flight holds a thread, so these are few.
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
	trap := uintptr(unix.SYS_PWRITEV2)
	if kind == vfs.OpRead {
		trap = unix.SYS_PREADV
	}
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
