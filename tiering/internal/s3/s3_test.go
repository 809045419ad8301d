package s3

import (
	"bytes"
	"encoding/pem"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"skerry/internal/base/bucket"
	"skerry/internal/base/uplink"
	"skerry/internal/testkit/s3test"
)

func wantMessage(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hush") {
		t.Errorf("got %v\nwant %s", err, want)
	}
}

func TestAServerThatIgnoresConditionsIsFound(t *testing.T) {
	t.Parallel()
	server := s3test.Start(t)
	server.Inject(func(r *http.Request) s3test.Fault { r.Header.Del("If-None-Match"); return s3test.Pass })
	wantErr(t, bucket.CheckFencing(t.Context(), connect(t, server), "probe"), bucket.ErrNoFencing)
}

func TestAServerThatIgnoresRangesIsFound(t *testing.T) {
	t.Parallel()
	server := s3test.Start(t)
	b := connect(t, server)
	check(t, b.Put(t.Context(), "a", []byte("0123456789")))
	server.Inject(func(r *http.Request) s3test.Fault { r.Header.Del("Range"); return s3test.Pass })
	_, err := readRange(t, b, "a", 3, 2)
	wantMessage(t, err, "ignores ranges")
}

// answering returns a bucket whose server is the handler.
func answering(t *testing.T, handler http.HandlerFunc) *Bucket {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	settings := s3test.Front(t, server.URL, "edge", "id", "hush").Config()
	settings.Region = "here"
	b := New(settings, nil)
	t.Cleanup(b.Close)
	return b
}

func TestAnswersAreExplained(t *testing.T) {
	t.Parallel()
	for want, answer := range map[string]struct {
		status int
		body   string
	}{
		"the server's says 2001-02-03T04:0": {403, "<Error><Code>RequestTimeTooSkewed</Code></Error>"},
		"check the bucket's policy":         {403, "<Error><Code>AccessDenied</Code></Error>"},
		"renew AWS_SESSION_TOKEN":           {400, "<Error><Code>ExpiredToken</Code></Error>"},
		`in the region "there"`: {
			400, "<Error><Code>AuthorizationHeaderMalformed</Code><Region>there</Region></Error>",
		},
		`answered 503, "SlowDown": "a\nb"`: {503, "<Error><Code>SlowDown</Code><Message>a\nb</Message></Error>"},
		"status 404: the answer is a web":  {404, "<html>Not found</html>"},
		"has no ETag":                      {200, ""},
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			b := answering(t, func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Date", "Sat, 03 Feb 2001 04:05:06 GMT")
				w.WriteHeader(answer.status)
				_, _ = io.WriteString(w, answer.body)
			})
			wantMessage(t, b.Put(t.Context(), "a", []byte("b")), want)
		})
	}
}

func TestOnlyTheEndpointIsContacted(t *testing.T) {
	t.Parallel()
	other := s3test.Start(t)
	var requests atomic.Int32
	b := answering(t, func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		w.Header().Set("Location", other.Endpoint+r.URL.Path)
		w.WriteHeader(http.StatusTemporaryRedirect)
	})
	wantEqual(t, requests.Load(), 0) // making the bucket asks nothing
	wantMessage(t, b.Put(t.Context(), "a", nil), "answered 307")
	wantEqual(t, other.Counts().Requests, 0)
}

