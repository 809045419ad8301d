package server

import (
	"fmt"

	"skerry/internal/auth/certs"
	"skerry/internal/config"
)

// openTLS loads the certificates of every port.
func (b *Broker) openTLS() (err error) {
	for i, l := range b.ports.kafka {
		l.tls, err = b.loadCertificate(func(cfg *config.Config) certs.Files { return cfg.TLSAt(l.Address, i) })
		if err != nil {
			return fmt.Errorf("the listener at %s: %w", l.Address, err)
		}
		if warning := l.Exposure(); warning != "" && !isLoopback(l.socket) {
			b.log.Warn(warning, "listener", l.Address)
		}
	}
	if b.ports.admin == nil {
		return nil
	}
	b.ports.adminTLS, err = b.loadCertificate(func(cfg *config.Config) certs.Files { return cfg.AdminTLS })
	if err != nil {
		return fmt.Errorf("the admin port: %w", err)
	}
	return nil
}

// loadCertificate returns nil for a port without TLS. A reload moves the port to the files that are then configured.
func (b *Broker) loadCertificate(configured func(*config.Config) certs.Files) (server *certs.Server, err error) {
	files := configured(b.cfg)
	b.onReload(func(next *config.Config) (func(), error) {
		moved := configured(next)
		switch {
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
	if server, err = certs.NewServer(files, b.log); err == nil {
		b.certificates = append(b.certificates, server)
	}
	return server, err
}

// guardAdmin refuses to open the admin port to the network without a login, at the start and at each reload.
func (b *Broker) guardAdmin() error {
	if b.ports.admin == nil {
		return nil
	}
	exposed := !isLoopback(b.ports.admin)
	prepare := func(next *config.Config) (func(), error) {
		if exposed && len(next.AdminLogin) == 0 {
			return nil, fmt.Errorf("the admin port is open to the network at %s, so it needs [admin] login",
				b.AdminAddr())
		}
		return func() { b.admin.SetUsers(next.AdminLogin) }, nil
	}
	apply, err := prepare(b.cfg)
	if err != nil {
		return err
	}
	apply()
	b.onReload(prepare, "admin.login")
	if exposed && b.ports.adminTLS == nil {
		b.log.Warn("the admin port takes passwords from the network without TLS; set tls_cert under [admin]",
			"admin", b.cfg.AdminAddress)
	}
	return nil
}
