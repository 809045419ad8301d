// Package admin is the broker's HTTP side.
package admin

import (
	"fmt"
	"net/http"
	"net/http/pprof"
	"time"

	"skerry/server/internal/admin/console"
	"skerry/server/internal/admin/metrics"
	"skerry/server/internal/admin/monitor"
)

// NewServer returns the server of the admin port. With profiling, it also has Go's profiles.
func NewServer(m *monitor.Monitor, actions map[string]Action, profiling bool) *http.Server {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintln(w, "ok")
	})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if err := m.Broker.Store.Err(); err != nil {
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
	return &http.Server{Handler: mux, ReadHeaderTimeout: 5 * time.Second, WriteTimeout: writeTimeout, IdleTimeout: time.Minute, MaxHeaderBytes: 16 << 10}
}
