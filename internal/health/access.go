package health

import (
	"fmt"
	"time"
)

// Access is the ACLs and quotas, and what they have done since the start. It is left out for a broker with neither.
type Access struct {
	ACLsOn       bool `json:"acls_on"`
	StoredACLs   int  `json:"stored_acls"`
	DeclaredACLs int  `json:"declared_acls"`
	// LockedDown is set while only super users are served.
	LockedDown bool             `json:"locked_down"`
	Denials    map[string]int64 `json:"denials"` // by type of resource
	LastDenial *Denial          `json:"last_denial,omitempty"`

	Quotas    int                  `json:"quotas"`
	Throttled map[string]Throttled `json:"throttled"` // "produce" and "fetch"
}

// Denial is a right that a client needed and lacked.
type Denial struct {
	Time      time.Time `json:"time"`
	Principal string    `json:"principal"`
	Host      string    `json:"host"`
	API       string    `json:"api"`
	Operation string    `json:"operation"`
	Resource  string    `json:"resource"`
	Name      string    `json:"name"`
}

// Throttled is the requests that went past a quota, and for how long their clients were told to wait.
type Throttled struct {
	Requests int64   `json:"requests"`
	Seconds  float64 `json:"seconds"`
}

// AllDenials sums Denials.
func (a *Access) AllDenials() (n int64) {
	for _, count := range a.Denials {
		n += count
	}
	return n
}

const recentDenial = 10 * time.Minute

func accessControl(f *Facts) []Finding {
	switch a := f.Access; {
	case a == nil:
	case a.LockedDown:
		return []Finding{{
			Rule: "locked-down", Severity: Critical,
			What:     "Only super users are served, because stored ACLs may have been lost.",
			Evidence: []string{fmt.Sprintf("Clients have been denied %s.", Count(a.AllDenials(), "time"))},
			Advice:   "The broker's log says what was lost. Check the rest with `skerry acl list`, as a super user. Then stop the broker and run `skerry fsck --accept`.",
		}}
	case !a.ACLsOn && a.StoredACLs+a.DeclaredACLs > 0:
		return []Finding{{
			Rule: "acls-off", Severity: Warning,
			What:     "ACLs are off, so every client may do everything.",
			Evidence: []string{fmt.Sprintf("The broker has %s, which it does not apply.", Count(a.StoredACLs+a.DeclaredACLs, "ACL"))},
			Advice:   "Set acls = true under [security], and restart.",
		}}
	case a.LastDenial != nil && f.Time.Sub(a.LastDenial.Time) < recentDenial:
		d := a.LastDenial
		return []Finding{{
			Rule: "access-denied", Subject: d.Principal, Severity: Notice,
			What: fmt.Sprintf("%s may not %s the %s %s.", quote(d.Principal), d.Operation, d.Resource, quote(d.Name)),
			Evidence: []string{
				fmt.Sprintf("Its %s request from %s was denied %s ago.", d.API, d.Host, Duration(f.Time.Sub(d.Time))),
				fmt.Sprintf("Clients have been denied %s since the start.", Count(a.AllDenials(), "time")),
			},
			Advice: "If it should, use `skerry acl add`. The broker's log names the other denials.",
		}}
	}
	return nil
}
