package doctor

import (
	"fmt"
	"strings"

	"skerry/internal/health"
)

func orphansFinding(orphans []health.Orphan) health.Finding {
	finding := health.Finding{
		Rule: "forward-removed", Severity: health.Warning,
		What:   "Topics are no longer forwarded to where they were, and their records are kept past retention",
		Advice: "Put the [[forward]] section back as it was. If the change was intended, run `skerry release-unsent`.",
	}
	for _, o := range orphans {
		finding.Evidence = append(finding.Evidence, fmt.Sprintf("%s went to %s at %s: %s unsent, kept for another %s.",
			health.Quote(o.Topic), health.Quote(o.UpstreamTopic), o.Broker, health.Count(o.UnsentRecords, "record"),
			health.Seconds(o.SecondsLeft)))
	}
	return finding
}

const (
	// Shorter outages and backlogs than these are normal on an edge uplink, so they cause no warning.
	forwardOutageSeconds = 10 * 60
	forwardBehindSeconds = 10 * 60
	// A filter that has matched none of this many records may be mistyped.
	manyUnmatched = 100
)

func forwarding(f *Facts) (findings []health.Finding) {
	if f.Forwarding == nil {
		return nil
	}
	for _, r := range f.Forwarding.Routes {
		findings = append(findings, routeFindings(r)...)
		findings = append(findings, proofFindings(r)...)
	}
	if orphans := f.Forwarding.Orphans; len(orphans) > 0 {
		findings = append(findings, orphansFinding(orphans))
	}
	if n := f.Forwarding.SetAside; n > 0 {
		findings = append(findings, health.Finding{
			Rule: "forward-set-aside", Severity: health.Warning,
			What:     fmt.Sprintf("An upstream has permanently refused %s", health.Count(n, "record")),
			Evidence: []string{"Each is in the topic __skerry_refused, with its origin and the reason in its headers."},
			Advice: "Read them with `skerry consume __skerry_refused --json`, fix the cause, and run `skerry " +
				"resend`. " +
				"Or delete that topic to give them up: " +
				"`skerry verify` lists them until retention removes the originals.",
		})
	}
	health.SortFindings(findings)
	return findings
}

func routeFindings(r health.Route) (findings []health.Finding) {
	add := func(rule string, severity health.Severity, what, advice string, evidence ...string) {
		findings = append(findings, health.Finding{
			Rule: rule, Subject: r.Name, Severity: severity, What: what, Evidence: evidence, Advice: advice,
		})
	}
	to, backlog := strings.Join(r.Brokers, ", "), "Backlog: "+r.Backlog()+"."
	if r.BacklogRecords == 0 {
		backlog = "No record is waiting."
	}
	switch {
	case r.Off:
		add("forward-off", health.Critical,
			fmt.Sprintf("Forward %s is off, to protect its password", health.Quote(r.Name)),
			"Correct the section, and reload. Its records wait.", r.Problem+".", backlog)
	case r.Problem != "":
		severity := health.Notice
		if max(r.ProblemSeconds, r.BacklogSeconds) > forwardOutageSeconds {
			severity = health.Warning
		}
		add("forward-interrupted", severity,
			fmt.Sprintf("Forward %s is sending nothing to %s", health.Quote(r.Name), to),
			"Fix the cause above. "+
				"Forwarding goes on by itself, and records wait for as long as the disk or the bucket has room.",
			fmt.Sprintf("For %s: %s.", health.Seconds(r.ProblemSeconds), strings.TrimSuffix(r.Problem, ".")), backlog)
	case r.BacklogSeconds > forwardBehindSeconds && r.SecondsUntilDrained != nil:
		add("forward-draining", health.Notice, fmt.Sprintf("Forward %s is sending a backlog to %s",
			health.Quote(r.Name), to), "Nothing, unless that is too late: then raise [uplink] bandwidth.", backlog)
	case r.BacklogSeconds > forwardBehindSeconds && len(r.Stuck) == 0:
		add("forward-behind", health.Warning,
			fmt.Sprintf("Forward %s to %s is not catching up", health.Quote(r.Name), to),
			"Raise [uplink] bandwidth or this section's priority, or forward less.", backlog)
	}
	if r.UnmatchedRecords >= manyUnmatched {
		add("forward-filter-unmatched", health.Notice,
			fmt.Sprintf("The filter of forward %s has matched no record", health.Quote(r.Name)),
			"Nothing, if such records are rare. Otherwise compare `filter` with the headers that "+
				"`skerry consume --json` shows. What has been withheld stays withheld after a correction.",
			"It has withheld "+health.Count(r.UnmatchedRecords,
				"record")+" since the broker started or the sections changed.")
	}
	if n := r.WithheldTombstones; n > 0 {
		add("forward-filter-tombstones", health.Warning,
			fmt.Sprintf("The filter of forward %s has withheld %s", health.Quote(r.Name), health.Count(n, "tombstone")),
			"Have producers give a tombstone the header of the record that it deletes, and delete those keys again.",
			"A tombstone without the filter's header is not sent, so a compacted upstream topic keeps its key.")
	}
	if n := r.WithheldBacklog; n > 0 {
		add("forward-filter-backlog", health.Warning,
			fmt.Sprintf("A new filter of forward %s has withheld %s of its backlog",
				health.Quote(r.Name), health.Count(n, "record")),
			"Nothing, if that was intended. "+
				"Otherwise correct `filter`, and give the section a new `rename` to send them.",
			"They would have been sent under the settings that they arrived under.")
	}
	for _, t := range r.Stuck {
		add("forward-topic-stuck", health.Warning,
			fmt.Sprintf("Topic %s cannot be forwarded to %s", health.Quote(t.Topic), to),
			"Fix the cause above. The topic is tried again every few seconds, and its records wait.",
			strings.TrimSuffix(t.Problem, ".")+".")
	}
	if r.UnconfirmedRecords > 0 && (r.Problem != "" || len(r.Stuck) > 0) {
		add("forward-dropped", health.Warning,
			fmt.Sprintf("Up to %s will never reach %s", health.Count(r.UnconfirmedRecords, "record"), to),
			"Get forwarding to work again. To keep what is unsent, set skerry.disk.full.policy=refuse on the topic.",
			"They were deleted while they waited. The exact count comes when the upstream answers.")
	}
	return findings
}
