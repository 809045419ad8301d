//go:build conformance

package s3

import (
	"bytes"
	"context"
	"net/http"
	"testing"
	"time"

	"skerry/internal/base/bucket"
	"skerry/internal/testkit/launch"
	"skerry/internal/testkit/s3test"
)

func TestRealServers(t *testing.T) {
	for name, start := range map[string]func(context.Context, string) (*launch.ObjectStore, error){
		"MinIO": launch.MinIO, "SeaweedFS": launch.SeaweedFS,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			store, err := start(t.Context(), t.TempDir())
			check(t, err)
			t.Cleanup(store.Kill)
			front := func(t testing.TB) *s3test.Server {
				return s3test.Front(t, store.Endpoint, "edge", launch.AccessKey, launch.SecretKey)
			}
			testContract(t, connect(t, front(t)))
			testFaults(t, front)
			t.Run("refusals", func(t *testing.T) { testRefusals(t, front(t)) })
		})
	}
}

// testRefusals needs a server that checks signatures.
func testRefusals(t *testing.T, server *s3test.Server) {
	refused := func(cause error, message string) {
		t.Helper()
		b := connect(t, server)
		_, err := b.Get(t.Context(), "a")
		for _, err := range []error{err, b.Upload(t.Context(), "a", bytes.NewReader(large()), bucket.MaxSingleBytes)} {
			wantErr(t, err, cause)
			wantMessage(t, err, message)
		}
	}
	server.SetKeys("nobody", "hush")
	refused(bucket.ErrDenied, "check AWS_ACCESS_KEY_ID in "+server.CredentialsFile)
	server.SetKeys(launch.AccessKey, "hush")
	refused(bucket.ErrDenied, "the secret key is wrong")
	server.SetKeys(launch.AccessKey, launch.SecretKey)

	server.Inject(func(r *http.Request) s3test.Fault {
		r.Header.Set("X-Amz-Date", time.Now().UTC().Add(-time.Hour).Format("20060102T150405Z"))
		return s3test.Pass
	})
	refused(bucket.ErrClockSkew, "set the clock")
	server.Inject(nil)

	server.Bucket = "absent"
	_, err := connect(t, server).List(t.Context(), "a/", "")
	wantErr(t, err, bucket.ErrNoBucket)
	wantMessage(t, err, `create "absent"`)
}
