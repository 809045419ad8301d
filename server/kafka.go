package server

import (
	"context"
	"fmt"
	"io"
	"net"

	"skerry/internal/auth/certs"
	"skerry/internal/broker/exposure"
	"skerry/internal/catalog/settings"
	"skerry/server/internal/conn"
	"skerry/server/internal/kafka"
)

// A listener is a port for Kafka clients.
type listener struct {
	*kafka.Endpoint
	socket *net.TCPListener
	tls    *certs.Server // nil without TLS
}

// serveKafka starts taking clients on every listener.
func (b *Broker) serveKafka(t *term) error {
	var endpoints []*kafka.Endpoint
	for _, l := range b.ports.kafka {
		endpoints = append(endpoints, l.Endpoint)
	}
	t.kafka = kafka.NewServer(t.state, func(host string) settings.Values {
		return kafka.StaticSettings(b.cfg, endpoints, host)
	})
	t.conns = conn.NewServer(conn.Options{
		Store: t.state.Store, Memory: b.plan, MaxConnections: b.descriptors.connections,
		MaxIdle: t.state.Settings().ConnectionMaxIdle, Refusals: t.state.Refusals, Log: b.log,
	})
	t.stops.add(t.conns.Close)
	for _, l := range b.ports.kafka {
		socket, err := duplicate(l.socket)
		if err != nil {
			return fmt.Errorf("the listener at %s: %w", l.Address, err)
		}
		configured, _, _ := net.SplitHostPort(l.Address)
		t.conns.Serve(conn.Listener{
			Socket: socket, TLS: l.tls.Config(), Logins: t.state.Logins, Login: len(l.SASL) > 0,
			NewHandler: func(c *conn.Conn) conn.Handler {
				trusted := l.tls.HostFor(configured, c.LocalAddr().Addr(), c.ServerName())
				host, port := l.Advertised(trusted, c.LocalAddr().Port())
				h := t.kafka.NewHandler(c, kafka.Listener{BrokerHost: host, BrokerPort: port, Mechanisms: l.SASL})
				if t.exposure.Guards(l.Address) {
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
