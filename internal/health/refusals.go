package health

import (
	"fmt"
	"time"
)

// RefusalCause sorts refusals by what an operator can do about them.
type RefusalCause string

// The causes.
const (
	AtLimit         RefusalCause = "limit"
	FailedRead      RefusalCause = "read"
	FailedWrite     RefusalCause = "write"
	TooManyReplicas RefusalCause = "replicas"
)

// Refusal is the latest time that clients were sent one error code by one API.
// API and Code are empty for connections that were closed at a limit.
type Refusal struct {
	Cause    RefusalCause `json:"cause"`
	API      string       `json:"api,omitempty"`
	Code     string       `json:"code,omitempty"`
	Message  string       `json:"message,omitempty"`
	Time     time.Time    `json:"time"`
	ClientID string       `json:"client_id,omitempty"`
	Host     string       `json:"host"`
	Count    int64        `json:"count"` // since the start
}

// refusalsAreOver is how long after the last refusal its finding becomes a notice.
const refusalsAreOver = 2 * time.Minute

var refusalFindings = map[RefusalCause]Finding{
	AtLimit: {
		Rule: "client-refused", What: "A client was refused at a limit",
		Advice: "Look the limit up under Limits in the manual. Raise it, or change the client.",
	},
	FailedRead: {
		Rule: "read-failed", What: "A consumer could not read its records",
		Advice: "See the other findings and the broker's log for the cause. `skerry verify` checks the bucket.",
	},
	FailedWrite: {
		Rule: "write-failed", What: "A client's write could not be stored",
		Advice: "See the other findings and the broker's log. The usual causes are a full disk and too few open files.",
	},
	TooManyReplicas: {
		Rule: "replicas-refused", What: "A client asked for a replication factor that one box cannot give",
		Advice: "Set its replication factor to 1, or set skerry.accept.any.replication.factor = true under [kafka].",
	},
}

func refusedClients(f *Facts) (findings []Finding) {
	for _, r := range f.Refusals {
		finding, age := refusalFindings[r.Cause], f.Time.Sub(r.Time)
		finding.Subject, finding.Severity = r.ClientID, Warning
		if age >= refusalsAreOver {
			finding.Severity = Notice
		}
		event := "A connection from " + r.Host + " was closed"
		if r.API != "" {
			event = fmt.Sprintf("The client %s on %s got %s to its %s request", quote(r.ClientID), r.Host, r.Code, r.API)
		}
		finding.Evidence = []string{
			fmt.Sprintf("%s %s ago.", event, Duration(max(age, 0))),
			fmt.Sprintf("That has happened to some client %s since the start.", Count(r.Count, "time")),
		}
		if r.Message != "" {
			finding.Evidence = append(finding.Evidence, "The reason: "+r.Message)
		}
		findings = append(findings, finding)
	}
	return findings
}
