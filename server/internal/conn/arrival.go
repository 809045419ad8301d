package conn

import (
	"io"
	"time"

	"golang.org/x/sys/unix"
)

// awaitBytes waits until the socket holds the given number of bytes, or the kernel will hold no more. It returns how
// many the socket holds.
func (c *Conn) awaitBytes(bytes int) (pending int, err error) {
	if pending = c.pending(); pending >= bytes {
		return pending, nil
	}
	c.setLowWater(2 * bytes) // the kernel's own estimate of the room falls short by a few packets
	c.setLowWater(bytes)
	defer c.setLowWater(1)
	c.waitingSince.Store(c.server.clock.Load())
	defer c.waitingSince.Store(0)
	// The kernel also calls a socket readable while its window is shut, which it may be for a moment as it grows.
	const longestPause = 256 * time.Millisecond
	for pause := time.Millisecond; pause <= longestPause; {
		var events int16
		if err := c.raw.Read(func(fd uintptr) bool { events = pollSocket(fd); return events != 0 }); err != nil {
			return 0, err
		}
		before := pending
		switch pending = c.pending(); {
		case pending >= bytes:
			return pending, nil
		case events != unix.POLLIN:
			return 0, io.EOF
		case pending == before:
			time.Sleep(pause)
			pause *= 2
		default:
			pause = time.Millisecond
		}
	}
	return pending, nil
}

// pending is how many bytes the socket holds.
func (c *Conn) pending() (bytes int) {
	_ = c.raw.Control(func(fd uintptr) { bytes, _ = unix.IoctlGetInt(int(fd), unix.SIOCINQ) })
	return bytes
}

// setLowWater sets SO_RCVLOWAT, which also grows the socket's buffer to that size. It fails only on a closed socket.
func (c *Conn) setLowWater(bytes int) {
	_ = c.raw.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_RCVLOWAT, bytes) })
}
