package health

import (
	"cmp"
	"slices"
)

// Severity says how soon somebody has to act.
type Severity string

// These are the severities.
const (
	Notice   Severity = "notice"   // worth knowing, but it may be intended or already over
	Warning  Severity = "warning"  // clients suffer, or soon will
	Critical Severity = "critical" // writes are refused or data is being lost, or nearly so
)

// Severities lists the severities, the mildest first.
var Severities = []Severity{Notice, Warning, Critical}

// Finding is one thing that is wrong. Its text may hold names that clients chose.
type Finding struct {
	// Rule names the kind of finding for scripts, and Subject the group, topic or program.
	Rule     string   `json:"rule"`
	Subject  string   `json:"subject,omitempty"`
	Severity Severity `json:"severity"`
	What     string   `json:"what"`
	Evidence []string `json:"evidence"`
	Advice   string   `json:"advice"`
}

// SortFindings puts the most severe findings first, and otherwise keeps their order.
func SortFindings(findings []Finding) {
	slices.SortStableFunc(findings, func(a, b Finding) int {
		return cmp.Compare(slices.Index(Severities, b.Severity), slices.Index(Severities, a.Severity))
	})
}
