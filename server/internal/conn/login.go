package conn

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"time"
)

const (
	// LoginLimit is how long a client has for its TLS handshake and its login together.
	LoginLimit = 10 * time.Second
	// MaxLoginFrame limits a stranger's frames, so that it takes none of the memory that clients share.
	MaxLoginFrame = ownBytes
	// tlsWeight is how many plain connections take the memory of one with TLS.
	tlsWeight = 2
)

// ErrRefused closes a connection whose handler has logged why.
var ErrRefused = errors.New("the client was refused")

// LoggedIn lifts the limit on the time that the client may stay.
func (c *Conn) LoggedIn() { c.strangerSince.Store(0) }

// handlerContext ends at shutdown, and for a stranger when it is dropped:
// its memory then no longer counts, so it must not go on waiting for its turn.
func (c *Conn) handlerContext() context.Context {
	if c.strangerSince.Load() != 0 {
		return c.ctx
	}
	return c.server.ctx
}

// Linger gives the client a moment to hang up. Some lose a last reply that arrives together with the end.
func (c *Conn) Linger() {
	const moment = 200 * time.Millisecond
	_ = c.socket.SetReadDeadline(time.Now().Add(moment))
	_, _ = io.CopyN(io.Discard, c.socket, MaxLoginFrame)
}

// ReadToken reads a frame that has no Kafka header. It is valid until the next read.
func (c *Conn) ReadToken() ([]byte, error) {
	if err := c.buffer(sizeBytes); err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(c.own[c.start:])
	if size > MaxLoginFrame {
		return nil, fmt.Errorf("a SASL token of %d bytes is over the limit of %d", size, MaxLoginFrame)
	}
	c.start += sizeBytes
	return c.readHead(int(size))
}

// makeRoom reports whether a connection fits, having dropped others for it if need be, the oldest first:
// strangers, and those that are stuck in a request. Otherwise they would keep out clients that work.
func (s *Server) makeRoom(weight int) bool {
	// A limit above the one that memory gives is the operator's, and counts every connection as one.
	for len(s.conns) >= s.MaxConnections || s.MaxConnections <= s.Memory.Connections && s.weight+weight > s.Memory.Connections {
		var oldest *Conn
		for c := range s.conns {
			stuck := c.waitingSince.Load() != 0 && s.over(&c.requestSince, stallLimit)
			if (stuck || c.strangerSince.Load() != 0) && (oldest == nil || c.number < oldest.number) {
				oldest = c
			}
		}
		if oldest == nil {
			return false
		}
		s.warn("closing a connection that has not finished its login or its request, as the broker is full", "client", oldest.RemoteAddr())
		s.forget(oldest)
		oldest.abort()
	}
	return true
}

func (s *Server) forget(c *Conn) {
	if _, known := s.conns[c]; known {
		delete(s.conns, c)
		s.weight -= c.weight
	}
}
