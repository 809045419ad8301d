// Package conn moves frames between sockets and a handler, in order and within the memory limit.
//
// Each connection has one goroutine, which reads requests and runs their
// handler. A Produce reply is queued until its commit is durable, while that
// goroutine reads on; the goroutine that completes the commit then sends it.
package conn

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"skerry/internal/auth/audit"
	"skerry/internal/base/loglimit"
	"skerry/internal/base/memory"
	"skerry/internal/health/refusals"
	"skerry/protocol"
	"skerry/storage"
)

const (
	watchInterval = time.Second
	// At shutdown, replies that are already owed have this long to leave.
	shutdownGrace = 2 * time.Second
)

// Handler answers the requests of one connection. An error closes the connection.
type Handler interface {
	// Accept judges a frame by its first bytes, before memory is spent on it,
	// and says whether Handle wants it whole or will stream it.
	Accept(key, version int16, size int) (whole bool, err error)
	// Handle answers a request. Of a frame that is not whole, body is the start, and Conn.Read gives the rest.
	Handle(ctx context.Context, header protocol.RequestHeader, body []byte) error
}

// A Listener is a port, and what its clients go through.
type Listener struct {
	Socket *net.TCPListener
	TLS    *tls.Config   // nil for plain text
	Logins *audit.Logins // is told of TLS handshakes
	// Login has a client stay a stranger until its handler calls LoggedIn.
	Login bool
	// NewHandler is called for each connection, after any TLS handshake.
	NewHandler func(*Conn) Handler
}

// Options configure a Server.
type Options struct {
	Store          *storage.Store
	Memory         memory.Plan
	MaxConnections int
	MaxIdle        time.Duration
	Refusals       *refusals.Tracker
	Log            *slog.Logger
}

// Server owns the connections of all listeners.
type Server struct {
	Options
	buffers *memory.Buffers
	// Of buffers, arriving is lent for bytes on their way, and undecoded for heavy requests that have arrived.
	arriving, undecoded part
	decoded             *semaphore.Weighted
	decodeWaiters       atomic.Int32
	unsent              unsent
	contended           chan struct{}
	gathering           chan struct{}
	// stuckSeals counts the TLS buffers that wait for room in their sockets.
	stuckSeals atomic.Int64
	// clock counts watch intervals from 1. Connections stamp their waits with it, which costs less than a timer.
	clock    atomic.Int64
	warnings loglimit.Limiter
	meters   meters

	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu        sync.Mutex
	listeners []*net.TCPListener
	conns     map[*Conn]struct{}
	weight    int // of conns
	arrivals  uint64
}

// NewServer returns a server with no listeners.
func NewServer(options Options) *Server {
	s := &Server{
		Options:   options,
		buffers:   memory.NewBuffers(int(options.Memory.Requests)),
		decoded:   semaphore.NewWeighted(options.Memory.Decoded),
		unsent:    unsent{limit: options.Memory.Decoded},
		conns:     map[*Conn]struct{}{},
		gathering: make(chan struct{}, maxGathering),
		contended: make(chan struct{}, 1),
	}
	s.arriving.init(int64(s.buffers.Largest()))
	s.undecoded.init(options.Memory.Requests / 8)
	s.clock.Store(1)
	s.warnings.Interval = time.Second
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.running.Go(s.watch)
	s.running.Go(s.watchStalls)
	return s
}

// SetLimits replaces MaxConnections and MaxIdle. Connections above a lowered limit stay.
func (s *Server) SetLimits(connections int, idle time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.MaxConnections, s.MaxIdle = connections, idle
}

// Ping returns once nobody holds the list of connections.
func (s *Server) Ping() { s.Status() }

// Serve takes over a listener.
func (s *Server) Serve(l Listener) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listeners = append(s.listeners, l.Socket)
	s.running.Go(func() {
		for {
			socket, err := l.Socket.AcceptTCP()
			if errors.Is(err, net.ErrClosed) {
				return
			}
			if err == nil {
				err = s.start(socket, &l)
			} else {
				time.Sleep(50 * time.Millisecond) // out of descriptors, most likely: some have to close first
			}
			if err != nil && s.ctx.Err() == nil {
				s.warn("refusing a connection", "error", err)
			}
		}
	})
}

var errTooMany = errors.New("the broker has as many as max.connections, or its memory_limit, allows")

func (s *Server) start(socket *net.TCPConn, l *Listener) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	c, err := newConn(s, socket, l)
	if err == nil && (s.ctx.Err() != nil || !s.makeRoom(c.weight)) {
		err = errTooMany
		c.closedAtLimit(err.Error())
	}
	if err != nil {
		c.abort()
		return err
	}
	s.arrivals++
	s.conns[c], s.weight, c.number = struct{}{}, s.weight+c.weight, s.arrivals
	s.running.Go(func() {
		c.serve(l)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.forget(c)
	})
	return nil
}

// Close stops reading requests, sends the replies that are owed, and closes everything.
func (s *Server) Close() {
	s.cancel()
	s.mu.Lock()
	for _, listener := range s.listeners {
		_ = listener.Close()
	}
	for c := range s.conns {
		_ = c.socket.SetReadDeadline(time.Now())
		_ = c.socket.SetWriteDeadline(time.Now().Add(shutdownGrace))
	}
	s.mu.Unlock()
	s.running.Wait()
}

// watch closes connections that have waited for their clients too long.
func (s *Server) watch() {
	const trimEvery = 10
	ticks := time.NewTicker(watchInterval)
	for {
		select {
		case <-s.ctx.Done():
			return
		case <-ticks.C:
		}
		now := s.clock.Add(1)
		for _, c := range s.find(func(c *Conn) bool { return s.over(&c.strangerSince, LoginLimit) }) {
			s.warn("closing a connection that has not logged in", "client", c.RemoteAddr(), "within", LoginLimit)
			c.abort()
		}
		for _, c := range s.find(func(c *Conn) bool { return s.over(&c.waitingSince, s.MaxIdle) }) {
			c.abort()
		}
		if now%trimEvery == 0 {
			s.buffers.TrimIfUnused()
		}
	}
}

// over reports whether a stamp of the clock is older than a limit.
func (s *Server) over(stamp *atomic.Int64, limit time.Duration) bool {
	since := stamp.Load()
	return since != 0 && limit > 0 && time.Duration(s.clock.Load()-since-1)*watchInterval >= limit
}

// find calls match under the lock.
func (s *Server) find(match func(*Conn) bool) (found []*Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for c := range s.conns {
		if match(c) {
			found = append(found, c)
		}
	}
	return found
}

// warn logs at most once a second, since clients can cause these at will.
func (s *Server) warn(message string, args ...any) {
	if s.warnings.Allow() {
		s.Log.Warn(message, args...)
	} else {
		s.Log.Debug(message, args...)
	}
}
