package uring_test

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"

	"skerry/internal/base/disk/uring"
	"skerry/internal/testkit/vfstest"
)

func newRing(t *testing.T, capacity int) *uring.Ring {
	t.Helper()
	vfstest.NeedRing(t)
	ring, err := uring.New(capacity)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { ring.Close() })
	return ring
}

// run returns the requests' results by tag.
func run(t *testing.T, ring *uring.Ring, requests ...uring.Request) map[uint64]int32 {
	t.Helper()
	for _, request := range requests {
		ring.Queue(request)
	}
	var completions []uring.Completion
	err := ring.Submit()
	for err == nil && len(completions) < len(requests) {
		completions, err = ring.Wait(completions)
	}
	if err != nil {
		t.Fatal(err)
	}
	results := map[uint64]int32{}
	for _, c := range completions {
		results[c.Tag] = c.Result
	}
	return results
}

// vectors pins the buffers, which also keeps them off the stack.
func vectors(pinner *runtime.Pinner, buffers ...[]byte) []unix.Iovec {
	list := make([]unix.Iovec, len(buffers))
	for i, b := range buffers {
		list[i].Base = &b[0]
		list[i].SetLen(len(b))
		pinner.Pin(&b[0])
	}
	pinner.Pin(&list[0])
	return list
}

func TestWriteThenRead(t *testing.T) {
	ring := newRing(t, 2)
	file, err := os.Create(filepath.Join(t.TempDir(), "f"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	var pinner runtime.Pinner
	defer pinner.Unpin()

	const offset = 1 << 32
	fd, got := int(file.Fd()), make([]byte, 8)
	wrote := run(t, ring, uring.Request{
		Opcode: uring.Writev, FD: fd, Offset: offset, Flags: unix.RWF_DSYNC,
		Vectors: vectors(&pinner, []byte("ske"), []byte("rry")),
	})
	read := run(t, ring, uring.Request{
		Opcode: uring.Readv, FD: fd, Offset: offset + 1, Blocking: true, Vectors: vectors(&pinner, got),
	})
	if wrote[0] != 6 || read[0] != 5 || string(got[:5]) != "kerry" {
		t.Errorf("wrote %d bytes and read %d: %q", wrote[0], read[0], got)
	}
}

// The kernel stops submitting at a bad request, and the queues wrap many times.
func TestFullRingWithBadRequests(t *testing.T) {
	ring := newRing(t, 4)
	for tag := uint64(0); tag < 400; tag += 4 {
		results := run(t, ring,
			uring.Request{Tag: tag},
			uring.Request{Tag: tag + 1, Opcode: 255},
			uring.Request{Tag: tag + 2, Opcode: uring.Readv, FD: -1},
			uring.Request{Tag: tag + 3})
		for i, errno := range []unix.Errno{0, unix.EINVAL, unix.EBADF, 0} {
			if result, ok := results[tag+uint64(i)]; !ok || result != -int32(errno) {
				t.Fatalf("results from tag %d: %v", tag, results)
			}
		}
	}
}

func TestHoldKeepsALockUntilClose(t *testing.T) {
	ring, name := newRing(t, 1), filepath.Join(t.TempDir(), "lock")
	lock := func(how int, then func(fd int) error) error {
		fd, err := unix.Open(name, unix.O_CREAT|unix.O_CLOEXEC, 0o600)
		if err != nil {
			t.Fatal(err)
		}
		return errors.Join(unix.Flock(fd, how), then(fd), unix.Close(fd))
	}
	nothing := func(int) error { return nil }
	if err := lock(unix.LOCK_EX, ring.Hold); err != nil {
		t.Fatal(err)
	}
	if err := lock(unix.LOCK_EX|unix.LOCK_NB, nothing); !errors.Is(err, unix.EWOULDBLOCK) {
		t.Errorf("locking a held file: %v", err)
	}
	if err := errors.Join(ring.Close(), lock(unix.LOCK_EX, nothing)); err != nil {
		t.Error(err)
	}
}
