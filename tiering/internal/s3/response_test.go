package s3

import (
	"errors"
	"io"
	"net/http"
	"testing"

	"skerry/internal/base/bucket"
)

func TestOnlyS3CanSayThatSomethingIsMissing(t *testing.T) {
	t.Parallel()
	for name, answer := range map[string]struct {
		status     int
		kind, body string
	}{
		"an empty 404":      {404, "", ""},
		"a 404 in text":     {404, "text/plain", "404 page not found"},
		"a 404 in JSON":     {404, "application/json", `{"message":"no route"}`},
		"a 404 in XML":      {404, "application/xml", "<fault>no route</fault>"},
		"a portal in XHTML": {200, "application/xhtml+xml", "<html><body>Log in</body></html>"},
	} {
		b := answering(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", answer.kind)
			w.Header().Set("Last-Modified", "Sat, 03 Feb 2001 04:05:06 GMT")
			w.WriteHeader(answer.status)
			_, _ = io.WriteString(w, answer.body)
		})
		for call, request := range map[string]func() error{
			"read":   func() error { _, err := b.GetRange(t.Context(), "a", 0, 1000); return err },
			"list":   func() error { _, err := b.List(t.Context(), "a", ""); return err },
			"delete": func() error { return b.Delete(t.Context(), "a") },
		} {
			t.Run(name+"/"+call, func(t *testing.T) {
				t.Parallel()
				err := request()
				if err == nil || errors.Is(err, bucket.ErrNotFound) || errors.Is(err, bucket.ErrNoBucket) ||
					errors.Is(err, bucket.ErrRange) {
					t.Errorf("it was taken for the bucket's answer: %v", err)
				}
			})
		}
	}
}
