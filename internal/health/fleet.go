package health

import (
	"cmp"
	"slices"
	"time"
)

const (
	// FleetTopic is the upstream topic that has the latest Report of each site, keyed by its name.
	FleetTopic = "__skerry_fleet"
	// FleetInterval is the time between a site's reports.
	FleetInterval = time.Minute
)

// These are the states of a Site. A site with findings has its highest Severity as its state instead.
const (
	SiteOK         = "ok"
	SiteSilent     = "silent"
	SiteUnreadable = "unreadable"
)

// Site is the latest report that a box has sent upstream.
type Site struct {
	Name   string    `json:"site"`
	State  string    `json:"state"`
	Heard  time.Time `json:"heard"`
	Report *Report   `json:"report,omitempty"`
}

// NewSite judges a site by its last report, which is nil if that could not be read.
func NewSite(name string, report *Report, heard, now time.Time, silentAfter time.Duration) Site {
	site := Site{Name: name, State: SiteOK, Heard: heard, Report: report}
	switch {
	case now.Sub(heard) > silentAfter:
		site.State = SiteSilent
	case report == nil:
		site.State = SiteUnreadable
	case len(report.Findings) > 0:
		site.State = string(report.Findings[0].Severity)
	}
	return site
}

// worstFirst ranks a silent site worst, because it may be in any state.
var worstFirst = []string{SiteSilent, string(Critical), SiteUnreadable, string(Warning), string(Notice), SiteOK}

// SortSites puts the worst first, and among equals those with the oldest backlog.
func SortSites(sites []Site) {
	slices.SortFunc(sites, func(a, b Site) int {
		return cmp.Or(
			cmp.Compare(slices.Index(worstFirst, a.State), slices.Index(worstFirst, b.State)),
			cmp.Compare(b.Backlog().BacklogSeconds, a.Backlog().BacklogSeconds),
			cmp.Compare(a.Name, b.Name),
		)
	})
}

// Backlog sums the site's routes.
func (s Site) Backlog() (sum Route) {
	if s.Report != nil && s.Report.Forwarding != nil {
		for _, r := range s.Report.Forwarding.Routes {
			sum.BacklogRecords += r.BacklogRecords
			sum.BacklogBytes += r.BacklogBytes
			sum.BacklogSeconds = max(sum.BacklogSeconds, r.BacklogSeconds)
		}
	}
	return sum
}
