package uplink

import (
	"context"
	"net"
)

// Limit returns a connection whose writes wait their turn, at the context's priority and until it ends.
func (l *Limiter) Limit(ctx context.Context, c net.Conn) net.Conn {
	return &limitedConn{Conn: c, ctx: ctx, limiter: l}
}

type limitedConn struct {
	net.Conn
	ctx     context.Context
	limiter *Limiter
}

func (c *limitedConn) Write(p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		turn := p[written:min(len(p), written+c.limiter.Turn())]
		if err = c.limiter.Wait(c.ctx, len(turn)); err == nil {
			var n int
			n, err = c.Conn.Write(turn)
			written += n
		}
	}
	return written, err
}
