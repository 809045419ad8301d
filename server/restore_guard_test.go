package server_test

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"skerry/internal/broker/restore"
	"skerry/internal/testkit/s3test"
	"skerry/server"
)

func TestARestoreSparesALiveSite(t *testing.T) {
	t.Parallel()
	s3 := s3test.Start(t)
	options := tieredOptions(t, s3, "site = 'north-7'")
	options.Config = strings.Replace(options.Config, "'100ms'", "'1h'", 1)
	site := startWith(t, options)
	site.create(topicSpec("events", 2))
	site.stop()

	// The spare has a shorter interval than the site, and the server's clock is ahead of its own.
	var ahead atomic.Int64
	target, _ := url.Parse(s3.Endpoint)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ModifyResponse = func(r *http.Response) error {
		r.Header.Set("Date", time.Now().Add(time.Duration(ahead.Load())).UTC().Format(http.TimeFormat))
		return nil
	}
	front := httptest.NewServer(proxy)
	t.Cleanup(front.Close)
	spare := tieredOptions(t, s3test.Front(t, front.URL, s3.Bucket, "id", "secret"), "")

	writes := s3.Counts().Writes
	rehearsed, err := server.RestoreWith(t.Context(), spare, restore.Options{DryRun: true})
	site.must(err)
	if !rehearsed.DryRun || !rehearsed.Alive || rehearsed.Partitions != 2 {
		t.Errorf("the dry run gives %+v", rehearsed)
	}
	if _, err := os.Stat(spare.DataDir); !os.IsNotExist(err) {
		t.Errorf("the dry run has touched the data directory: %v", err)
	}
	for _, passed := range []time.Duration{-time.Hour, 0, 110 * time.Minute} {
		ahead.Store(int64(passed))
		_, err := server.RestoreWith(t.Context(), spare, restore.Options{})
		if err == nil || !strings.Contains(err.Error(), "--force") {
			t.Fatalf("%v after the last upload: %v", passed, err)
		}
	}
	site.expectEqual("writes to the bucket", s3.Counts().Writes, writes)

	// A restore that fails after it has fenced the site is not held up by its own manifest.
	ahead.Store(int64(130 * time.Minute))
	_, err = server.RestoreWith(t.Context(), spare, restore.Options{Progress: func(stage string) {
		if strings.HasPrefix(stage, "Publishing") {
			s3.Inject(func(*http.Request) s3test.Fault { return s3test.Portal })
		}
	}})
	if err == nil || !strings.Contains(err.Error(), "run it again") {
		t.Fatalf("with the uplink lost: %v", err)
	}
	s3.Inject(nil)
	ahead.Store(0)
	_, err = server.RestoreWith(t.Context(), spare, restore.Options{})
	site.must(err)
}
