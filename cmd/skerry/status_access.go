package main

import (
	"fmt"

	"skerry/cmd/skerry/internal/display"
	"skerry/internal/health"
)

func showAccess(p *display.Page, r *health.Report) {
	a := r.Access
	if a == nil {
		return
	}
	if a.ACLsOn {
		p.Row("ACLs", fmt.Sprintf("%d stored, %d declared; %s", a.StoredACLs, a.DeclaredACLs, health.Count(a.AllDenials(), "denial")))
	}
	if a.Quotas > 0 {
		p.Row("Quotas", fmt.Sprintf("%d; %s throttled", a.Quotas, health.Count(a.Throttled["produce"].Requests+a.Throttled["fetch"].Requests, "request")))
	}
}
