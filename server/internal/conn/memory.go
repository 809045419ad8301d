package conn

import (
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"skerry/internal/base/meter"
	"skerry/protocol"
)

// Requests whose bytes are still in transit may take only three quarters of the buffer pool. Beyond that, a frame waits
// in its socket until all of it has arrived, and then uses the last quarter, where no client can stall. So slow senders
// delay only frames that are too large to wait in a socket.

const (
	// freeDecodeBytes is how much a request may allocate without being charged.
	freeDecodeBytes = 32 << 10
	// SocketBytes is the most that the kernel is asked to buffer for a socket. By default, clients send no larger
	// request.
	SocketBytes = 1<<20 + 64<<10
)

// A poolShare limits how much of the buffer pool one kind of request may hold.
type poolShare struct {
	bytes   int64
	room    *semaphore.Weighted
	waiters atomic.Int32
}

func (p *poolShare) init(bytes int64) { p.bytes, p.room = bytes, semaphore.NewWeighted(bytes) }

// loan is the shared memory that a request holds.
type loan struct {
	buffer     []byte
	share      *poolShare // the share that the buffer counts in, or nil
	shareBytes int64
	charged    int64 // of Server.decoded
	received   int   // bytes since Conn.progressAt
}

// MaxBorrow is the size of the largest buffer that Borrow can lend.
func (c *Conn) MaxBorrow() int { return int(c.server.Memory.Scale.LargestBatch()) }

// Borrow releases the request's memory, and waits for a buffer for the frame's next bytes.
func (c *Conn) Borrow(size int) ([]byte, error) { return c.borrow(size, false) }

func (c *Conn) borrow(size int, costly bool) (buf []byte, err error) {
	c.Release()
	s := c.server
	if err := c.acquireShare(size, costly); err != nil {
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
	c.inTransit.Store(c.loan.share == &s.arriving)
	c.progressAt.Store(int64(meter.Now()))
	return buf, nil
}

// acquireShare returns once the frame's bytes are all in the socket, or there is room to wait for them in a buffer.
func (c *Conn) acquireShare(size int, costly bool) error {
	s, share := c.server, &c.server.arriving
	if share.room.TryAcquire(int64(size)) {
		c.loan.share, c.loan.shareBytes = share, int64(size)
		return nil
	}
	due := min(size, c.unread)
	if c.tlsConn != nil {
		due -= c.tlsConn.undecrypted
	}
	c.outbox.commit()
	switch pending, err := c.awaitBytes(min(due, SocketBytes)); {
	case err != nil, pending >= due && !costly:
		return err
	case pending >= due:
		share = &s.undecoded
	}
	bytes := min(int64(size), share.bytes)
	share.waiters.Add(1)
	defer share.waiters.Add(-1)
	s.noteWaiter()
	if err := share.room.Acquire(c.ctx, bytes); err != nil {
		return err
	}
	c.loan.share, c.loan.shareBytes = share, bytes
	return nil
}

// TryCharge is like Charge, but reports false instead of waiting or failing.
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

// Charge waits until the request may allocate the given number of bytes for decoding or answering.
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

// Pressure reports whether other requests are waiting in Charge.
func (c *Conn) Pressure() bool { return c.server.decodeWaiters.Load() > 0 }

// ReleaseBuffer returns the borrowed buffer to the pool, for a handler that has finished with the request's bytes.
func (c *Conn) ReleaseBuffer() {
	if c.loan.buffer != nil {
		c.progressAt.Store(0)
		c.server.buffers.Put(c.loan.buffer)
		c.loan.buffer = nil
	}
	if c.loan.share != nil {
		c.loan.share.room.Release(c.loan.shareBytes)
		c.loan.share = nil
	}
}

// Release gives back all of the request's memory.
func (c *Conn) Release() {
	c.ReleaseBuffer()
	if c.loan.charged > 0 {
		c.server.decoded.Release(c.loan.charged)
		c.loan.charged = 0
	}
}
