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

	"skerry/internal/memory"
	"skerry/protocol"
	"skerry/server/internal/audit"
	"skerry/storage"
)

const (
	watchInterval = time.Second
	// A connection that others are waiting on for memory has this long to finish its frame.
	stallLimit = 5 * time.Second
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
	Log            *slog.Logger
}

// Server owns the connections of all listeners.
type Server struct {
	Options
	buffers *memory.Buffers
	decoded *semaphore.Weighted
	// decodeWaiters counts those waiting for decoded.
	decodeWaiters atomic.Int32
	// clock counts watch intervals from 1. Connections stamp their waits with it, which costs less than a timer.
	clock  atomic.Int64
	meters meters

	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu          sync.Mutex
	listeners   []*net.TCPListener
	conns       map[*Conn]struct{}
	weight      int // of conns
	arrivals    uint64
	unsent      unsent
	lastWarning time.Time
}

// NewServer returns a server with no listeners.
func NewServer(options Options) *Server {
	s := &Server{
		Options: options,
		buffers: memory.NewBuffers(int(options.Memory.Requests)),
		decoded: semaphore.NewWeighted(options.Memory.Decoded),
		conns:   map[*Conn]struct{}{},
	}
	s.clock.Store(1)
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.running.Go(s.watch)
	return s
}

// SetLimits replaces MaxConnections and MaxIdle. Connections above a lowered limit stay.
func (s *Server) SetLimits(connections int, idle time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.MaxConnections, s.MaxIdle = connections, idle
}

// Connections counts those that are open.
func (s *Server) Connections() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.conns)
}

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
	}
	if err != nil {
		return errors.Join(err, socket.Close())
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
		over := func(stamp *atomic.Int64, limit time.Duration) bool {
			since := stamp.Load()
			return since != 0 && limit > 0 && time.Duration(now-since-1)*watchInterval >= limit
		}
		pressure := s.buffers.Contended() || s.decodeWaiters.Load() > 0
		var idle, stalled, late []*Conn
		s.mu.Lock()
		for c := range s.conns {
			if pressure && over(&c.holdingSince, stallLimit) && c.waitingSince.Load() != 0 {
				stalled = append(stalled, c)
			} else if over(&c.strangerSince, LoginLimit) {
				late = append(late, c)
			} else if over(&c.waitingSince, s.MaxIdle) {
				idle = append(idle, c)
			}
		}
		s.mu.Unlock()
		for _, c := range stalled {
			s.warn("closing a connection that has stalled while others wait for memory", "client", c.RemoteAddr())
			c.abort()
		}
		for _, c := range late {
			s.warn("closing a connection that has not logged in", "client", c.RemoteAddr(), "within", LoginLimit)
			c.abort()
		}
		for _, c := range idle {
			c.abort()
		}
		if now%trimEvery == 0 {
			s.buffers.TrimIfUnused()
		}
	}
}

// warn logs at most once a second, since clients can cause these at will.
func (s *Server) warn(message string, args ...any) {
	s.mu.Lock()
	due := time.Since(s.lastWarning) >= time.Second
	if due {
		s.lastWarning = time.Now()
	}
	s.mu.Unlock()
	if due {
		s.Log.Warn(message, args...)
	} else {
		s.Log.Debug(message, args...)
	}
}
