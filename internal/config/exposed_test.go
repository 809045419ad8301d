package config

import (
	"errors"
	"os"
	"slices"
	"testing"

	"skerry/internal/auth/certs"
	"skerry/internal/auth/sasl"
)

func TestOnlyFilesWithSecretsCountAsExposed(t *testing.T) {
	file, err := os.CreateTemp("/tmp", "skerry-exposed") // Others must be able to reach it.
	if err != nil {
		t.Fatal(err)
	}
	open := file.Name()
	t.Cleanup(func() { os.Remove(open) })
	if err := errors.Join(file.Chmod(0o644), file.Close()); err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct {
		Config
		exposed bool
	}{
		"no hashes":     {Config{Source: open, Users: []User{{Name: "a"}}}, false},
		"hashes":        {Config{Source: open, Users: []User{{Credentials: make([]sasl.Credential, 1)}}}, true},
		"a certificate": {Config{AdminTLS: certs.Files{Cert: open, Key: "/absent", CA: open}}, false},
		"a key":         {Config{AdminTLS: certs.Files{Cert: "/absent", Key: open}}, true},
		"both in one":   {Config{AdminTLS: certs.Files{Cert: open}}, true},
	} {
		if got := c.ExposedFiles(); slices.Equal(got, []string{open}) != c.exposed {
			t.Errorf("%s: got %q", name, got)
		}
	}
}
