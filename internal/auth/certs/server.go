package certs

import (
	"crypto/tls"
	"crypto/x509"
	"log/slog"
	"net/netip"
	"slices"
	"sync"
	"time"
)

// A Server gives each new connection the certificate and CAs that its files hold at that moment. While the files are
// unusable, as in the middle of a renewal, it keeps the last usable ones.
type Server struct {
	log *slog.Logger

	mu       sync.Mutex
	files    Files
	text     contents // as last read, usable or not
	material *Material
	config   *tls.Config
	problem  string
}

// NewServer fails unless the files are usable.
func NewServer(files Files, log *slog.Logger) (*Server, error) {
	s := &Server{log: log}
	apply, err := s.Prepare(files)
	if err != nil {
		return nil, err
	}
	apply()
	return s, nil
}

// Prepare reads other files, and returns a function that switches the server to them.
func (s *Server) Prepare(files Files) (apply func(), err error) {
	text, err := files.read()
	if err != nil {
		return nil, err
	}
	material, err := files.parse(text)
	if err != nil {
		return nil, err
	}
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.files, s.text = files, text
		s.use(material)
	}, nil
}

func (s *Server) use(m *Material) {
	s.material, s.problem = m, ""
	s.config = &tls.Config{
		Certificates: m.Own,
		MinVersion:   tls.VersionTLS12,
		// Without tickets, every connection is checked against the current CAs.
		SessionTicketsDisabled: true,
		// Small first records help a browser to draw early. Here they only cost CPU.
		DynamicRecordSizingDisabled: true,
	}
	if m.CAs != nil {
		s.config.ClientCAs, s.config.ClientAuth = m.CAs, tls.RequireAndVerifyClientCert
	}
}

// refresh reads the files again. That costs a small part of a handshake, and needs no timer or file watch, which a
// rename or a symbolic link could defeat.
func (s *Server) refresh() {
	text, err := s.files.read()
	if err == nil && text == s.text {
		return
	}
	var material *Material
	s.text = text
	if err == nil {
		material, err = s.files.parse(text)
	}
	switch {
	case err == nil:
		s.use(material)
		s.log.Info("reloaded a certificate", "file", s.files.Cert, "expires", material.chain[0].NotAfter)
	case err.Error() != s.problem:
		s.problem = err.Error()
		s.log.Warn("keeping the certificate in use, because its files are not usable", "error", err)
	}
}

// Config returns the configuration to serve with, which is nil for a nil Server.
func (s *Server) Config() *tls.Config {
	if s == nil {
		return nil
	}
	return &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.refresh()
		return s.config, nil
	}}
}

// HostFor returns a host under which a client can come back and still trust the certificate. It is the first of these
// that the certificate covers: the listener's configured name, the address that the client reached, and the name that
// it asked for.
func (s *Server) HostFor(configured string, reached netip.Addr, asked string) string {
	if s == nil {
		return reached.String()
	}
	s.mu.Lock()
	own := s.material.chain[0]
	s.mu.Unlock()
	hosts := []string{reached.String(), asked}
	if _, err := netip.ParseAddr(configured); err != nil {
		hosts = slices.Insert(hosts, 0, configured)
	}
	if reached.IsLoopback() {
		hosts = append(hosts, "localhost") // Java asks for no name that lacks a dot.
	}
	for _, host := range hosts {
		if host != "" && checkName(own, host) == nil {
			return host
		}
	}
	return reached.String()
}

// Validity is when one certificate can be used.
type Validity struct {
	File, Subject       string
	Authority           bool // It is a CA for client certificates.
	NotBefore, NotAfter time.Time
}

// Status returns the certificates in use, and why newer files were passed over, if they were.
func (s *Server) Status() (inUse []Validity, problem string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.refresh()
	add := func(file string, certificates []*x509.Certificate, authority bool) {
		for _, c := range certificates {
			inUse = append(inUse, Validity{file, Subject(c), authority, c.NotBefore, c.NotAfter})
		}
	}
	add(s.files.Cert, s.material.chain, false)
	add(s.files.CA, s.material.authorities, true)
	return inUse, s.problem
}
