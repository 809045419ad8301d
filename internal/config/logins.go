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

var loginKeys = keyTable{
	"listener.sasl":          into(parseMechanisms, func(c *Config) *[]sasl.Mechanism { return &c.lastListener().SASL }),
	"listener.tls_cert":      into(parseFile, func(c *Config) *string { return &c.lastListener().TLS.Cert }),
	"listener.tls_key":       into(parseFile, func(c *Config) *string { return &c.lastListener().TLS.Key }),
	"listener.tls_client_ca": into(parseFile, func(c *Config) *string { return &c.lastListener().TLS.CA }),
	"admin.tls_cert":         into(parseFile, func(c *Config) *string { return &c.AdminTLS.Cert }),
	"admin.tls_key":          into(parseFile, func(c *Config) *string { return &c.AdminTLS.Key }),
	"admin.login":            into(parseUserNames, func(c *Config) *[]string { return &c.AdminLogin }),
	"user.name":              into(parseUserName, func(c *Config) *string { return &c.lastUser().Name }),
	"user.password_file":     into(parseFile, func(c *Config) *string { return &c.lastUser().PasswordFile }),
	"user.credentials":       into(parseCredentials, func(c *Config) *[]sasl.Credential { return &c.lastUser().Credentials }),
}

func (c *Config) lastUser() *User { return &c.Users[len(c.Users)-1] }

func parseMechanisms(text string) ([]sasl.Mechanism, error) {
	if text == "" { // more likely a template's mistake than a wish for an open port
		return nil, errors.New("it is empty; name a mechanism, or remove the key for a listener without SASL")
	}
	return parseList(text, sasl.ParseMechanism)
}

func parseUserName(text string) (string, error) { return text, sasl.CheckUser(text) }

func parseUserNames(text string) ([]string, error) {
	return parseList(text, func(name string) (string, error) { return parseUserName(strings.TrimPrefix(name, "User:")) })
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

func (d *document) checkTLS(section node, files *certs.Files) {
	if !section.has([]string{"tls_cert"}) && *files != (certs.Files{}) {
		d.refuse(section, errors.New("tls_cert is missing, so there would be no TLS; name the server's certificate"))
	}
	d.fromFile(section, &files.Cert, &files.Key, &files.CA)
}

func (c *Config) readUsers(d *document, n node) {
	seen := map[string]bool{}
	for table := range d.tables(n, `name = "admin"`) {
		c.Users = append(c.Users, User{})
		user := c.lastUser()
		switch good := c.readKeys(d, table); {
		case !good:
		case user.Name == "":
			d.refuse(table, errors.New("name is missing"))
		case seen[user.Name]:
			d.refuse(table, fmt.Errorf("%q is declared twice; remove one", user.Name))
		case (user.PasswordFile == "") == (len(user.Credentials) == 0):
			d.refuse(table, fmt.Errorf("give %q either password_file, or credentials from `skerry user hash`", user.Name))
		}
		seen[user.Name] = true
		d.fromFile(table, &user.PasswordFile)
	}
}

// IsLoopbackHost reports whether a host is this machine by its very name.
func IsLoopbackHost(host string) bool {
	return strings.EqualFold(strings.TrimSuffix(host, "."), "localhost") || net.ParseIP(host).IsLoopback()
}

func (c *Config) checkAdminLogin() error {
	if host, _, _ := net.SplitHostPort(c.AdminAddress); c.AdminAddress == "" || IsLoopbackHost(host) || len(c.AdminLogin) > 0 {
		return nil
	}
	return fmt.Errorf(`the admin port (%s) is not on loopback, so it needs a login; name its users under [admin], as in login = ["admin"]`, c.AdminAddress)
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

// table returns a listener as WriteTOML writes it.
func (l Listener) table() map[string]any {
	return merged(tlsTable(l.TLS), given(map[string]any{"address": l.Address, "advertise": l.Advertise, "sasl": l.SASL}))
}

func (c *Config) adminTable() map[string]any {
	return merged(tlsTable(c.AdminTLS), given(map[string]any{"address": cmp.Or(c.AdminAddress, "off"), "login": c.AdminLogin}))
}

func tlsTable(files certs.Files) map[string]any {
	return given(map[string]any{"tls_cert": files.Cert, "tls_key": files.Key, "tls_client_ca": files.CA})
}

// userTables leaves out credentials, since a weak password can be found from them.
func (c *Config) userTables() (tables []map[string]string) {
	for _, user := range c.Users {
		table := map[string]string{"name": user.Name, "password_file": user.PasswordFile}
		if user.PasswordFile == "" {
			table = map[string]string{"name": user.Name, "credentials": "(hidden)"}
		}
		tables = append(tables, table)
	}
	return tables
}
