package broker

import (
	"log/slog"
	"slices"
	"sync/atomic"

	"skerry/internal/auth/audit"
	"skerry/internal/base/memory"
	"skerry/internal/config"
	"skerry/internal/health"
	"skerry/internal/health/creators"
	"skerry/internal/health/refusals"
)

// meters count what clients have done. They belong to the Node, so that a new State does not reset them.
type meters struct {
	records, bytes atomic.Uint64 // appended by clients
	logins         *audit.Logins
	refusals       *refusals.Tracker
	creators       creators.Tally
}

func (m *meters) init(cfg *config.Config, log *slog.Logger) {
	var methods []string
	for _, l := range cfg.Listeners {
		for _, mechanism := range l.SASL {
			methods = append(methods, string(mechanism))
		}
		if l.TLS.Cert != "" {
			methods = append(methods, audit.TLS)
		}
	}
	if len(cfg.AdminLogin) > 0 {
		methods = append(methods, audit.Admin)
	}
	m.logins, m.refusals = audit.NewLogins(log, methods), refusals.NewTracker(log)
}

// Produced returns how much clients have appended since the process started.
func (s *State) Produced() (records, bytes uint64) {
	return s.node.meters.records.Load(), s.node.meters.bytes.Load()
}

// NoteCreated records who created a topic, a group or the like, so that doctor can say who is using up a limit.
func (s *State) NoteCreated(c *Caller, kind memory.Kind, name string) {
	s.node.meters.creators.Add(kind, name, c.ID, c.Host)
}

// NearLimits returns the kinds of state that have used up most of their limits. It does not wait for the disk.
func (s *State) NearLimits() (near []health.NearLimit) {
	all := slices.Concat(s.Store.Usage(), s.Catalog.Usage(), s.Groups.Usage(), s.Transactions.Usage(), s.Shares.Usage())
	for _, u := range all {
		if u.Limit > 0 && float64(u.Held) >= health.NearShare*float64(u.Limit) {
			creator := s.node.meters.creators.Top(u.Kind)
			near = append(near, health.NearLimit{Kind: u.Kind, Held: u.Held, Limit: u.Limit, Creator: creator})
		}
	}
	return near
}
