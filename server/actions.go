package server

import "skerry/server/internal/admin"

// actions is the admin port's POST routes, by path.
func (b *Broker) actions() map[string]admin.Action {
	return map[string]admin.Action{
		"/api/accept-gaps":    {Changes: true, Run: b.acceptGaps},
		"/api/release-unsent": {Changes: true, Run: b.releaseUnsent},
		"/api/resend":         {Changes: true, Run: b.resend},
		"/api/unfence":        {Changes: true, Run: b.unfence},
		"/api/verify":         {Run: b.verify},
	}
}
