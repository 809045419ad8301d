package conn

import (
	"time"

	"skerry/internal/base/meter"
)

// While other requests wait for memory, a client with a borrowed buffer must send progressBytes within stallLimit. The
// limit is divided by the number of waiters, so that a long queue of stalled senders does not mean a long wait.
const (
	progressBytes = 256 << 10
	stallLimit    = 5 * time.Second
	minStallLimit = 100 * time.Millisecond
)

// advanced notes bytes that have been received into a borrowed buffer.
func (c *Conn) advanced(bytes int) {
	c.loan.received += bytes
	if c.loan.received >= progressBytes && c.loan.buffer != nil {
		c.loan.received = 0
		c.progressAt.Store(int64(meter.Now()))
	}
}

// noteWaiter wakes watchStalls.
func (s *Server) noteWaiter() {
	select {
	case s.contended <- struct{}{}:
	default:
	}
}

// watchStalls looks for stalled senders, but only while some request waits for a buffer.
func (s *Server) watchStalls() {
	for {
		select {
		case <-s.ctx.Done():
			return
		case <-s.contended:
		}
		for waited := true; waited && s.ctx.Err() == nil; {
			time.Sleep(minStallLimit / 4)
			waited = s.dropStalled()
		}
	}
}

// dropStalled closes the connections that have stalled, and reports whether any request is waiting for a buffer.
func (s *Server) dropStalled() bool {
	forPool, forArriving := s.buffers.Waiting()+int(s.undecoded.waiters.Load()), int(s.arriving.waiters.Load())
	if forPool+forArriving == 0 {
		return false
	}
	now := meter.Now()
	stalled := s.find(func(c *Conn) bool {
		waiters := forPool
		if c.inTransit.Load() {
			waiters = forArriving
		}
		limit := max(stallLimit/time.Duration(max(waiters, 1)), minStallLimit)
		since := meter.Instant(c.progressAt.Load())
		// If the socket holds bytes, the broker is slow and the client is not to blame.
		return since != 0 && now.Sub(since) > limit && c.pending() == 0 && c.waitingSince.Load() != 0
	})
	for _, c := range stalled {
		s.warn("closing a connection that has stalled while others wait for memory", "client", c.RemoteAddr())
		c.closedAtLimit("it had stalled in a large request, and others needed the memory")
		c.Abort()
	}
	return true
}
