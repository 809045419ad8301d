package uplink

import (
	"context"
	"net"
)

// Limit returns a connection whose writes wait for bandwidth, at the priority of ctx. They fail once ctx ends.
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
		chunk := p[written:min(len(p), written+c.limiter.ChunkBytes())]
		if err = c.limiter.Wait(c.ctx, len(chunk)); err == nil {
			var n int
			n, err = c.Conn.Write(chunk)
			written += n
		}
	}
	return written, err
}
