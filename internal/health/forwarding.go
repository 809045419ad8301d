package health

import (
	"fmt"
	"strings"
)

// Forwarding is the state of the [[forward]] sections.
type Forwarding struct {
	Routes []Route `json:"forwards"`
	// SetAside counts the records that an upstream refused, until somebody deletes them.
	SetAside int64    `json:"set_aside_records"`
	Orphans  []Orphan `json:"no_longer_forwarded,omitempty"`
}

// Orphan is a topic that no section sends to its upstream topic any more. Retention spares it for SecondsLeft.
type Orphan struct {
	Topic         string  `json:"topic"`
	UpstreamTopic string  `json:"upstream_topic"`
	Broker        string  `json:"broker"`
	UnsentRecords int64   `json:"unsent_records"`
	SecondsLeft   float64 `json:"kept_for_seconds"`
}

func orphansFinding(orphans []Orphan) Finding {
	finding := Finding{
		Rule: "forward-removed", Severity: Warning,
		What:   "Topics are no longer forwarded to where they were, and their records are kept past retention",
		Advice: "Put the [[forward]] section back as it was. If the change was meant, run `skerry release-unsent`.",
	}
	for _, o := range orphans {
		finding.Evidence = append(finding.Evidence, fmt.Sprintf("%s went to %s at %s: %s unsent, kept for another %s.",
			quote(o.Topic), quote(o.UpstreamTopic), o.Broker, Count(o.UnsentRecords, "record"), Seconds(o.SecondsLeft)))
	}
	return finding
}

// Route is one [[forward]] section.
type Route struct {
	Name     string   `json:"name"`
	Brokers  []string `json:"brokers"`
	Priority int      `json:"priority"`
	Topics   int      `json:"topics"`
	// SentRecords and DroppedRecords count from the start, or from a reload that changed the sections.
	SentRecords    int64 `json:"sent_records"`
	DroppedRecords int64 `json:"dropped_records"`
	// UnconfirmedRecords were deleted with no word that the upstream has them. Its next answer tells if they are lost.
	UnconfirmedRecords int64 `json:"deleted_unconfirmed_records,omitempty"`
	// UnmatchedRecords is how many the filter has seen in that time, if it has matched none.
	UnmatchedRecords int64 `json:"unmatched_records,omitempty"`
	// WithheldTombstones lacked the filter's header. WithheldBacklog were waiting to be sent when the filter changed.
	// Each count ends a day after its last record, or with a restart.
	WithheldTombstones int64 `json:"withheld_tombstones,omitempty"`
	WithheldBacklog    int64 `json:"withheld_backlog_records,omitempty"`

	// The backlog is what has yet to be looked at, of which a filter may send only some. Its bytes are as stored.
	BacklogRecords int64   `json:"backlog_records"`
	BacklogBytes   int64   `json:"backlog_bytes"`
	BacklogSeconds float64 `json:"backlog_age_seconds"`
	// SecondsUntilDrained is known while the backlog falls.
	SecondsUntilDrained *float64 `json:"until_drained_seconds,omitempty"`

	// Problem is why nothing has been sent for ProblemSeconds.
	Problem        string       `json:"problem,omitempty"`
	ProblemSeconds float64      `json:"problem_seconds,omitempty"`
	Stuck          []StuckTopic `json:"stuck_topics,omitempty"`
	// Off means that the section is not run at all, for the reason in Problem.
	Off bool `json:"off,omitempty"`

	// Proof is of the claim that the records before the upstream's positions are this box's, and are there.
	Proof Proof `json:"proof"`
	// GivenUp names a topic with records that the last verification missed upstream, and that are known to be unsent.
	GivenUp string `json:"given_up,omitempty"`
	// SharedName means that another live box forwards under this site's name.
	SharedName bool `json:"shared_name,omitempty"`
	// Diverged means that the upstream has records of this site that this data directory never had.
	Diverged       bool            `json:"diverged,omitempty"`
	UpstreamTopics []UpstreamTopic `json:"upstream_topics,omitempty"`
}

// UpstreamTopic is one that may not keep records as they were sent.
type UpstreamTopic struct {
	Topic string `json:"topic"`
	// Shortfall says how it keeps less than its source. Hidden means that its settings may not be read.
	Shortfall string `json:"shortfall,omitempty"`
	Hidden    bool   `json:"hidden,omitempty"`
	// AppendTime means that it replaces every timestamp with its own.
	AppendTime bool `json:"append_time,omitempty"`
	// ExpiredRecords were past its retention when they were sent. RedatedRecords were sent with another timestamp.
	ExpiredRecords int64 `json:"expired_records,omitempty"`
	RedatedRecords int64 `json:"redated_records,omitempty"`
}

// Resent is what came of sending records again.
type Resent struct {
	Sent    int64 `json:"sent_records"`
	Refused int64 `json:"refused_records"`
	// Outdated were given up, since a compacted upstream topic has a newer record of their key.
	Outdated int64 `json:"outdated_records"`
	// Reason is that of the last refusal.
	Reason string `json:"reason,omitempty"`
}

// StuckTopic is one that cannot be forwarded, though others can.
type StuckTopic struct {
	Topic   string `json:"topic"`
	Problem string `json:"problem"`
}

