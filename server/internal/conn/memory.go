package conn

import (
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"skerry/internal/base/meter"
	"skerry/protocol"
)

// Bytes that are still on their way may take only three quarters of the pool. Past that, a frame
// waits in its socket until it has arrived, and then has the rest of the pool, where nobody can
// stall. So slow senders delay only frames that are too large to wait in a socket.

const (
	// freeDecodeBytes of decoding are part of what every connection is allowed.
	freeDecodeBytes = 32 << 10
	// lightBytes is the largest request, other than Produce, that is not heavy.
	lightBytes = 64 << 10
	// SocketBytes is the most that the kernel is asked to gather. Clients' requests are no larger by default.
	SocketBytes = 1<<20 + 64<<10
)

// A part limits what one kind of borrower may have of the pool.
type part struct {
	bytes   int64
	room    *semaphore.Weighted
	waiters atomic.Int32
}

func (p *part) init(bytes int64) { p.bytes, p.room = bytes, semaphore.NewWeighted(bytes) }

// loan is the shared memory that a request holds.
type loan struct {
	buffer    []byte
	part      *part // that it counts in, if any
	partBytes int64
	charged   int64 // of Server.decoded
	received  int   // since the last stride
}

// MaxBorrow is the size of the largest buffer that Borrow can lend.
func (c *Conn) MaxBorrow() int { return int(c.server.Memory.Scale.LargestBatch()) }

// Borrow waits for a buffer for the frame's next bytes, having given back the previous one.
func (c *Conn) Borrow(size int) ([]byte, error) { return c.borrow(size, false) }

// borrow has a heavy request, which may go on to wait in Charge, queue apart. So the others are never behind many of them.
func (c *Conn) borrow(size int, heavy bool) (buf []byte, err error) {
	c.Release()
	s := c.server
	if err := c.takePart(size, heavy); err != nil {
		return nil, err
	}
	if buf = s.buffers.TryGet(size); buf == nil {
		c.outbox.commit()
		s.noteWaiter()
		if buf, err = s.buffers.Get(c.ctx, size); err != nil {
			return nil, err
		}
	}
	c.loan.buffer, c.loan.received = buf, 0
	c.unarrived.Store(c.loan.part == &s.arriving)
	c.strideSince.Store(int64(meter.Now()))
	return buf, nil
}

// takePart returns once the bytes are in the socket, or may be on their way.
func (c *Conn) takePart(size int, heavy bool) error {
	s, part := c.server, &c.server.arriving
	if part.room.TryAcquire(int64(size)) {
		c.loan.part, c.loan.partBytes = part, int64(size)
		return nil
	}
	due := min(size, c.unread)
	if c.tunnel != nil {
		due -= c.tunnel.unopened
	}
	c.outbox.commit()
	switch pending, err := c.gather(min(due, SocketBytes)); {
	case err != nil, pending >= due && !heavy:
		return err
	case pending >= due:
		part = &s.undecoded
	}
	bytes := min(int64(size), part.bytes)
	part.waiters.Add(1)
	defer part.waiters.Add(-1)
	s.noteWaiter()
	if err := part.room.Acquire(c.ctx, bytes); err != nil {
		return err
	}
	c.loan.part, c.loan.partBytes = part, bytes
	return nil
}

// TryCharge is Charge that reports false rather than wait or fail.
func (c *Conn) TryCharge(bytes int) bool {
	if bytes <= freeDecodeBytes {
		return true
	}
	granted := c.server.decoded.TryAcquire(int64(bytes))
	if granted {
		c.loan.charged += int64(bytes)
	}
	return granted
}

// Charge waits until decoding or answering the request may allocate so many bytes.
func (c *Conn) Charge(bytes int) error {
	s := c.server
	if c.TryCharge(bytes) {
		return nil
	}
	if int64(bytes) > s.Memory.Decoded {
		return protocol.OverLimit("the request would take %d bytes, more than the broker's memory_limit allows", bytes)
	}
	c.outbox.commit()
	s.decodeWaiters.Add(1)
	defer s.decodeWaiters.Add(-1)
	if err := s.decoded.Acquire(c.ctx, int64(bytes)); err != nil {
		return err
	}
	c.loan.charged += int64(bytes)
	return nil
}

// Charged reports whether the request holds any of the memory that Charge gives.
func (c *Conn) Charged() bool { return c.loan.charged > 0 }

// Pressure reports whether others are waiting in Charge.
func (c *Conn) Pressure() bool { return c.server.decodeWaiters.Load() > 0 }

// ReleaseBuffer gives back the request's bytes, for a handler that has done with them early.
func (c *Conn) ReleaseBuffer() {
	if c.loan.buffer != nil {
		c.strideSince.Store(0)
		c.server.buffers.Put(c.loan.buffer)
		c.loan.buffer = nil
	}
	if c.loan.part != nil {
		c.loan.part.room.Release(c.loan.partBytes)
		c.loan.part = nil
	}
}

// Release gives back all of the request's memory.
func (c *Conn) Release() {
	if c.ReleaseBuffer(); c.loan.charged > 0 {
		c.server.decoded.Release(c.loan.charged)
		c.loan.charged = 0
	}
}
