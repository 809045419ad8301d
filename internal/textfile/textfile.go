// Package textfile reads the small files that people write and copy: configuration, certificates and keys.
package textfile

import (
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxBytes is several times a system's whole bundle of CAs, and stops a mistyped path from reading a segment into memory.
const maxBytes = 1 << 20

// Read returns a file's text as UTF-8, without any byte order mark.
func Read(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(f, unicode.BOMOverride(transform.Nop)), maxBytes+1))
	if len(data) > maxBytes {
		return "", fmt.Errorf("%s is over 1MiB, so it is probably some other file", path)
	}
	return string(data), err
}
