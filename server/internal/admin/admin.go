// Package admin serves the admin port: health checks, metrics, the JSON API, the console and the operator's actions.
//
// A [Port] lasts as long as the process. Its routes read a monitor and a broker.State, which can be replaced:
// between [Port.Detach] and the next [Port.Attach] every request is answered with 503.
package admin

import (
	"fmt"
	"net/http"
	"net/http/pprof"

	"skerry/server/internal/admin/console"
	"skerry/server/internal/admin/metrics"
	"skerry/server/internal/admin/monitor"
)

// newRoutes includes Go's profiles if profiling is set.
func newRoutes(m *monitor.Monitor, actions map[string]Action, profiling bool) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintln(w, "ok")
	})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if err := m.State.Store.Err(); err != nil {
			http.Error(w, "not taking writes: "+err.Error(), http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprintln(w, "ready")
	})
	mux.Handle("GET /metrics", metrics.Handler(m.Read))
	for path, ask := range api {
		mux.Handle("GET "+path, serveJSON(m, ask))
	}
	for path, action := range actions {
		mux.Handle("POST "+path, serveAction(action))
	}
	console.Mount(mux)
	if profiling {
		mux.HandleFunc("GET /debug/pprof/", pprof.Index)
		mux.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
		mux.HandleFunc("GET /debug/pprof/trace", pprof.Trace)
	}
	return mux
}
