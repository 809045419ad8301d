package server

import (
	"context"
	"fmt"
	"slices"

	"skerry/internal/certs"
	"skerry/internal/config"
	"skerry/internal/health"
	"skerry/internal/sasl"
	"skerry/internal/users"
	"skerry/server/internal/api"
	"skerry/server/internal/audit"
	"skerry/server/internal/conn"
)

// openUsers gives the handlers the users, and the means to log them in.
func (b *Broker) openUsers(cfg *config.Config, handlers *api.Broker) error {
	registry, err := users.Open(handlers.Catalog)
	if err != nil {
		return fmt.Errorf("data directory %s: %w", cfg.DataDir, err)
	}
	declare, err := registry.Declare(cfg.Users)
	if err != nil {
		return err
	}
	declare()
	b.onReload(func(next *config.Config) (func(), error) { return registry.Declare(next.Users) }, "user")

	methods := loginMethods(cfg)
	handlers.Users, handlers.Verifier, handlers.Logins = registry, sasl.NewVerifier(registry.Lookup), audit.NewLogins(b.log, methods)
	b.onReport(func(r *health.Report) { r.Security = b.securityReport(handlers.Logins) })
	if !slices.ContainsFunc(cfg.Listeners, func(l config.Listener) bool { return len(l.SASL) > 0 }) {
		return nil
	}
	// A broker that cannot write still lets its users in.
	if err := registry.KeepSecret(context.Background()); err != nil {
		b.log.Debug("the salts shown for unknown users will change at the next start", "error", err)
	}
	if len(registry.Names()) == 0 {
		b.log.Warn("a listener needs SASL, and there are no users yet; declare one under [[user]], or run `skerry user add` on another listener")
	}
	return nil
}

func loginMethods(cfg *config.Config) (methods []string) {
	for _, l := range cfg.Listeners {
		for _, m := range l.SASL {
			methods = append(methods, string(m))
		}
		if l.TLS.Cert != "" {
			methods = append(methods, audit.TLS)
		}
	}
	if len(cfg.AdminLogin) > 0 {
		methods = append(methods, audit.Admin)
	}
	return methods
}

// serveKafka starts taking clients on every listener.
func (b *Broker) serveKafka(cfg *config.Config, server *conn.Server, handlers *api.Broker) error {
	for i, l := range b.ports.kafka {
		want := cfg.Listeners[i]
		secured, err := b.openTLS(want.TLS, func(next *config.Config) certs.Files { return next.TLSAt(want.Address, i) })
		if err != nil {
			return fmt.Errorf("the listener at %s: %w", want.Address, err)
		}
		if warning := want.Exposure(); warning != "" && !isLoopback(l.socket) {
			b.log.Warn(warning, "listener", want.Address)
		}
		server.Serve(conn.Listener{
			Socket: l.socket, TLS: secured.Config(), Logins: handlers.Logins, Login: len(want.SASL) > 0,
			NewHandler: func(c *conn.Conn) conn.Handler {
				host, port := l.advertised(secured.HostFor(c.LocalAddr().Addr(), c.ServerName()), c.LocalAddr().Port())
				return handlers.Admit(c, api.Entrance{BrokerHost: host, BrokerPort: port, Mechanisms: want.SASL})
			},
		})
	}
	return nil
}

// openTLS returns nil for a port without TLS. At a reload, the port moves to the files that named finds.
func (b *Broker) openTLS(files certs.Files, named func(*config.Config) certs.Files) (*certs.Server, error) {
	var server *certs.Server
	b.onReload(func(next *config.Config) (func(), error) {
		switch moved := named(next); {
		case (moved.Cert == "") != (files.Cert == "") || (moved.CA == "") != (files.CA == ""):
			return func() { b.log.Warn("turning TLS or mutual TLS on or off needs a restart") }, nil
		case server != nil:
			return server.Prepare(moved)
		}
		return nil, nil
	}, "listener.tls_cert", "listener.tls_key", "listener.tls_client_ca", "admin.tls_cert", "admin.tls_key")
	if files.Cert == "" {
		return nil, nil
	}
	server, err := certs.NewServer(files, b.log)
	if err != nil {
		return nil, err
	}
	b.certificates = append(b.certificates, server)
	return server, nil
}
