package conn

import (
	"time"

	"skerry/internal/base/meter"
)

// While others wait for its buffer, a client must send strideBytes within stallLimit. The
// waiters share that time, so that a long queue of stalled senders is not a long wait.
const (
	strideBytes   = 256 << 10
	stallLimit    = 5 * time.Second
	minStallLimit = 100 * time.Millisecond
)

// advanced notes bytes that have been received into a borrowed buffer.
func (c *Conn) advanced(bytes int) {
	if c.loan.received += bytes; c.loan.received >= strideBytes && c.loan.buffer != nil {
		c.loan.received = 0
		c.strideSince.Store(int64(meter.Now()))
	}
}

// noteWaiter has the server look for stalled senders.
func (s *Server) noteWaiter() {
	select {
	case s.contended <- struct{}{}:
	default:
	}
}

// watchStalls runs only while somebody waits for a buffer.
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

// dropStalled reports whether anybody is waiting.
func (s *Server) dropStalled() bool {
	forPool, forArriving := s.buffers.Waiting()+int(s.undecoded.waiters.Load()), int(s.arriving.waiters.Load())
	if forPool+forArriving == 0 {
		return false
	}
	now := meter.Now()
	stalled := s.find(func(c *Conn) bool {
		waiters := forPool
		if c.unarrived.Load() {
			waiters = forArriving
		}
		limit := max(stallLimit/time.Duration(max(waiters, 1)), minStallLimit)
		since := meter.Instant(c.strideSince.Load())
		// With bytes in its socket, it is we who are slow.
		return since != 0 && now.Sub(since) > limit && c.pending() == 0 && c.waitingSince.Load() != 0
	})
	for _, c := range stalled {
		s.warn("closing a connection that has stalled while others wait for memory", "client", c.RemoteAddr())
		c.closedAtLimit("it had stalled in a large request, and others needed the memory")
		c.abort()
	}
	return true
}
