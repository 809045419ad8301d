package health

import (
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
