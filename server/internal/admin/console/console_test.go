package console

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestOnlyThePagesFilesAreServed(t *testing.T) {
	mux := http.NewServeMux()
	Mount(mux)
	for _, c := range []struct {
		method, path string
		status       int
		contentType  string
	}{
		{"GET", "/", 200, "text/html"},
		{"GET", "/console/main.js", 200, "javascript"},
		{"GET", "/console/page.css", 200, "text/css"},
		{"GET", "/console/icon.svg", 200, "image/svg+xml"},
		{"GET", "/console/", 404, "text/plain"},
		{"GET", "/console/..%2Fconsole.go", 400, "text/plain"},
		{"GET", "/metric", 404, "text/plain"},
		{"POST", "/", 405, "text/plain"},
	} {
		w := httptest.NewRecorder()
		mux.ServeHTTP(w, httptest.NewRequest(c.method, c.path, nil))
		if w.Code != c.status || !strings.Contains(w.Header().Get("Content-Type"), c.contentType) {
			t.Errorf("%s %s: got %d %v, want %d %s", c.method, c.path, w.Code, w.Header(), c.status, c.contentType)
		}
		if w.Code == http.StatusOK &&
			!strings.HasPrefix(w.Header().Get("Content-Security-Policy"), "default-src 'none';") {
			t.Errorf("%s has no policy", c.path)
		}
	}
}
