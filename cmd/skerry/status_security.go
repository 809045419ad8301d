package main

import (
	"fmt"
	"slices"
	"time"

	"skerry/cmd/skerry/internal/display"
	"skerry/internal/health"
)

func showSecurity(p *display.Page, r *health.Report) {
	if r.Security == nil {
		return
	}
	var failed uint64
	for _, logins := range r.Security.Logins {
		failed += logins.Failed
	}
	text := fmt.Sprintf("%s since the start", health.Count(failed, "failed login"))
	if certificates := r.Security.Certificates; len(certificates) > 0 {
		first := slices.MinFunc(certificates, func(a, b health.Certificate) int { return a.NotAfter.Compare(b.NotAfter) })
		text += "; certificates are good until " + first.NotAfter.Format(time.DateOnly)
	}
	p.Row("Security", text)
}