// Backlog words the backlog for people.
func (r Route) Backlog() string {
	if r.BacklogRecords == 0 {
		return "nothing waits"
	}
	text := fmt.Sprintf("%s (%s) to send, the oldest %s old", Count(r.BacklogRecords, "record"), Bytes(r.BacklogBytes), Seconds(r.BacklogSeconds))
	if r.SecondsUntilDrained != nil {
		text += ", drained in about " + Seconds(*r.SecondsUntilDrained)
	}
	return text
}

const (
	// An uplink that is away for less than this is what the sites are used to.
	forwardOutageSeconds = 10 * 60
	forwardBehindSeconds = 10 * 60
	// A filter that has matched none of this many records may be mistyped.
	manyUnmatched = 100
)

func forwarding(f *Facts) (findings []Finding) {
	if f.Forwarding == nil {
		return nil
	}
	for _, r := range f.Forwarding.Routes {
		findings = append(findings, r.findings()...)
		findings = append(findings, r.proofFindings()...)
	}
	if orphans := f.Forwarding.Orphans; len(orphans) > 0 {
		findings = append(findings, orphansFinding(orphans))
	}
	if n := f.Forwarding.SetAside; n > 0 {
		findings = append(findings, Finding{
			Rule: "forward-set-aside", Severity: Warning,
			What:     fmt.Sprintf("An upstream has refused %s for good", Count(n, "record")),
			Evidence: []string{"Each is in the topic __skerry_refused, with its origin and the reason in its headers."},
			Advice: "Read them with `skerry consume __skerry_refused --json`, mend the cause, and run `skerry resend`. " +
				"Or delete that topic to give them up: `skerry verify` lists them until retention removes the originals.",
		})
	}
	SortFindings(findings)
	return findings
}

func (r Route) findings() (findings []Finding) {
	add := func(rule string, severity Severity, what, advice string, evidence ...string) {
		findings = append(findings, Finding{Rule: rule, Subject: r.Name, Severity: severity, What: what, Evidence: evidence, Advice: advice})
	}
	to, backlog := strings.Join(r.Brokers, ", "), "Backlog: "+r.Backlog()+"."
	if r.BacklogRecords == 0 {
		backlog = "No record is waiting."
	}
	switch {
	case r.Off:
		add("forward-off", Critical, fmt.Sprintf("Forward %s is off, to protect its password", quote(r.Name)),
			"Correct the section, and reload. Its records wait.", r.Problem+".", backlog)
	case r.Problem != "":
		severity := Notice
		if max(r.ProblemSeconds, r.BacklogSeconds) > forwardOutageSeconds {
			severity = Warning
		}
		add("forward-interrupted", severity, fmt.Sprintf("Forward %s is sending nothing to %s", quote(r.Name), to),
			"Mend the cause above. Forwarding goes on by itself, and records wait for as long as the disk or the bucket has room.",
			fmt.Sprintf("For %s: %s.", Seconds(r.ProblemSeconds), strings.TrimSuffix(r.Problem, ".")), backlog)
	case r.BacklogSeconds > forwardBehindSeconds && r.SecondsUntilDrained != nil:
		add("forward-draining", Notice, fmt.Sprintf("Forward %s is sending a backlog to %s", quote(r.Name), to), "Nothing, unless that is too late: then raise [uplink] bandwidth.", backlog)
	case r.BacklogSeconds > forwardBehindSeconds && len(r.Stuck) == 0:
		add("forward-behind", Warning, fmt.Sprintf("Forward %s to %s is not catching up", quote(r.Name), to),
			"Raise [uplink] bandwidth or this section's priority, or forward less.", backlog)
	}
	if r.UnmatchedRecords >= manyUnmatched {
		add("forward-filter-unmatched", Notice, fmt.Sprintf("The filter of forward %s has matched no record", quote(r.Name)),
			"Nothing, if such records are rare. Otherwise compare `filter` with the headers that "+
				"`skerry consume --json` shows. What has been withheld stays withheld after a correction.",
			"It has withheld "+Count(r.UnmatchedRecords, "record")+" since the broker started or the sections changed.")
	}
	if n := r.WithheldTombstones; n > 0 {
		add("forward-filter-tombstones", Warning,
			fmt.Sprintf("The filter of forward %s has withheld %s", quote(r.Name), Count(n, "tombstone")),
			"Have producers give a tombstone the header of the record that it deletes, and delete those keys again.",
			"A tombstone without the filter's header is not sent, so a compacted upstream topic keeps its key.")
	}
	if n := r.WithheldBacklog; n > 0 {
		add("forward-filter-backlog", Warning,
			fmt.Sprintf("A new filter of forward %s has withheld %s of its backlog", quote(r.Name), Count(n, "record")),
			"Nothing, if that was meant. Otherwise correct `filter`, and give the section a new `rename` to send them.",
			"They would have been sent under the settings that they arrived under.")
	}
	for _, t := range r.Stuck {
		add("forward-topic-stuck", Warning, fmt.Sprintf("Topic %s cannot be forwarded to %s", quote(t.Topic), to),
			"Mend the cause above. The topic is tried again every few seconds, and its records wait.", strings.TrimSuffix(t.Problem, ".")+".")
	}
	if r.UnconfirmedRecords > 0 && (r.Problem != "" || len(r.Stuck) > 0) {
		add("forward-dropped", Warning,
			fmt.Sprintf("Up to %s will never reach %s", Count(r.UnconfirmedRecords, "record"), to),
			"Get forwarding to work again. To keep what is unsent, set skerry.disk.full.policy=refuse on the topic.",
			"They were deleted while they waited. The exact count comes when the upstream answers.")
	}
	return findings
}
