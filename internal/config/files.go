package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"skerry/internal/auth/certs"
	"skerry/internal/auth/sasl"
	"skerry/internal/base/textfile"
)

func parseDir(text string) (string, error) {
	switch {
	case text == "":
		return "", errors.New(`it is empty; name a directory, such as "/var/lib/skerry"`)
	case strings.HasPrefix(text, "~") || strings.Contains(text, "$"):
		return "", fmt.Errorf("in %q, ~ and $ would not be expanded; write the path in full", text)
	}
	return text, nil
}

func parseFile(text string) (string, error) {
	switch {
	case text == "":
		return "", errors.New("it is empty; name a file, or remove the key")
	case strings.Contains(text, "-----") || strings.Contains(text, "\n"): // before any message can quote a key
		return "", errors.New("this takes the name of a file, and not what the file holds")
	}
	return parseDir(text)
}

func parseOptionalFile(text string) (string, error) {
	if text == "" {
		return "", nil
	}
	return parseFile(text)
}

// resolvePath starts a relative path from the directory of the configuration, so that
// starting the broker from another directory does not give it other files.
func (d *document) resolvePath(n node, path *string) {
	if *path == "" || filepath.IsAbs(*path) {
		return
	}
	var err error
	if *path, err = filepath.Abs(filepath.Join(filepath.Dir(d.path), *path)); err != nil {
		d.refuse(n, err)
	}
}

// CheckSecrets reads the certificates, keys and passwords that the configuration names. Load does not read them,
// because a client of the broker loads the configuration too, and may have no right to them. Environment variables are
// not checked, since only the service has them.
func (c *Config) CheckSecrets() error {
	pems, passwords, credentials := c.secrets()
	return errors.Join(readEach(textfile.Read, credentials),
		readEach(certs.Files.Load, pems...), readEach(sasl.ReadPasswordFile, passwords...))
}

// CheckNotEmpty refuses a file of no bytes. A copy that was cut short leaves one, and the default retention would then
// delete records.
func (c *Config) CheckNotEmpty() error {
	if info, err := os.Stat(c.Source); err == nil && info.Mode().IsRegular() && info.Size() == 0 {
		return fmt.Errorf("%s is empty; if the defaults are meant, put a comment in it", c.Source)
	}
	return nil
}

// Files lists the configuration's own file and those that it names.
func (c *Config) Files() []string {
	pems, passwords, credentials := c.secrets()
	paths := slices.Concat(passwords, []string{c.Source, credentials})
	for _, files := range pems {
		paths = append(paths, files.Cert, files.Key, files.CA)
	}
	return slices.DeleteFunc(paths, func(path string) bool { return path == "" })
}

func (c *Config) secrets() (pems []certs.Files, passwords []string, credentials string) {
	pems = []certs.Files{c.AdminTLS}
	for _, l := range c.Listeners {
		pems = append(pems, l.TLS)
	}
	for _, user := range c.Users {
		passwords = append(passwords, user.PasswordFile)
	}
	for _, f := range c.Forwards {
		pems, passwords = append(pems, f.Auth.Files), append(passwords, f.Auth.PasswordFile)
	}
	if t := c.Tiering; t != nil {
		pems, credentials = append(pems, certs.Files{CA: t.CAFile}), t.CredentialsFile
	}
	return pems, passwords, credentials
}

// readEach skips the files that are not named.
func readEach[Name comparable, T any](read func(Name) (T, error), names ...Name) (failures error) {
	var none Name
	for _, name := range names {
		if name != none {
			_, err := read(name)
			failures = errors.Join(failures, err)
		}
	}
	return failures
}
