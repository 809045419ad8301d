package admin

import (
	"encoding/json"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"skerry/internal/health"
	"skerry/internal/units"
	"skerry/server/internal/monitor"
)

// serveJSON adds the routes that `skerry status`, `skerry doctor` and the console read.
// Names go in the query, because a path cannot hold every one, such as "..".
func serveJSON(mux *http.ServeMux, m *monitor.Monitor) {
	mux.HandleFunc("GET /api/status", func(w http.ResponseWriter, _ *http.Request) { reply(w, m.Read().Report) })
	mux.HandleFunc("GET /api/history", func(w http.ResponseWriter, r *http.Request) {
		span, err := 15*time.Minute, error(nil)
		if text := r.URL.Query().Get("span"); text != "" {
			span, err = units.ParseDuration(text)
		}
		if err != nil {
			http.Error(w, "span: "+err.Error(), http.StatusBadRequest)
			return
		}
		reply(w, m.Timeline(span))
	})
	mux.HandleFunc("GET /api/topics", surveyed(m, func(s *health.Survey) any { return s.Topics }))
	mux.HandleFunc("GET /api/groups", surveyed(m, func(s *health.Survey) any { return s.Groups }))
	mux.HandleFunc("GET /api/queues", surveyed(m, func(s *health.Survey) any { return s.Queues }))
	mux.HandleFunc("GET /api/queue", named("share group", "name", m.Queue))
	mux.HandleFunc("GET /api/topic", named("topic", "name", m.Topic))
	mux.HandleFunc("GET /api/group", named("group", "name", m.Group))
	mux.HandleFunc("GET /api/trace", func(w http.ResponseWriter, r *http.Request) { trace(w, r.URL.Query(), m) })
	mux.HandleFunc("GET /rebalances", named("group", "group", m.Broker.Groups.Rebalances))
}

func trace(w http.ResponseWriter, query url.Values, m *monitor.Monitor) {
	partition, badPartition := strconv.ParseUint(query.Get("partition"), 10, 31)
	offset, badOffset := strconv.ParseUint(query.Get("offset"), 10, 63)
	if found, ok := m.Trace(query.Get("topic"), int32(partition), int64(offset)); ok && badPartition == nil && badOffset == nil {
		reply(w, found)
	} else {
		http.Error(w, "there is no such partition; ask for /api/trace?topic=NAME&partition=0&offset=7", http.StatusNotFound)
	}
}

func surveyed(m *monitor.Monitor, part func(*health.Survey) any) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if survey := m.Survey(); survey != nil {
			reply(w, part(survey))
		} else {
			http.Error(w, "listing topics and groups is taking too long; `skerry doctor` may say why", http.StatusServiceUnavailable)
		}
	}
}

func named[T any](noun, parameter string, find func(name string) (T, bool)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if value, found := find(r.URL.Query().Get(parameter)); found {
			reply(w, value)
		} else {
			http.Error(w, "there is no such "+noun+"; ask for "+r.URL.Path+"?"+parameter+"=NAME", http.StatusNotFound)
		}
	}
}

func reply(w http.ResponseWriter, value any) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	_ = json.NewEncoder(w).Encode(value)
}
