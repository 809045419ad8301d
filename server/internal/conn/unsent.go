package conn

import "slices"

// freeReplyBytes of a reply are part of what every connection is allowed.
const freeReplyBytes = 32 << 10

// unsent is the large replies that clients have not taken yet, oldest first.
// A reply's size is known only once it is built, so nobody can wait for room.
// Instead the clients that have been slowest lose their connections.
type unsent struct {
	replies []unsentReply
	bytes   int64
}

type unsentReply struct {
	conn  *Conn
	bytes int64
}

// whileSending counts a reply against the server's limit until send returns.
func (c *Conn) whileSending(bytes int, send func() error) error {
	if bytes <= freeReplyBytes {
		return send()
	}
	s := c.server
	s.mu.Lock()
	var slowest []*Conn
	for len(s.unsent.replies) > 0 && s.unsent.bytes+int64(bytes) > s.Memory.Decoded {
		slowest = append(slowest, s.unsent.replies[0].conn)
		s.unsent.forget(s.unsent.replies[0].conn)
	}
	s.unsent.replies = append(s.unsent.replies, unsentReply{c, int64(bytes)})
	s.unsent.bytes += int64(bytes)
	s.mu.Unlock()
	for _, slow := range slowest {
		s.warn("closing a connection that has not read a large reply, as others need the memory", "client", slow.RemoteAddr())
		slow.abort()
	}
	err := send()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unsent.forget(c)
	return err
}

func (u *unsent) forget(c *Conn) {
	if i := slices.IndexFunc(u.replies, func(r unsentReply) bool { return r.conn == c }); i >= 0 {
		u.bytes -= u.replies[i].bytes
		u.replies = slices.Delete(u.replies, i, i+1)
	}
}
