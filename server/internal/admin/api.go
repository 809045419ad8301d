package admin

import (
	"cmp"
	"encoding/json"
	"net/http"
	"net/url"
	"strconv"

	"skerry/internal/base/units"
	"skerry/internal/health"
	"skerry/server/internal/admin/monitor"
)

// api is the routes that the commands and the console read. Names go in
// the query, because a path cannot hold every name, such as "..".
var api = map[string]getter{
	"/api/status":     status,
	"/api/history":    history,
	"/api/storage":    storageCounters,
	"/api/trace":      trace,
	"/api/topics":     surveyed(func(s *health.Survey) any { return s.Topics }),
	"/api/groups":     surveyed(func(s *health.Survey) any { return s.Groups }),
	"/api/queues":     surveyed(func(s *health.Survey) any { return s.Queues }),
	"/api/topic":      named("topic", "name", (*monitor.Monitor).Topic),
	"/api/group":      named("group", "name", (*monitor.Monitor).Group),
	"/api/queue":      named("share group", "name", (*monitor.Monitor).Queue),
	"/api/rebalances": named("group", "group", (*monitor.Monitor).Rebalances),
}

// A getter answers a GET with a value for JSON, or with an error.
type getter func(*monitor.Monitor, url.Values) (any, *httpError)

type httpError struct {
	status int
	reason string
}

func serveJSON(m *monitor.Monitor, get getter) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		answer, refused := get(m, r.URL.Query())
		if refused != nil {
			http.Error(w, refused.reason, refused.status)
			return
		}
		setType(w, "application/json")
		_ = json.NewEncoder(w).Encode(answer)
	}
}

func setType(w http.ResponseWriter, contentType string) {
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
}

func status(m *monitor.Monitor, _ url.Values) (any, *httpError) { return m.Read().Report, nil }

func storageCounters(m *monitor.Monitor, _ url.Values) (any, *httpError) { return m.Storage(), nil }

func history(m *monitor.Monitor, query url.Values) (any, *httpError) {
	span, err := units.ParseDuration(cmp.Or(query.Get("span"), "15m"))
	if err != nil {
		return nil, &httpError{http.StatusBadRequest, "span: " + err.Error()}
	}
	return m.Timeline(span), nil
}

func trace(m *monitor.Monitor, query url.Values) (any, *httpError) {
	partition, badPartition := strconv.ParseUint(query.Get("partition"), 10, 31)
	offset, badOffset := strconv.ParseUint(query.Get("offset"), 10, 63)
	if badPartition != nil || badOffset != nil {
		return nil, &httpError{
			http.StatusBadRequest, "partition and offset must be whole numbers, as in ?topic=NAME&partition=0&offset=7",
		}
	}
	if answer, found := m.Trace(query.Get("topic"), int32(partition), int64(offset)); found {
		return answer, nil
	}
	return nil, &httpError{http.StatusNotFound, "there is no such partition"}
}

func surveyed(part func(*health.Survey) any) getter {
	return func(m *monitor.Monitor, _ url.Values) (any, *httpError) {
		if survey := m.Survey(); survey != nil {
			return part(survey), nil
		}
		return nil, &httpError{
			http.StatusServiceUnavailable, "listing topics and groups is taking too long; `skerry doctor` may say why",
		}
	}
}

func named[T any](noun, parameter string, find func(*monitor.Monitor, string) (T, bool)) getter {
	return func(m *monitor.Monitor, query url.Values) (any, *httpError) {
		if !query.Has(parameter) {
			return nil, &httpError{http.StatusBadRequest, "name the " + noun + " with ?" + parameter + "=NAME"}
		}
		if answer, found := find(m, query.Get(parameter)); found {
			return answer, nil
		}
		return nil, &httpError{http.StatusNotFound, "there is no such " + noun}
	}
}
