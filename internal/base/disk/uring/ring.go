// Package uring is a small binding to Linux's io_uring, for vectored reads and
// writes of files. It needs Linux 5.10.
//
// The race detector cannot see that a completion follows its request, since the
// order runs through the kernel. Callers take one lock around Queue and after Wait.
package uring

import (
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Request is one operation. The caller keeps Vectors and the memory that they
// name reachable, unchanged and off the stack until the completion arrives.
type Request struct {
	Opcode  Opcode
	FD      int
	Offset  int64
	Vectors []unix.Iovec
	// Flags are those of pwritev2, such as RWF_DSYNC.
	Flags uint32
	// Blocking sends the request straight to a kernel thread that may wait.
	Blocking bool
	// Tag comes back in the Completion.
	Tag uint64
}

// Ring is a pair of queues shared with the kernel. One goroutine at a time may
// Queue, one may Wait, and any number may Submit.
type Ring struct {
	fd       int
	file     *os.File // fd in Go's poller
	poller   syscall.RawConn
	ready    func(uintptr) bool // made once, so that Wait does not allocate
	mappings [][]byte

	sqHead, sqTail *atomic.Uint32
	cqHead, cqTail *atomic.Uint32
	submissions    []submission
	completions    []Completion
}

// Probe reports why this process cannot use io_uring, or nil if it can.
func Probe() error {
	r, err := New(1)
	if err != nil {
		return err
	}
	return r.Close()
}

// New returns a ring that has been seen to work. The caller must never have more
// than capacity requests between Queue and Wait, so neither queue can overflow.
func New(capacity int) (*Ring, error) {
	var p parameters
	fd, _, errno := unix.Syscall(unix.SYS_IO_URING_SETUP, uintptr(capacity), uintptr(unsafe.Pointer(&p)), 0)
	if errno != 0 {
		return nil, os.NewSyscallError("io_uring_setup", errno)
	}
	// Only a non-blocking descriptor is added to the poller.
	err := unix.SetNonblock(int(fd), true)
	r := &Ring{fd: int(fd), file: os.NewFile(fd, "io_uring")}
	if err == nil {
		err = r.start(&p)
	}
	if err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

func (r *Ring) start(p *parameters) (err error) {
	if p.features&requiredFeatures != requiredFeatures {
		return fmt.Errorf("io_uring is older than Linux 5.10: %w", unix.ENOSYS)
	}
	if err := r.mapQueues(p); err != nil {
		return err
	}
	// This fails if the poller did not take the descriptor.
	if err := r.file.SetReadDeadline(time.Time{}); err != nil {
		return err
	}
	if r.poller, err = r.file.SyscallConn(); err != nil {
		return err
	}
	r.ready = func(uintptr) bool { return r.cqHead.Load() != r.cqTail.Load() }

	// A sandbox may allow io_uring_setup and still refuse io_uring_enter.
	r.Queue(Request{Opcode: Nop})
	if err := r.Submit(); err != nil {
		return err
	}
	_, err = r.Wait(nil)
	return err
}

func (r *Ring) mapQueues(p *parameters) error {
	rings, err := r.mmap(ringsOffset, max(
		p.sq.array+p.sqEntries*uint32(unsafe.Sizeof(uint32(0))),
		p.cq.entries+p.cqEntries*uint32(unsafe.Sizeof(Completion{}))))
	if err != nil {
		return err
	}
	submissions, err := r.mmap(submissionsOffset, p.sqEntries*uint32(unsafe.Sizeof(submission{})))
	if err != nil {
		return err
	}
	r.sqHead, r.sqTail = at[atomic.Uint32](rings, p.sq.head), at[atomic.Uint32](rings, p.sq.tail)
	r.cqHead, r.cqTail = at[atomic.Uint32](rings, p.cq.head), at[atomic.Uint32](rings, p.cq.tail)
	r.submissions = unsafe.Slice(at[submission](submissions, 0), p.sqEntries)
	r.completions = unsafe.Slice(at[Completion](rings, p.cq.entries), p.cqEntries)

	// Submissions are used in order, so the kernel's index of them never changes.
	index := unsafe.Slice(at[uint32](rings, p.sq.array), p.sqEntries)
	for i := range index {
		index[i] = uint32(i)
	}
	return nil
}

func (r *Ring) mmap(offset int64, length uint32) ([]byte, error) {
	memory, err := unix.Mmap(r.fd, offset, int(length), unix.PROT_READ|unix.PROT_WRITE,
		unix.MAP_SHARED|unix.MAP_POPULATE)
	if err != nil {
		return nil, os.NewSyscallError("mmap io_uring", err)
	}
	r.mappings = append(r.mappings, memory)
	return memory, nil
}

func at[T any](memory []byte, offset uint32) *T { return (*T)(unsafe.Pointer(&memory[offset])) }

// Hold keeps a file open until Close or, if the process dies, until the kernel has
// finished the ring's last request. It may be called once.
func (r *Ring) Hold(fd int) error {
	fds := [1]int32{int32(fd)}
	_, _, errno := unix.Syscall6(unix.SYS_IO_URING_REGISTER, uintptr(r.fd), registerFiles,
		uintptr(unsafe.Pointer(&fds)), 1, 0, 0)
	if errno != 0 {
		return os.NewSyscallError("io_uring_register", errno)
	}
	return nil
}

// Queue adds a request, to be started by the next Submit.
func (r *Ring) Queue(request Request) {
	s := submission{
		opcode:   request.Opcode,
		fd:       int32(request.FD),
		offset:   request.Offset,
		address:  uint64(uintptr(unsafe.Pointer(unsafe.SliceData(request.Vectors)))),
		length:   uint32(len(request.Vectors)),
		rwFlags:  request.Flags,
		userData: request.Tag,
	}
	if request.Blocking {
		s.flags = submissionAsync
	}
	tail := r.sqTail.Load()
	r.submissions[tail&uint32(len(r.submissions)-1)] = s
	r.sqTail.Store(tail + 1) // publishes the entry
}

// Submit starts every queued request, normally with one system call, and with
// none if there is nothing to start. After an error the ring is of no more use.
//
// Requests belong to the calling thread. If that exits, which in Go takes a
// goroutine that ends while locked to it, they may complete with ECANCELED.
func (r *Ring) Submit() error {
	tail := r.sqTail.Load()
	for {
		// The count is negative once another caller has submitted these requests and more.
		waiting := int32(tail - r.sqHead.Load())
		if waiting <= 0 {
			return nil
		}
		// The kernel hands what would block to its workers, so the runtime need not wake its monitor thread.
		_, _, errno := unix.RawSyscall6(unix.SYS_IO_URING_ENTER, uintptr(r.fd), uintptr(waiting), 0, 0, 0, 0)
		switch errno {
		case 0, unix.EINTR:
		case unix.EAGAIN, unix.ENOMEM, unix.EBUSY:
			time.Sleep(time.Millisecond) // the kernel is short of memory
		default:
			return os.NewSyscallError("io_uring_enter", errno)
		}
	}
}

// Wait parks the goroutine, without holding a thread, until there is at least
// one completion. It appends all that there are to batch.
func (r *Ring) Wait(batch []Completion) ([]Completion, error) {
	if err := r.poller.Read(r.ready); err != nil {
		return batch, err
	}
	head, tail := r.cqHead.Load(), r.cqTail.Load()
	for ; head != tail; head++ {
		batch = append(batch, r.completions[head&uint32(len(r.completions)-1)])
	}
	r.cqHead.Store(head) // returns the entries, now that they are copied
	return batch, nil
}

// Close frees the ring. No request or other call may be under way.
func (r *Ring) Close() error {
	// The kernel frees a ring some time later, and until then a held file would
	// keep its volume from being unmounted. This fails if there is none.
	_, _, _ = unix.Syscall6(unix.SYS_IO_URING_REGISTER, uintptr(r.fd), unregisterFiles, 0, 0, 0, 0)
	err := r.file.Close()
	for _, memory := range r.mappings {
		err = errors.Join(err, unix.Munmap(memory))
	}
	r.mappings = nil
	return err
}
