package sasl

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode"
	"unicode/utf8"

	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"skerry/internal/base/textfile"
)

const (
	maxUserBytes     = 255
	maxPasswordBytes = 1024
)

// CheckUser says what is wrong with a name for a new user.
func CheckUser(name string) error {
	switch {
	case name == "":
		return errors.New("a user needs a name")
	case len(name) > maxUserBytes:
		return fmt.Errorf("a user's name has at most %d bytes", maxUserBytes)
	case !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl):
		return errors.New("a user's name is UTF-8 without control characters")
	}
	return nil
}

// ReadPassword reads a password that is alone on a line.
func ReadPassword(r io.Reader) (string, error) {
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(r, textunicode.BOMOverride(transform.Nop)),
		maxPasswordBytes+3))
	if err != nil {
		return "", err
	}
	password, rest, _ := strings.Cut(string(data), "\n")
	password = strings.TrimRight(password, "\r")
	switch {
	case strings.TrimSpace(rest) != "" || strings.ContainsAny(password, "\r\x00"):
		return "", errors.New("there is more than one line of text; give the password alone")
	case password == "":
		return "", errors.New("the password is empty")
	case len(password) > maxPasswordBytes:
		return "", fmt.Errorf("the password is longer than %d bytes", maxPasswordBytes)
	case password != strings.TrimSpace(password):
		return "", errors.New(
			"the password begins or ends with a space, which may or may not be part of it; remove the space")
	}
	return password, nil
}

// ReadPasswordFile is ReadPassword for a file.
func ReadPasswordFile(path string) (string, error) {
	f, err := textfile.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	password, err := ReadPassword(f)
	if err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	return password, nil
}
