// Package textfile reads the small files that people write and copy: configuration, certificates and keys.
package textfile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/user"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"gopkg.in/ini.v1"
)

// maxBytes is several times a system's whole bundle of CAs, and stops a mistyped path from reading a segment into
// memory.
const maxBytes = 1 << 20

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// Open is [os.Open], but a denial names the user, since whoever reads the message is seldom the one that the service
// runs as.
func Open(path string) (*os.File, error) {
	f, err := os.Open(path)
	if errors.Is(err, fs.ErrPermission) {
		if self, unknown := user.LookupId(strconv.Itoa(os.Geteuid())); unknown == nil {
			return nil, fmt.Errorf("%w to the user %s", err, self.Username)
		}
	}
	return f, err
}

// Read returns a file's text as UTF-8, without any byte order mark, and with Unix line ends.
func Read(path string) (string, error) {
	f, err := Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(f, unicode.BOMOverride(transform.Nop)), maxBytes+1))
	if len(data) > maxBytes {
		return "", fmt.Errorf("%s is over 1MiB, so it is probably some other file", path)
	}
	return lineEnds.Replace(string(data)), err
}

// ReadVariables returns a file's lines of NAME=value, above any section or under [default], with the names in capitals.
func ReadVariables(path string) (map[string]string, error) {
	text, err := Read(path)
	if err != nil {
		return nil, err
	}
	file, err := ini.LoadSources(ini.LoadOptions{
		Insensitive: true, SpaceBeforeInlineComment: true, IgnoreContinuation: true,
	}, []byte(text))
	if err != nil {
		// The parser's message quotes the line, which may be a secret.
		return nil, errors.New(path + " has a line that is not NAME=value, a [section] or a # comment")
	}
	values := map[string]string{}
	for name, value := range file.Section("default").KeysHash() {
		values[strings.ToUpper(strings.TrimSpace(strings.TrimPrefix(name, "export ")))] = value
	}
	return values, nil
}
