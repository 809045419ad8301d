package config

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"strings"

	"skerry/internal/certs"
	"skerry/internal/sasl"
)

// User is a [[user]]. It has a PasswordFile or Credentials.
type User struct {
	Name         string
	PasswordFile string
	Credentials  []sasl.Credential
}

var loginKeys = map[string]func(c *Config, text string) error{
	"listener.sasl":          into(parseMechanisms, func(c *Config) *[]sasl.Mechanism { return &c.lastListener().SASL }),
	"listener.tls_cert":      into(parseFile, func(c *Config) *string { return &c.lastListener().TLS.Cert }),
	"listener.tls_key":       into(parseKeyFile, func(c *Config) *string { return &c.lastListener().TLS.Key }),
	"listener.tls_client_ca": into(parseFile, func(c *Config) *string { return &c.lastListener().TLS.CA }),
	"admin.tls_cert":         into(parseFile, func(c *Config) *string { return &c.AdminTLS.Cert }),
	"admin.tls_key":          into(parseKeyFile, func(c *Config) *string { return &c.AdminTLS.Key }),
	"admin.login":            into(parseUserNames, func(c *Config) *[]string { return &c.AdminLogin }),
	"user.name":              into(parseUserName, func(c *Config) *string { return &c.lastUser().Name }),
	"user.password_file":     into(parseFile, func(c *Config) *string { return &c.lastUser().PasswordFile }),
	"user.credentials":       into(parseCredentials, func(c *Config) *[]sasl.Credential { return &c.lastUser().Credentials }),
}

// listKeys take a list, or one text with commas.
var listKeys = []string{"listener.sasl", "admin.login", "user.credentials", "forward.brokers", "forward.topics"}

func (c *Config) lastUser() *User { return &c.Users[len(c.Users)-1] }

func parseList[T any](text string, parse func(string) (T, error)) (items []T, err error) {
	if text == "" {
		return nil, nil
	}
	for field := range strings.SplitSeq(text, ",") {
		item, err := parse(strings.TrimSpace(field))
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	return items, nil
}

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

func parseFile(text string) (string, error) {
	if text == "" {
		return "", errors.New("it is empty; name a file, or remove the key")
	}
	return parseDir(text)
}

func parseKeyFile(text string) (string, error) {
	if strings.Contains(text, "-----") { // before any message can quote it
		return "", errors.New("this takes the name of a file, and not the key itself")
	}
	return parseFile(text)
}

// fromFile starts relative paths from the directory of the configuration.
func (d *document) fromFile(n node, paths ...*string) {
	for _, path := range paths {
		if *path == "" || filepath.IsAbs(*path) {
			continue
		}
		var err error
		if *path, err = filepath.Abs(filepath.Join(filepath.Dir(d.path), *path)); err != nil {
			d.refuse(n, err)
		}
	}
}

func (d *document) checkTLS(section node, files *certs.Files) {
	if !section.has([]string{"tls_cert"}) && *files != (certs.Files{}) {
		d.refuse(section, errors.New("tls_cert is missing, so there would be no TLS; name the server's certificate"))
	}
	d.fromFile(section, &files.Cert, &files.Key, &files.CA)
}

func (c *Config) readUsers(d *document, n node) {
	tables := n.children()
	if n.isTable() || len(tables) == 0 {
		tables = []node{n}
	}
	seen := map[string]bool{}
	for _, table := range tables {
		if !table.isTable() {
			d.refuse(table, errors.New(`this is a section; write [[user]] on a line of its own, with name = "admin" below`))
			continue
		}
		c.Users = append(c.Users, User{})
		before := len(d.problems)
		for _, entry := range table.children() {
			if entry.key() == "password" {
				d.refuse(entry, errors.New("a password does not belong in this file; use password_file, or credentials from `skerry user hash`"))
			} else {
				c.readKey(d, entry)
			}
		}
		user := c.lastUser()
		switch {
		case len(d.problems) > before:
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

// LocalAdminAddress returns where a client on this machine reaches the admin port.
func (c *Config) LocalAdminAddress() string {
	if host, port, err := net.SplitHostPort(c.AdminAddress); err == nil && isWildcard(host) {
		return net.JoinHostPort("127.0.0.1", port)
	}
	return c.AdminAddress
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

// CheckSecrets reads the certificates, keys and passwords that the configuration names.
// Load does not, because a client of the broker reads the configuration too, and may not read those.
func (c *Config) CheckSecrets() error {
	_, failures := c.AdminTLS.Load()
	for _, l := range c.Listeners {
		_, err := l.TLS.Load()
		failures = errors.Join(failures, err)
	}
	for _, user := range c.Users {
		if user.PasswordFile != "" {
			_, err := sasl.ReadPasswordFile(user.PasswordFile)
			failures = errors.Join(failures, err)
		}
	}
	return failures
}

// table returns a listener as WriteTOML writes it.
func (l Listener) table() map[string]any {
	table := withTLS(map[string]any{"address": l.Address}, l.TLS)
	if l.Advertise != "" {
		table["advertise"] = l.Advertise
	}
	if len(l.SASL) > 0 {
		table["sasl"] = l.SASL
	}
	return table
}

func (c *Config) adminTable() map[string]any {
	table := withTLS(map[string]any{"address": cmp.Or(c.AdminAddress, "off")}, c.AdminTLS)
	if len(c.AdminLogin) > 0 {
		table["login"] = c.AdminLogin
	}
	return table
}

func withTLS(table map[string]any, files certs.Files) map[string]any {
	for key, path := range map[string]string{"tls_cert": files.Cert, "tls_key": files.Key, "tls_client_ca": files.CA} {
		if path != "" {
			table[key] = path
		}
	}
	return table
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
