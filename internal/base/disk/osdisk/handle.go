package osdisk

import (
	"errors"
	"io/fs"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// handle is a raw descriptor that forgets its number when closed, so that a late
// call cannot reach whichever file has the number by then.
type handle struct {
	name string
	fd   atomic.Int32 // negative unless open
}

func (h *handle) set(name string, fd int) {
	h.name = name
	h.fd.Store(int32(fd))
}

// Descriptor implements vfs.File.
func (h *handle) Descriptor() (fd int, ok bool) {
	fd = int(h.fd.Load())
	return fd, fd >= 0
}

// run makes a system call, again if it is interrupted. Go's preemption and
// io_uring's completions both interrupt threads.
func (h *handle) run(call func(fd int) error) error {
	for {
		fd, ok := h.Descriptor()
		if !ok {
			return fs.ErrClosed
		}
		if err := call(fd); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

// do makes a system call as run does, and adds the verb and the name of the file to its error.
func (h *handle) do(verb string, call func(fd int) error) error {
	return pathError(verb, h.name, h.run(call))
}

func (h *handle) stat() (stat unix.Stat_t, err error) {
	err = h.do("stat", func(fd int) error { return unix.Fstat(fd, &stat) })
	return stat, err
}

func (h *handle) Close() error {
	err := fs.ErrClosed
	if fd := h.fd.Swap(-1); fd >= 0 {
		err = unix.Close(int(fd))
	}
	return pathError("close", h.name, err)
}

func pathError(verb, name string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: verb, Path: name, Err: err}
}
