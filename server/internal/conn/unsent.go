package conn

import "slices"

// freeReplyBytes of a reply are part of what every connection is allowed.
const freeReplyBytes = 8 << 10

// unsent is the large replies that wait for their clients, oldest first.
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

// Retain counts the memory of the request's reply, which now depends on the client's pace, until the request ends.
func (c *Conn) Retain(bytes int) {
	if bytes <= max(freeReplyBytes, c.retained) {
		return
	}
	s := c.server
	s.mu.Lock()
	slowest := s.unsent.grow(c, int64(bytes-c.retained), s.Memory.Decoded)
	s.mu.Unlock()
	c.retained = bytes
	for _, slow := range slowest {
		s.warn("closing a connection that has not read a large reply, as others need the memory", "client", slow.RemoteAddr())
		slow.abort()
	}
}

func (c *Conn) endRetention() {
	if c.retained > 0 {
		c.retained = 0
		c.server.mu.Lock()
		defer c.server.mu.Unlock()
		c.server.unsent.forget(c)
	}
}

// grow returns the others that have to go for the total to stay within the limit.
func (u *unsent) grow(c *Conn, by, limit int64) (slowest []*Conn) {
	if u.find(c) < 0 {
		u.replies = append(u.replies, unsentReply{conn: c})
	}
	u.replies[u.find(c)].bytes += by
	u.bytes += by
	u.replies = slices.DeleteFunc(u.replies, func(r unsentReply) bool {
		if u.bytes <= limit || r.conn == c {
			return false
		}
		slowest, u.bytes = append(slowest, r.conn), u.bytes-r.bytes
		return true
	})
	return slowest
}

func (u *unsent) find(c *Conn) int {
	return slices.IndexFunc(u.replies, func(r unsentReply) bool { return r.conn == c })
}

func (u *unsent) forget(c *Conn) {
	if i := u.find(c); i >= 0 {
		u.bytes -= u.replies[i].bytes
		u.replies = slices.Delete(u.replies, i, i+1)
	}
}