func TestAPrivateAuthority(t *testing.T) {
	t.Parallel()
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("ETag", `"1"`)
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	settings := s3test.Start(t).Config()
	settings.Endpoint, settings.Region = server.URL, "here"
	b := New(settings, nil)
	defer b.Close()
	wantMessage(t, b.Put(t.Context(), "a", nil), "tiering.tls_ca")

	settings.CAFile = settings.CredentialsFile
	_, err := b.PrepareReload(settings)
	wantMessage(t, err, "no certificate in PEM form")
	settings.CAFile = filepath.Join(t.TempDir(), "ca.pem")
	check(t, os.WriteFile(settings.CAFile,
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	apply, err := b.PrepareReload(settings)
	check(t, err)
	apply()
	check(t, b.Put(t.Context(), "a", nil))
}

func TestKeysAsPeopleWriteThem(t *testing.T) {
	settings := s3test.Start(t).Config()
	load := func(text string) ([2]string, error) {
		check(t, os.WriteFile(settings.CredentialsFile, []byte(text), 0o600))
		keys, _, err := loadKeys(settings)
		if err != nil {
			return [2]string{}, err
		}
		value, err := keys.GetWithContext(nil)
		return [2]string{value.AccessKeyID, value.SecretAccessKey}, err
	}
	want := [2]string{"id", "hush/+#;="}
	for _, text := range []string{
		"AWS_ACCESS_KEY_ID=id\nAWS_SECRET_ACCESS_KEY=hush/+#;=",
		"\ufeff# keys\r\nexport AWS_ACCESS_KEY_ID=\"id\" \r\nexport AWS_SECRET_ACCESS_KEY='hush/+#;='\r\n\r\n",
		"[other]\naws_access_key_id = x\n[default]\naws_access_key_id = id # ours\naws_secret_access_key = hush/+#;=\n",
	} {
		if got, err := load(text); got != want || err != nil {
			t.Errorf("%q gives %q, %v", text, got, err)
		}
	}
	for text, want := range map[string]string{
		"id\nhush\n":                 "not NAME=value",
		"AWS_SECRET_ACCESS_KEY=hush": "has no AWS_ACCESS_KEY_ID",
		"[edge]\naws_access_key_id = id\naws_secret_access_key = hush": "under [default]",
	} {
		_, err := load(text)
		wantMessage(t, err, want)
	}

	settings.CredentialsFile = ""
	t.Setenv(idName, "id\r")
	t.Setenv(secretName, "")
	_, _, err := loadKeys(settings)
	wantMessage(t, err, "the environment has no AWS_SECRET_ACCESS_KEY")
	t.Setenv(secretName, "hush")
	_, from, err := loadKeys(settings)
	check(t, err)
	wantEqual(t, from, "the environment")
}

// sink takes any request without a socket, which would keep a bubble's clock from moving.
type sink struct{}

func (sink) RoundTrip(r *http.Request) (*http.Response, error) {
	defer r.Body.Close()
	_, err := io.Copy(io.Discard, r.Body)
	return &http.Response{
		StatusCode: http.StatusOK, Header: http.Header{"Etag": {`"1"`}}, Body: http.NoBody,
	}, errors.Join(err, r.Context().Err())
}

func TestKeysThatAreMissingAtFirstAreUsedOnceTheyCome(t *testing.T) {
	t.Parallel()
	settings := s3test.Start(t).Config()
	check(t, os.Rename(settings.CredentialsFile, settings.CredentialsFile+".late"))
	b := New(settings, nil)
	defer b.Close()
	err := b.Put(t.Context(), "a", nil)
	wantMessage(t, err, "tiering.credentials_file")
	wantEqual(t, Lasting(err), true)
	_, err = b.PrepareReload(settings)
	wantMessage(t, err, "tiering.credentials_file")
	check(t, os.Rename(settings.CredentialsFile+".late", settings.CredentialsFile))
	check(t, b.Put(t.Context(), "a", nil))
}

func TestKeysThatTheEnvironmentLacksDoNotFailAReload(t *testing.T) {
	settings := s3test.Start(t).Config()
	settings.CredentialsFile = ""
	t.Setenv(idName, "")
	b := New(settings, nil)
	defer b.Close()
	apply, err := b.PrepareReload(settings)
	check(t, err)
	apply()
	wantMessage(t, b.Put(t.Context(), "a", nil), "the environment has no AWS_ACCESS_KEY_ID")
}

func TestWaitingIsNotAStall(t *testing.T) {
	t.Parallel()
	settings, data := s3test.Start(t).Config(), noise(7, 40_000)
	settings.StallTimeout, settings.Region = time.Second, "here"
	synctest.Test(t, func(t *testing.T) {
		limiter := uplink.New(20_000)
		b := New(settings, limiter)
		defer b.Close()
		session, err := b.currentSession()
		check(t, err)
		session.link.transport.RegisterProtocol("http", sink{})
		go func() { _ = limiter.Wait(uplink.WithPriority(t.Context(), uplink.Urgent), 30_000) }()
		synctest.Wait()
		check(t, b.Upload(t.Context(), "a", bytes.NewReader(data), int64(len(data))))
		if b.Stats().Failures > 0 || limiter.Sent() != 70_000 {
			t.Errorf("%+v, and %d bytes through the cap", b.Stats(), limiter.Sent())
		}
	})
}

func TestBackoffGrowsToAMinuteAndVaries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := NewBackoff()
		pauses := map[time.Duration]bool{}
		for i := range 20 {
			start := time.Now()
			check(t, b.Wait(t.Context()))
			pause, longest := time.Since(start), min(200*time.Millisecond<<i, time.Minute)
			pauses[pause] = true
			if pause < longest/2 || pause > longest {
				t.Errorf("pause %d took %v", i, pause)
			}
		}
		wantEqual(t, len(pauses), 20)
	})
}
