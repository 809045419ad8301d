package client

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/auth/certs"
	"skerry/internal/auth/clientauth"
	"skerry/internal/auth/sasl"
)

const passwordVariable = "SKERRY_PASSWORD"

// Login holds the flags for TLS and SASL. Each falls back on a variable of the environment.
type Login struct {
	TLS                           bool
	CA, Cert, Key, ServerName     string
	User, Mechanism, PasswordFile string
	// Prompt asks a person for the password. It is nil without a terminal.
	Prompt func(user string) (string, error)
}

func (l Login) options() (o clientauth.Options, err error) {
	given := func(flag, variable string) string { return cmp.Or(flag, strings.TrimSpace(os.Getenv(variable))) }
	o = clientauth.Options{
		Files: certs.Files{
			CA: given(l.CA, "SKERRY_TLS_CA"), Cert: given(l.Cert, "SKERRY_TLS_CERT"),
			Key: given(l.Key, "SKERRY_TLS_KEY"),
		},
		ServerName:   given(l.ServerName, "SKERRY_TLS_SERVER_NAME"),
		User:         given(l.User, "SKERRY_USER"),
		PasswordFile: given(l.PasswordFile, "SKERRY_PASSWORD_FILE"),
		PasswordEnv:  passwordVariable,
		Prompt:       l.Prompt,
	}
	if o.TLS, err = strconv.ParseBool(cmp.Or(given("", "SKERRY_TLS"), "false")); err != nil {
		return o, errors.New("SKERRY_TLS must be true or false")
	}
	o.TLS = o.TLS || l.TLS
	if name := given(l.Mechanism, "SKERRY_SASL"); name != "" {
		if o.Mechanism, err = sasl.ParseMechanism(name); err != nil {
			return o, fmt.Errorf("--sasl: %w", err)
		}
	}
	return o, nil
}

// load reads the credentials for a port, taking from its configuration what the flags leave open.
func load(o clientauth.Options, p port) (*clientauth.Credentials, error) {
	if o.User != "" && o.Mechanism == "" && len(p.mechanisms) > 0 {
		o.Mechanism = p.mechanisms[0]
	}
	o.TLS = o.TLS || p.cert != ""
	credentials, err := o.Load()
	if errors.Is(err, clientauth.ErrNoPassword) {
		return nil, fmt.Errorf("%w; set %s, or pass --password-file", err, passwordVariable)
	}
	if err == nil && p.cert != "" && o.Files.CA == "" && o.ServerName == "" {
		// On the box itself, the broker's certificate can be read from its file, and it rarely names 127.0.0.1.
		err = certs.TrustOnly(credentials.TLS, p.cert)
	}
	return credentials, err
}

// whyRefused explains a TLS or SASL failure, and returns "" for any other error.
func whyRefused(err error, credentials *clientauth.Credentials) string {
	network, isNetwork := errors.AsType[*net.OpError](err)
	untrusted, isUntrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, isPlain := errors.AsType[tls.RecordHeaderError](err)
	switch {
	case isUntrusted:
		return fmt.Sprintf("its certificate is not trusted (%v); see --tls-ca and --tls-server-name", untrusted.Err)
	case isPlain:
		return "it does not speak TLS"
	case isNetwork && network.Op == "remote error":
		return fmt.Sprintf("it refused the connection (%v); see --tls-cert and --tls-key", network.Err)
	case errors.Is(err, kerr.SaslAuthenticationFailed):
		return fmt.Sprintf("it refused user %q with that password and %s", credentials.User, credentials.Mechanism)
	case errors.Is(err, kerr.UnsupportedSaslMechanism):
		return fmt.Sprintf("it does not take %s; pass another with --sasl", credentials.Mechanism)
	case errors.Is(err, kerr.IllegalSaslState):
		return "it has no SASL; leave out --user and SKERRY_USER"
	}
	return ""
}
