// Package admin is the broker's HTTP side.
package admin

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/pprof"
	"time"

	"skerry/internal/group"
	"skerry/internal/vfs/osdisk"
	"skerry/storage"
)

// NewServer returns the server of the admin port. With profiling, it also has Go's profiles.
func NewServer(store *storage.Store, disk *osdisk.Disk, groups *group.Coordinator, profiling bool) *http.Server {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintln(w, "ok")
	})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if err := store.Err(); err != nil {
			http.Error(w, "not taking writes: "+err.Error(), http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprintln(w, "ready")
	})
	mux.HandleFunc("GET /debug/storage", func(w http.ResponseWriter, _ *http.Request) {
		stored, written := store.Stats(), disk.Stats()
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(map[string]any{
			"backend":        disk.Backend(),
			"commits":        stored.Commits,
			"checkpoints":    stored.Checkpoints,
			"bytes_appended": stored.BytesAppended,
			"bytes_written":  written.BytesWritten,
			"writes":         written.Writes,
			"durable_writes": written.DurableWrites,
			"syncs":          written.Syncs,
		})
	})
	mux.HandleFunc("GET /rebalances", func(w http.ResponseWriter, r *http.Request) { rebalances(w, r, groups) })
	if profiling {
		mux.HandleFunc("GET /debug/pprof/", pprof.Index)
		mux.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
		mux.HandleFunc("GET /debug/pprof/trace", pprof.Trace)
	}
	return &http.Server{Handler: mux, ReadHeaderTimeout: 5 * time.Second, IdleTimeout: time.Minute, MaxHeaderBytes: 16 << 10}
}

// rebalances takes the group from the query, because a path cannot hold every id, such as "..".
func rebalances(w http.ResponseWriter, r *http.Request, groups *group.Coordinator) {
	report, found := groups.Rebalances(r.URL.Query().Get("group"))
	if !found {
		http.Error(w, "there is no such group; ask for /rebalances?group=NAME", http.StatusNotFound)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	_ = json.NewEncoder(w).Encode(report)
}
