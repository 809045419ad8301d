package metrics

import "skerry/server/internal/admin/monitor"

var (
	denials = counter("authorization_denials_total",
		"Rights that a request needed and its client lacked, by type of resource.", "resource")
	throttledRequests = counter("throttled_requests_total",
		"Requests that went past a `produce` or `fetch` quota.", "quota")
	throttleSeconds = counter("throttled_seconds_total", "Total time for which requests were throttled.", "quota")
)

func writeAccess(w writer, r *monitor.Reading) {
	if r.Access == nil {
		return
	}
	for resource, count := range r.Access.Denials {
		w.value(denials, float64(count), resource)
	}
	for direction, t := range r.Access.Throttled {
		w.value(throttledRequests, float64(t.Requests), direction)
		w.value(throttleSeconds, t.Seconds, direction)
	}
}
