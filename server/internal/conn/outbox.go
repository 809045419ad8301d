package conn

import (
	"errors"
	"slices"
	"sync"
	"syscall"

	"skerry/internal/base/meter"
	"skerry/storage"
)

// The server stops reading from a client while more than this is queued for it, so the queue is bounded.
const (
	maxPendingBytes   = 16 << 10
	maxPendingCommits = 256
)

// outbox holds replies, in order, until their commits are durable.
type outbox struct {
	conn *Conn
	// Only the connection's goroutine uses last and uncommitted.
	last        storage.Seq
	uncommitted bool

	mu      sync.Mutex
	changed sync.Cond
	replies []byte
	pending []pending
	timer   ackTimer
	ready   int  // bytes at the start of replies that may leave
	blocked bool // the socket was full, and a goroutine is waiting to send the rest
	err     error
	tryOnce func(fd uintptr)
}

// pending counts the bytes of the replies that wait for one commit.
type pending struct {
	seq   storage.Seq
	bytes int
}

func (o *outbox) init(c *Conn) { o.conn, o.changed.L, o.tryOnce = c, &o.mu, o.write }

// ReplyAfter queues a reply, which may be empty, to leave once a commit is durable.
func (c *Conn) ReplyAfter(seq storage.Seq, reply []byte, arrived meter.Instant) error {
	o := &c.outbox
	o.last, o.uncommitted = max(o.last, seq), true
	o.mu.Lock()
	o.replies = append(o.replies, reply...)
	if len(reply) > 0 {
		o.timer.add(o.last, arrived)
	}
	if n := len(o.pending); n > 0 && o.pending[n-1].seq == o.last {
		o.pending[n-1].bytes += len(reply)
	} else {
		o.pending = append(o.pending, pending{o.last, len(reply)})
	}
	full, err := len(o.replies) > maxPendingBytes || len(o.pending) > maxPendingCommits, o.err
	o.mu.Unlock()
	if full {
		c.retain(2 * len(reply)) // the caller has a copy too
		err = c.Drain()
	}
	c.endRetention()
	return err
}

// Drain returns once every queued reply has been sent. The writes that they acknowledge are then visible.
func (c *Conn) Drain() error {
	o := &c.outbox
	o.commit()
	o.mu.Lock()
	defer o.mu.Unlock()
	for o.err == nil && (len(o.pending) > 0 || len(o.replies) > 0 || o.blocked) {
		if o.blocked {
			c.waitingSince.Store(c.server.clock.Load())
		}
		o.changed.Wait()
		c.waitingSince.Store(0)
	}
	if cap(o.replies) > 2*maxPendingBytes && o.err == nil {
		o.replies = nil
	}
	return o.err
}

func (o *outbox) commit() {
	if o.uncommitted {
		o.uncommitted = false
		o.conn.server.Store.Commit(o.last, o)
	}
}

// Committed sends, in one write, all the replies that may now leave.
func (o *outbox) Committed(err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	defer o.changed.Broadcast()
	if err != nil {
		// The queued replies claim success. Closing the connection tells the client that the outcome is unknown.
		o.fail(err)
		return
	}
	durable, done := o.conn.server.Store.Durable(), 0
	for ; done < len(o.pending) && o.pending[done].seq <= durable; done++ {
		o.ready += o.pending[done].bytes
	}
	o.pending = slices.Delete(o.pending, 0, done)
	o.timer.committed(o.conn.server.Store, durable)
	if o.ready == 0 || o.blocked || o.err != nil {
		return
	}
	if err := o.conn.raw.Control(o.tryOnce); err != nil {
		o.fail(err)
	}
	if o.blocked {
		go o.sendRest()
	}
}

// write sends what the socket takes without waiting, and notes whether that was all.
func (o *outbox) write(fd uintptr) {
	var n int
	var err error
	if t := o.conn.tlsConn; t != nil {
		n, err = t.write(fd, o.replies[:o.ready])
	} else {
		n, err = writeSocket(fd, o.replies[:o.ready])
	}
	o.replies, o.ready = slices.Delete(o.replies, 0, n), o.ready-n
	if err != nil && !errors.Is(err, syscall.EAGAIN) {
		o.fail(err)
	}
	done := o.ready == 0 && err == nil
	o.blocked = !done && o.err == nil
	if done {
		o.timer.sent(&o.conn.server.meters)
	}
}

func (o *outbox) sendRest() {
	err := o.conn.raw.Write(func(fd uintptr) bool {
		o.mu.Lock()
		defer o.mu.Unlock()
		defer o.changed.Broadcast()
		o.write(fd)
		return !o.blocked
	})
	if err != nil {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.fail(err)
		o.changed.Broadcast()
	}
}

func (o *outbox) fail(err error) {
	if o.err == nil {
		o.err = err
		// Unlike Close, this does not wait for a write in progress, which may be our caller.
		_ = o.conn.socket.CloseRead()
		_ = o.conn.socket.CloseWrite()
	}
}
