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
	"skerry/storage"
)

const (
	watchInterval = time.Second
	// shutdownGrace is how long the queued replies have to leave at shutdown.
	shutdownGrace = 2 * time.Second
)

// Handler answers the requests of one connection. An error closes the connection.
type Handler interface {
	// ServeRequest reads one request, whose first byte has arrived, and answers it.
	ServeRequest(ctx context.Context) error
}

// A Listener is a port, and what its clients go through.
type Listener struct {
	Socket *net.TCPListener
	TLS    *tls.Config   // nil for plain text
	Logins *audit.Logins // is told of TLS handshakes
	// Login is true if a client must log in. Its handler then has LoginLimit to call LoggedIn.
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
	// arriving is the share of buffers for bytes in transit, and undecoded is the share for costly requests that have
	// arrived.
	arriving, undecoded poolShare
	decoded             *semaphore.Weighted
	decodeWaiters       atomic.Int32
	unsent              unsent
	contended           chan struct{}
	gathering           chan struct{}
	// blockedTLSBuffers counts the TLS buffers that wait for room in their sockets.
	blockedTLSBuffers atomic.Int64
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

// Ping returns once it could take the server's lock, which shows that the server is not deadlocked.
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
		c.Abort()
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

// Close stops reading requests, sends the queued replies, and closes every listener and connection.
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
		for _, c := range s.find(func(c *Conn) bool { return s.over(&c.loginSince, LoginLimit) }) {
			s.warn("closing a connection that has not logged in", "client", c.RemoteAddr(), "within", LoginLimit)
			c.Abort()
		}
		for _, c := range s.find(func(c *Conn) bool { return s.over(&c.waitingSince, s.MaxIdle) }) {
			c.Abort()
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

// find returns the connections that match. It holds the server's lock while it calls match.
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

// warn logs at most one warning a second, because clients can cause warnings at will.
func (s *Server) warn(message string, args ...any) {
	if s.warnings.Allow() {
		s.Log.Warn(message, args...)
	} else {
		s.Log.Debug(message, args...)
	}
}

// makeRoom reports whether a new connection fits. If need be, it closes connections that have not logged in or are
// stuck in a request, oldest first, because they would otherwise keep out clients that work.
func (s *Server) makeRoom(weight int) bool {
	// If the operator has set a higher limit than the memory limit gives, a TLS connection counts as one.
	for len(s.conns) >= s.MaxConnections ||
		s.MaxConnections <= s.Memory.Connections && s.weight+weight > s.Memory.Connections {
		var oldest *Conn
		for c := range s.conns {
			stuck := c.waitingSince.Load() != 0 && s.over(&c.requestSince, stallLimit)
			if (stuck || c.loginSince.Load() != 0) && (oldest == nil || c.number < oldest.number) {
				oldest = c
			}
		}
		if oldest == nil {
			return false
		}
		s.warn("closing a connection that has not finished its login or its request, as the broker is full", "client",
			oldest.RemoteAddr())
		s.forget(oldest)
		oldest.Abort()
	}
	return true
}

func (s *Server) forget(c *Conn) {
	if _, known := s.conns[c]; known {
		delete(s.conns, c)
		s.weight -= c.weight
	}
}
