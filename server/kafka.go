package server

import (
	"fmt"
	"net"
	"strconv"
	"sync/atomic"

	"skerry/internal/auth/certs"
	"skerry/internal/config"
	"skerry/internal/health/refusals"
	"skerry/server/internal/conn"
	"skerry/server/internal/kafka"
)

// A listener is a port for Kafka clients.
type listener struct {
	socket    *net.TCPListener
	address   string // as configured
	advertise atomic.Pointer[string]
}

// serveKafka starts taking clients on every listener.
func (b *Broker) serveKafka() error {
	b.handlers.Refusals, b.handlers.Facts = refusals.NewTracker(b.log), b.facts
	b.conns = conn.NewServer(conn.Options{
		Store: b.store, Memory: b.plan, MaxConnections: b.descriptors.connections, MaxIdle: b.cfg.Kafka.ConnectionMaxIdle,
		Refusals: b.handlers.Refusals, Log: b.log,
	})
	b.onStop(b.conns.Close)
	for i, l := range b.ports.kafka {
		want := b.cfg.Listeners[i]
		secured, err := b.openTLS(want.TLS, func(next *config.Config) certs.Files { return next.TLSAt(want.Address, i) })
		if err != nil {
			return fmt.Errorf("the listener at %s: %w", want.Address, err)
		}
		if warning := want.Exposure(); warning != "" && !isLoopback(l.socket) {
			b.log.Warn(warning, "listener", want.Address)
		}
		configured, _, _ := net.SplitHostPort(want.Address)
		b.conns.Serve(conn.Listener{
			Socket: l.socket, TLS: secured.Config(), Logins: b.handlers.Logins, Login: len(want.SASL) > 0,
			NewHandler: func(c *conn.Conn) conn.Handler {
				trusted := secured.HostFor(configured, c.LocalAddr().Addr(), c.ServerName())
				host, port := l.advertised(trusted, c.LocalAddr().Port())
				entrance := kafka.Entrance{BrokerHost: host, BrokerPort: port, Mechanisms: want.SASL}
				return b.siteACLs.guard(want.Address, b.handlers.Admit(c, entrance))
			},
		})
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
