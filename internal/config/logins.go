package config

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"skerry/internal/auth/certs"
	"skerry/internal/auth/sasl"
)

// User is a [[user]]. It has a PasswordFile or Credentials.
type User struct {
	Name         string
	PasswordFile string
	Credentials  []sasl.Credential
}

var listenerSection = tableOf[Listener]{
	name:    "listener",
	example: `address = "` + defaultListen + `"`,
	keys: []key[Listener]{
		plainKey("address", parseListenAddress, func(l *Listener) *string { return &l.Address }),
		plainKey("advertise", parseAdvertise, func(l *Listener) *string { return &l.Advertise }),
		plainKey("sasl", parseMechanisms, func(l *Listener) *[]sasl.Mechanism { return &l.SASL }, isList),
		fileKey("tls_cert", func(l *Listener) *string { return &l.TLS.Cert }),
		fileKey("tls_key", func(l *Listener) *string { return &l.TLS.Key }),
		fileKey("tls_client_ca", func(l *Listener) *string { return &l.TLS.CA }),
	},
	open:  func(c *Config) *Listener { return appendTo(&c.Listeners, Listener{Address: defaultListen}) },
	all:   func(c *Config) []Listener { return c.Listeners },
	check: func(_ *Config, d *document, table node, l *Listener, _ bool) { d.checkTLS(table, l.TLS) },
}.section()

var adminSection = tableOf[Config]{
	name: "admin",
	keys: []key[Config]{
		formattedKey("address", parseAdminAddress, formatAdminAddress,
			func(c *Config) *string { return &c.AdminAddress }),
		plainKey("login", parseUserNames, func(c *Config) *[]string { return &c.AdminLogin }, isList),
		fileKey("tls_cert", func(c *Config) *string { return &c.AdminTLS.Cert }),
		fileKey("tls_key", func(c *Config) *string { return &c.AdminTLS.Key }),
	},
	check: func(c *Config, d *document, table node, _ *Config, _ bool) { d.checkTLS(table, c.AdminTLS) },
}.section()

var userSection = tableOf[User]{
	name:    "user",
	example: `name = "admin"`,
	keys: []key[User]{
		plainKey("name", parseUserName, func(u *User) *string { return &u.Name }),
		fileKey("password_file", func(u *User) *string { return &u.PasswordFile }),
		formattedKey("credentials", parseCredentials, hideCredentials,
			func(u *User) *[]sasl.Credential { return &u.Credentials }, isList),
	},
	open:  func(c *Config) *User { return appendTo(&c.Users, User{}) },
	all:   func(c *Config) []User { return c.Users },
	check: checkUser,
}.section()

func formatAdminAddress(address string) string { return cmp.Or(address, "off") }

// hideCredentials keeps credentials from being printed, since a weak password can be found from them.
func hideCredentials(credentials []sasl.Credential) string {
	if len(credentials) == 0 {
		return ""
	}
	return "(hidden)"
}

func parseMechanisms(text string) ([]sasl.Mechanism, error) {
	if text == "" { // more likely a template's mistake than a wish for an open port
		return nil, errors.New("it is empty; name a mechanism, or remove the key for a listener without SASL")
	}
	return parseList(text, sasl.ParseMechanism)
}

func parseUserName(text string) (string, error) { return text, sasl.CheckUser(text) }

func parseUserNames(text string) ([]string, error) {
	return parseList(text, func(name string) (string, error) {
		return parseUserName(strings.TrimPrefix(name, "User:"))
	})
}

func parseCredentials(text string) ([]sasl.Credential, error) {
	var seen []sasl.Mechanism
	return parseList(text, func(text string) (c sasl.Credential, err error) {
		if err = c.UnmarshalText([]byte(text)); err == nil && slices.Contains(seen, c.Mechanism) {
			err = fmt.Errorf("there are two for %s; keep one", c.Mechanism)
		}
		seen = append(seen, c.Mechanism)
		return c, err
	})
}

func (d *document) checkTLS(section node, files certs.Files) {
	if !section.has([]string{"tls_cert"}) && files != (certs.Files{}) {
		d.refuse(section, errors.New("tls_cert is missing, so there would be no TLS; name the server's certificate"))
	}
}

func checkUser(c *Config, d *document, table node, user *User, good bool) {
	switch earlier := c.Users[:len(c.Users)-1]; {
	case !good:
	case user.Name == "":
		d.refuse(table, errors.New("name is missing"))
	case slices.ContainsFunc(earlier, func(other User) bool { return other.Name == user.Name }):
		d.refuse(table, fmt.Errorf("%q is declared twice; remove one", user.Name))
	case (user.PasswordFile == "") == (len(user.Credentials) == 0):
		d.refuse(table, fmt.Errorf("give %q either password_file, or credentials from `skerry user hash`", user.Name))
	}
}

// IsLoopbackHost reports whether a host is this machine by its very name.
func IsLoopbackHost(host string) bool {
	return strings.EqualFold(strings.TrimSuffix(host, "."), "localhost") || net.ParseIP(host).IsLoopback()
}

func (c *Config) checkAdminLogin() error {
	if host, _, _ := net.SplitHostPort(c.AdminAddress); c.AdminAddress == "" || IsLoopbackHost(host) ||
		len(c.AdminLogin) > 0 {
		return nil
	}
	return fmt.Errorf(`the admin port (%s) is not on loopback, so it needs a login; name its users under [admin], `+
		`as in login = ["admin"]`, c.AdminAddress)
}

// Exposure returns the warning that a listener deserves unless it is on loopback, or "".
func (l Listener) Exposure() string {
	switch {
	case len(l.SASL) == 0 && l.TLS.CA == "":
		return "a listener is open to the network without authentication; set sasl or tls_client_ca"
	case slices.Contains(l.SASL, sasl.Plain) && l.TLS.Cert == "":
		return "a listener takes PLAIN passwords from the network without TLS; set tls_cert, or use SCRAM"
	}
	return ""
}

// TLSAt returns the TLS files of the listener with an address, preferring the one at a position.
func (c *Config) TLSAt(address string, position int) certs.Files {
	if position >= len(c.Listeners) || c.Listeners[position].Address != address {
		position = slices.IndexFunc(c.Listeners, func(l Listener) bool { return l.Address == address })
	}
	if position < 0 {
		return certs.Files{}
	}
	return c.Listeners[position].TLS
}
