package osdisk

import (
	"fmt"
	"math"

	"skerry/internal/base/disk/uring"
	"skerry/internal/base/disk/vfs"
)

// A ring of 256 fits the 64 KiB of locked memory that Linux 5.10 allows by default.
var ringDepths = depths{vfs.OpRead: 32, vfs.OpWrite: 160, vfs.OpWriteDurable: 64}

// stopTag marks the request that ends the reaper. Other tags are transfer ids.
const stopTag = math.MaxUint64

// ringBackend submits from the caller's goroutine and completes on one of its own.
type ringBackend struct {
	scheduler *scheduler
	ring      *uring.Ring
	stopped   chan struct{}
}

func startRing(s *scheduler, lock *handle) error {
	ring, err := uring.New(ringDepths.total())
	if fd, ok := lock.Descriptor(); ok && err == nil {
		if err = ring.Hold(fd); err != nil {
			ring.Close()
		}
	}
	if err != nil {
		return fmt.Errorf("io_uring is refused (%w)", err)
	}
	b := &ringBackend{scheduler: s, ring: ring, stopped: make(chan struct{})}
	s.init(b, ringDepths)
	go b.reap()
	return nil
}

func (b *ringBackend) queue(t *transfer) {
	c, opcode := t.next(), uring.Writev
	if t.kind == vfs.OpRead {
		opcode = uring.Readv
	}
	b.ring.Queue(uring.Request{
		Opcode: opcode, FD: c.fd, Offset: c.offset, Vectors: c.vectors, Flags: c.flags,
		Blocking: t.interrupted, // Otherwise EAGAIN could come back for ever.
		Tag:      uint64(t.id),
	})
}

func (b *ringBackend) flush() { mustWork(b.ring.Submit()) }

// mustWork ends the process if a ring that worked stops working. Its operations
// cannot be failed instead, as the kernel may still be using their buffers.
func mustWork(err error) {
	if err != nil {
		panic(err)
	}
}

func (b *ringBackend) reap() {
	defer close(b.stopped)
	s := b.scheduler
	completions := make([]uring.Completion, 0, len(s.transfers))
	over := make([]*transfer, 0, len(s.transfers))
	for {
		completions, err := b.ring.Wait(completions)
		mustWork(err)
		if completions[0].Tag == stopTag {
			return
		}
		over = over[:0]
		s.mu.Lock() // The lock also shows the race detector that this follows the submission.
		for _, c := range completions {
			if t := &s.transfers[c.Tag]; t.advance(int(c.Result)) {
				over = append(over, t)
			} else {
				b.queue(t)
			}
		}
		s.mu.Unlock()
		s.finish(over...)
	}
}

func (b *ringBackend) stop() error {
	b.ring.Queue(uring.Request{Opcode: uring.Nop, Tag: stopTag})
	b.flush()
	<-b.stopped
	return b.ring.Close()
}
