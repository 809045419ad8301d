package conn

import (
	"context"
	"errors"
	"io"
	"time"
)

const (
	// LoginLimit is how long a client has for its TLS handshake and its login together.
	LoginLimit = 10 * time.Second
	// MaxLoginFrame limits the frames of a client that has not logged in, so that it takes no shared memory.
	MaxLoginFrame = bufferBytes
	// tlsWeight is how many plain connections take the memory of one with TLS.
	tlsWeight = 2
)

// ErrRefused closes a connection whose handler has logged why.
var ErrRefused = errors.New("the client was refused")

// LoggedIn records that the client has logged in, so LoginLimit no longer applies.
func (c *Conn) LoggedIn() { c.loginSince.Store(0) }

// handlerContext returns a context that ends at shutdown. Before the login it also ends with the connection, because a
// dropped connection no longer counts against the limit and must not go on waiting to log in.
func (c *Conn) handlerContext() context.Context {
	if c.loginSince.Load() != 0 {
		return c.ctx
	}
	return c.server.ctx
}

// Linger gives the client a moment to hang up. Some clients lose a reply that arrives together with the close.
func (c *Conn) Linger() {
	const moment = 200 * time.Millisecond
	_ = c.socket.SetReadDeadline(time.Now().Add(moment))
	_, _ = io.CopyN(io.Discard, c.socket, MaxLoginFrame)
}
