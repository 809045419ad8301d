package server

import (
	"skerry/internal/auth/certs"
	"skerry/internal/config"
)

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
