package server

import (
	"context"
	"fmt"
	"io"
	"net"
	"strconv"
	"sync/atomic"

	"skerry/internal/auth/certs"
	"skerry/internal/broker/exposure"
	"skerry/internal/config"
	"skerry/server/internal/conn"
	"skerry/server/internal/kafka"
)

// A listener is a port for Kafka clients.
type listener struct {
	socket    *net.TCPListener
	address   string        // as configured
	tls       *certs.Server // nil without TLS
	advertise atomic.Pointer[string]
}

// serveKafka starts taking clients on every listener.
func (b *Broker) serveKafka(t *term) error {
	t.kafka = kafka.NewServer(t.state, b.facts)
	t.conns = conn.NewServer(conn.Options{
		Store: t.state.Store, Memory: b.plan, MaxConnections: b.descriptors.connections,
		MaxIdle: t.state.Settings().ConnectionMaxIdle, Refusals: t.state.Refusals, Log: b.log,
	})
	t.stops.add(t.conns.Close)
	for i, l := range b.ports.kafka {
		socket, err := duplicate(l.socket)
		if err != nil {
			return fmt.Errorf("the listener at %s: %w", l.address, err)
		}
		mechanisms := b.cfg.Listeners[i].SASL
		configured, _, _ := net.SplitHostPort(l.address)
		t.conns.Serve(conn.Listener{
			Socket: socket, TLS: l.tls.Config(), Logins: t.state.Logins, Login: len(mechanisms) > 0,
			NewHandler: func(c *conn.Conn) conn.Handler {
				trusted := l.tls.HostFor(configured, c.LocalAddr().Addr(), c.ServerName())
				host, port := l.advertised(trusted, c.LocalAddr().Port())
				h := t.kafka.NewHandler(c, kafka.Listener{BrokerHost: host, BrokerPort: port, Mechanisms: mechanisms})
				if t.exposure.Guards(l.address) {
					return guardedHandler{h, &t.exposure}
				}
				return h
			},
		})
	}
	return nil
}

// duplicate returns a second descriptor for a socket, which a term can close while the port stays open.
func duplicate(socket *net.TCPListener) (*net.TCPListener, error) {
	file, err := socket.File()
	if err != nil {
		return nil, err
	}
	defer file.Close()
	second, err := net.FileListener(file)
	if err != nil {
		return nil, err
	}
	return second.(*net.TCPListener), nil
}

// guardedHandler ends a connection at its next request while its listener is refusing clients.
type guardedHandler struct {
	conn.Handler
	guard *exposure.Guard
}

func (h guardedHandler) ServeRequest(ctx context.Context) error {
	if h.guard.Refusing() {
		return conn.ErrRefused
	}
	return h.Handler.ServeRequest(ctx)
}

func (h guardedHandler) Close() error {
	if closer, ok := h.Handler.(io.Closer); ok {
		return closer.Close()
	}
	return nil
}

// advertised is by default the address that a client reached, which stays right when DHCP moves the box.
func (l *listener) advertised(reachedHost string, reachedPort uint16) (host string, port int32) {
	advertise := *l.advertise.Load()
	if advertise == "" {
		return reachedHost, int32(reachedPort)
	}
	host, portText, _ := net.SplitHostPort(advertise) // config has checked it
	number, _ := strconv.ParseUint(portText, 10, 16)
	return host, int32(number)
}

// readvertise takes effect for the connections to come. A listener that has moved waits for the restart that it needs.
func (p *ports) readvertise(next *config.Config) {
	for i, l := range p.kafka {
		if i < len(next.Listeners) && next.Listeners[i].Address == l.address {
			l.advertise.Store(&next.Listeners[i].Advertise)
		}
	}
}
