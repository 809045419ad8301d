package conn

import (
	"slices"
	"sync"
)

// freeReplyBytes is how much of an unsent reply is not counted against the limit.
const freeReplyBytes = 8 << 10

// Reserve counts the memory of a reply that grows while its request arrives, and returns once there is room for it.
// It counts until the reply has left. An error means that the connection has been dropped, and the reply must be too.
func (c *Conn) Reserve(bytes int) error {
	if room := c.retain(bytes); room != nil {
		c.outbox.commit()
		select {
		case <-room:
		case <-c.ctx.Done():
		}
		return c.ctx.Err()
	}
	return nil
}

// retain counts the memory of a reply that depends on its client's pace.
// If the total is then over the limit, it returns a channel that closes once it no longer is.
func (c *Conn) retain(bytes int) (room <-chan struct{}) {
	if bytes <= max(freeReplyBytes, c.retained) {
		return nil
	}
	s := c.server
	c.retained = bytes
	slowest, room := s.unsent.grow(c, int64(bytes))
	for _, slow := range slowest {
		s.warn("closing a connection that has not read a large reply, as others need the memory", "client",
			slow.RemoteAddr())
		slow.closedAtLimit("it had not read a large reply, and others needed the memory")
		slow.Abort()
	}
	return room
}

func (c *Conn) endRetention() {
	if c.retained > 0 {
		c.retained = 0
		c.server.unsent.forget(c)
	}
}

// unsent tracks the large replies that wait for their clients. The broker cannot wait for a client to read, so when
// these replies exceed the limit, it closes the connections with the oldest ones.
type unsent struct {
	limit int64

	mu      sync.Mutex
	replies []unsentReply // oldest first
	// The bytes of a dropped reply count until its goroutine has let go of them, which may be long in a busy broker.
	bytes, droppedBytes int64
	room                chan struct{} // nil unless isOverLimit
}

type unsentReply struct {
	conn    *Conn
	bytes   int64
	dropped bool
}

// grow sets the size of a reply, and returns the others that have to go for the total to fit.
func (u *unsent) grow(c *Conn, bytes int64) (slowest []*Conn, room <-chan struct{}) {
	u.mu.Lock()
	defer u.mu.Unlock()
	at := u.find(c)
	if at < 0 {
		at, u.replies = len(u.replies), append(u.replies, unsentReply{conn: c})
	}
	u.resize(&u.replies[at], bytes)
	for i := 0; i < len(u.replies) && u.bytes-u.droppedBytes > u.limit; i++ {
		if r := &u.replies[i]; i != at && !r.dropped {
			r.dropped, u.droppedBytes, slowest = true, u.droppedBytes+r.bytes, append(slowest, r.conn)
		}
	}
	if u.room == nil && u.isOverLimit() {
		u.room = make(chan struct{})
	}
	return slowest, u.room
}

func (u *unsent) forget(c *Conn) {
	u.mu.Lock()
	defer u.mu.Unlock()
	at := u.find(c)
	u.resize(&u.replies[at], 0)
	u.replies = slices.Delete(u.replies, at, at+1)
	if u.room != nil && !u.isOverLimit() {
		close(u.room)
		u.room = nil
	}
}

// isOverLimit is false for a lone reply that is over the limit: waiting would free nothing.
func (u *unsent) isOverLimit() bool { return u.bytes > u.limit && u.droppedBytes > 0 }

func (u *unsent) resize(r *unsentReply, bytes int64) {
	if r.dropped {
		u.droppedBytes += bytes - r.bytes
	}
	u.bytes, r.bytes = u.bytes+bytes-r.bytes, bytes
}

func (u *unsent) find(c *Conn) int {
	return slices.IndexFunc(u.replies, func(r unsentReply) bool { return r.conn == c })
}
