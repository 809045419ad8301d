package metrics

import (
	"time"

	"skerry/server/internal/admin/monitor"
)

var (
	certificateExpiry = gauge("certificate_expiry_timestamp_seconds",
		"When the first of the certificates in use from a file expires.", "file")
	logins = counter("authentications_total",
		"Attempts to log in, by SASL mechanism, `TLS` for handshakes, or `admin` for requests to the admin port.",
		"method")
	failedLogins = counter("authentication_failures_total",
		"Failed logins. `none` is a client that agreed on no mechanism.", "method")
)

func writeSecurity(w writer, r *monitor.Reading) {
	if r.Security == nil {
		return
	}
	soonest := map[string]time.Time{}
	for _, c := range r.Security.Certificates {
		if other, seen := soonest[c.File]; !seen || c.NotAfter.Before(other) {
			soonest[c.File] = c.NotAfter
		}
	}
	for file, expires := range soonest {
		w.value(certificateExpiry, float64(expires.Unix()), label(file))
	}
	for _, l := range r.Security.Logins {
		w.value(logins, float64(l.Succeeded+l.Failed), l.Method)
		w.value(failedLogins, float64(l.Failed), l.Method)
	}
}
