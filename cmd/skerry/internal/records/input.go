package records

import (
	"context"
	"errors"
	"io"
	"sync"

	"golang.org/x/sys/unix"
)

// An input is read by a goroutine that may wait for it for ever. It lets another goroutine end the reading
// so that all that was taken from a pipe has been handled, since the pipe's writer may have committed that.
type input struct {
	source  io.Reader
	reading context.Context
	// hold returns once more may be read.
	hold func()
	// busy is held by the reader, except while it waits.
	busy sync.Mutex
}

// handle runs a function that reads the input.
func (in *input) handle(read func(io.Reader)) {
	in.busy.Lock()
	defer in.busy.Unlock()
	read(in)
}

func (in *input) Read(p []byte) (int, error) {
	in.busy.Unlock()
	awaitInput(in.source)
	in.hold()
	in.busy.Lock()
	if err := in.reading.Err(); err != nil {
		return 0, err
	}
	return in.source.Read(p)
}

// awaitEnd returns once reading has ended, and what was read has been handled.
func (in *input) awaitEnd() {
	<-in.reading.Done()
	in.handle(func(io.Reader) {})
}

// awaitInput returns once a read would not wait. It reads nothing.
func awaitInput(source io.Reader) {
	f, _ := fileOf(source)
	for f != nil {
		_, err := unix.Poll([]unix.PollFd{{Fd: int32(f.Fd()), Events: unix.POLLIN}}, -1)
		if !errors.Is(err, unix.EINTR) {
			return
		}
	}
}
