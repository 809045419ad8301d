// Package s3test gives a test a bucket on loopback, behind a proxy that counts requests and injects faults.
package s3test

import (
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"

	"skerry/internal/config"
)

// Server is a bucket, as reached through its proxy.
type Server struct {
	*Proxy
	Bucket          string
	CredentialsFile string

	t testing.TB
}

// Start runs an S3 server in this process until the test ends. It takes any keys.
func Start(t testing.TB) *Server {
	t.Helper()
	const bucket = "edge"
	backend := s3mem.New()
	if err := backend.CreateBucket(bucket); err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(gofakes3.New(backend).Server())
	t.Cleanup(server.Close)
	return Front(t, server.URL, bucket, "test-key", "test-secret")
}

// Front puts a proxy before a bucket on a server that the test has started.
func Front(t testing.TB, endpoint, bucket, accessKey, secretKey string) *Server {
	t.Helper()
	proxy, err := NewProxy(endpoint)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(proxy.Close)
	s := &Server{Proxy: proxy, Bucket: bucket, CredentialsFile: filepath.Join(t.TempDir(), "keys"), t: t}
	s.SetKeys(accessKey, secretKey)
	return s
}

// SetKeys rewrites the credentials file.
func (s *Server) SetKeys(accessKey, secretKey string) {
	s.t.Helper()
	text := fmt.Appendf(nil, "AWS_ACCESS_KEY_ID=%s\nAWS_SECRET_ACCESS_KEY=%s\n", accessKey, secretKey)
	if err := os.WriteFile(s.CredentialsFile, text, 0o600); err != nil {
		s.t.Fatal(err)
	}
}

// TOML returns a [tiering] section for the bucket. More keys may follow it.
func (s *Server) TOML() string {
	return fmt.Sprintf("[tiering]\nendpoint = %q\nbucket = %q\ncredentials_file = %q\n",
		s.Endpoint, s.Bucket, s.CredentialsFile)
}

// Config returns that section, read.
func (s *Server) Config() *config.Tiering {
	s.t.Helper()
	c, err := config.Parse(s.TOML(), config.Overrides{})
	if err != nil {
		s.t.Fatal(err)
	}
	return c.Tiering
}
