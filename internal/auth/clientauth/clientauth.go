// Package clientauth is a client's side of TLS and SASL, for Kafka's protocol and for the admin port. Forwarding and
// the command line fill in [Options], which hold no secret, and Load them into [Credentials].
package clientauth

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"skerry/internal/auth/certs"
	"skerry/internal/auth/sasl"
)

// Options say how to secure a connection. The zero value is plain text, without a login.
// No option holds a secret, so they may be printed.
type Options struct {
	// TLS is implied by any of Files. Without a CA there, the system's are trusted.
	TLS   bool
	Files certs.Files
	// ServerName is what the server's certificate must say, if not the host that is dialled.
	ServerName string

	// User is empty for no SASL. Mechanism is SCRAM-SHA-256 unless it is set.
	User      string
	Mechanism sasl.Mechanism
	// The password is in PasswordFile, or else in the environment variable that PasswordEnv names.
	PasswordFile, PasswordEnv string
	// Prompt, if set, asks for the password when neither place has one. It returns "" if it cannot ask.
	Prompt func(user string) (string, error)
}

// WithoutTLS returns the options for a port that is known to speak plain text.
func (o Options) WithoutTLS() Options {
	o.TLS, o.Files, o.ServerName = false, certs.Files{}, ""
	return o
}

// ErrNoPassword is for a user without a password in either place.
var ErrNoPassword = errors.New("there is no password")

// Credentials are Options with their files read.
type Credentials struct {
	// TLS is nil for plain text.
	TLS       *tls.Config
	User      string
	Mechanism sasl.Mechanism

	password func() string // a function, so that no verb of fmt shows it
}

// Load reads the files. To follow a renewal, load again.
func (o Options) Load() (*Credentials, error) {
	c := &Credentials{User: o.User, Mechanism: o.Mechanism}
	switch {
	case o.Files.Key != "" && o.Files.Cert == "":
		return nil, errors.New("there is a TLS key, and no certificate to go with it")
	case o.User == "" && (o.Mechanism != "" || o.PasswordFile != ""):
		return nil, errors.New("there is a SASL mechanism or a password, and no user to go with it")
	}
	if o.TLS || o.Files != (certs.Files{}) || o.ServerName != "" {
		material, err := o.Files.Load()
		if err != nil {
			return nil, err
		}
		c.TLS = &tls.Config{
			RootCAs: material.CAs, Certificates: material.Own, ServerName: o.ServerName, MinVersion: tls.VersionTLS12,
		}
	}
	if o.User == "" {
		return c, nil
	}
	password, err := o.readPassword()
	if err != nil {
		return nil, err
	}
	c.password = func() string { return password }
	if c.Mechanism == "" {
		c.Mechanism = sasl.SCRAM256
	}
	return c, nil
}

func (o Options) readPassword() (string, error) {
	if o.PasswordFile != "" {
		return sasl.ReadPasswordFile(o.PasswordFile)
	}
	if password := os.Getenv(o.PasswordEnv); password != "" {
		return password, nil
	}
	if o.Prompt != nil {
		if password, err := o.Prompt(o.User); password != "" || err != nil {
			return password, err
		}
	}
	return "", fmt.Errorf("%w for user %q", ErrNoPassword, o.User)
}

// Password returns the user's password, for HTTP's basic authentication.
func (c *Credentials) Password() string {
	if c.password == nil {
		return ""
	}
	return c.password()
}

// A Dialer opens a connection, as net.Dialer's DialContext does.
type Dialer = func(ctx context.Context, network, address string) (net.Conn, error)

// KafkaOptions secure a franz-go client. TLS goes on top of what dial returns, which may limit or redirect it.
func (c *Credentials) KafkaOptions(dial Dialer) []kgo.Opt {
	return append(c.SASLOptions(), kgo.Dialer(c.Secure(dial)))
}

// SASLOptions are KafkaOptions without the dialer.
func (c *Credentials) SASLOptions() (options []kgo.Opt) {
	salted := scram.Auth{User: c.User, Pass: c.Password()}
	switch c.Mechanism {
	case sasl.Plain:
		options = append(options, kgo.SASL(plain.Auth{User: c.User, Pass: c.Password()}.AsMechanism()))
	case sasl.SCRAM256:
		options = append(options, kgo.SASL(salted.AsSha256Mechanism()))
	case sasl.SCRAM512:
		options = append(options, kgo.SASL(salted.AsSha512Mechanism()))
	}
	return options
}

// Secure adds the TLS handshake to a dialer, if there is to be one.
func (c *Credentials) Secure(dial Dialer) Dialer {
	if c.TLS == nil {
		return dial
	}
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		socket, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		host, _, _ := net.SplitHostPort(address)
		secured := tls.Client(socket, certs.ForServer(c.TLS, host))
		if err := secured.HandshakeContext(ctx); err != nil {
			return nil, errors.Join(err, socket.Close())
		}
		return secured, nil
	}
}
