package admin

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/net/netutil"

	"skerry/internal/health"
	"skerry/server/internal/admin/monitor"
	"skerry/server/internal/conn"
)

// maxConnections keeps clients from taking the descriptors that storage needs. Further clients wait to be accepted.
const maxConnections = 64

// A Port is the admin port's HTTP server. The zero Port has no routes, and does not serve yet.
type Port struct {
	users atomic.Pointer[[]string]

	mu       sync.Mutex
	attached *attachment // nil between Detach and Attach
}

// An attachment is the routes over one monitor, and the requests that are using them.
type attachment struct {
	http.Handler
	ctx      context.Context
	cancel   context.CancelFunc
	requests sync.WaitGroup
}

// socketKey finds a request's connection in its context.
type socketKey struct{}

// SetUsers says who may log in, and must come before Attach. With no users the port has no login,
// and answers only requests for localhost.
func (p *Port) SetUsers(users []string) { p.users.Store(&users) }

// Serve serves until stop is called. With a nil TLS configuration it serves plain HTTP.
func (p *Port) Serve(socket net.Listener, secured *tls.Config, log *slog.Logger) (stop func() error) {
	socket = netutil.LimitListener(socket, maxConnections)
	if secured != nil {
		socket = tls.NewListener(socket, secured)
	}
	return serve(&http.Server{
		Handler: http.HandlerFunc(p.handle), ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelDebug),
		ReadHeaderTimeout: 5 * time.Second, ReadTimeout: conn.LoginLimit, WriteTimeout: writeTimeout,
		IdleTimeout: time.Minute, MaxHeaderBytes: 16 << 10,
		ConnContext: func(ctx context.Context, c net.Conn) context.Context {
			return context.WithValue(ctx, socketKey{}, c)
		},
	}, socket)
}

// Attach has the routes answer from a monitor and its State.
func (p *Port) Attach(m *monitor.Monitor) {
	m.Watch()
	actions := newActions(m.State)
	routes := newRoutes(m, actions, os.Getenv("SKERRY_PPROF") == "1")
	a := &attachment{Handler: &guard{routes: routes, state: m.State, actions: actions, users: &p.users}}
	a.ctx, a.cancel = context.WithCancel(context.Background())
	p.mu.Lock()
	defer p.mu.Unlock()
	p.attached = a
}

// Detach cancels the requests in progress, and returns once none of them uses the monitor or the State.
func (p *Port) Detach() {
	p.mu.Lock()
	a := p.attached
	p.attached = nil
	p.mu.Unlock()
	a.cancel()
	a.requests.Wait()
}

func (p *Port) handle(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Server", health.ServerName)
	p.mu.Lock()
	a := p.attached
	if a != nil {
		a.requests.Add(1)
	}
	p.mu.Unlock()
	if a == nil {
		w.Header().Set("Connection", "close")
		http.Error(w, "the broker is not serving", http.StatusServiceUnavailable)
		return
	}
	defer a.requests.Done()
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	defer context.AfterFunc(a.ctx, func() {
		cancel()
		_ = ctx.Value(socketKey{}).(net.Conn).Close() // a handler may be blocked in a write to a stalled client
	})()
	a.ServeHTTP(w, r.WithContext(ctx))
}
