package doctor

import (
	"fmt"
	"strings"

	"skerry/internal/health"
)

// proofFindings reports any reason to doubt that the upstream has, and will keep, what a route has sent.
func proofFindings(r health.Route) (findings []health.Finding) {
	to := strings.Join(r.Brokers, ", ")
	if r.Proof.Problem != "" {
		findings = append(findings, health.Finding{
			Rule: "forward-unproven", Subject: r.Name, Severity: health.Critical,
			What:     fmt.Sprintf("Records that count as forwarded to %s are not there", to),
			Evidence: []string{"Verification found that " + r.Proof.Problem + "."},
			Advice:   "Run `skerry resend`. Retention keeps them until then, and `skerry verify` gives their offsets.",
		})
	}
	if r.GivenUp != "" {
		findings = append(findings, health.Finding{
			Rule: "forward-given-up", Subject: r.Name, Severity: health.Notice,
			What: fmt.Sprintf("Records of topic %s were given up, and are not at %s", health.Quote(r.GivenUp), to),
			Evidence: []string{
				"They were set aside, and their copies have been deleted. `skerry verify` gives their offsets.",
			},
			Advice: "To send them after all, fix the cause and run `skerry resend`. " +
				"Otherwise verify lists them until retention or DeleteRecords removes them from the box.",
		})
	}
	if r.SharedName {
		findings = append(findings, health.Finding{
			Rule: "forward-shared-name", Subject: r.Name, Severity: health.Critical,
			What: fmt.Sprintf("Another box is forwarding to %s under this site's name", to),
			Evidence: []string{
				"The records of both arrive, but they are mixed, and their skerry-offset headers collide.",
			},
			Advice: "Give each box its own `site`, or shut down the one that has been replaced.",
		})
	} else if r.Diverged {
		findings = append(findings, health.Finding{
			Rule: "forward-diverged", Subject: r.Name, Severity: health.Notice,
			What:     fmt.Sprintf("%s has records of this site that this box never had", to),
			Evidence: []string{"The data directory was copied, put back in time or restored. All that it has is sent."},
			Advice: "Nothing, if that was intended. " +
				"Records may arrive twice, and new ones may repeat a skerry-offset.",
		})
	}
	var hidden []string
	for _, t := range r.UpstreamTopics {
		findings = append(findings, upstreamTopicFindings(t, r.Name)...)
		if t.Hidden {
			hidden = append(hidden, health.Quote(t.Topic))
		}
	}
	if len(hidden) > 0 {
		findings = append(findings, health.Finding{
			Rule: "forward-retention", Subject: r.Name, Severity: health.Notice,
			What: fmt.Sprintf("It is not known how long %s keeps what is forwarded", to),
			Evidence: []string{
				"It does not show the settings of " + strings.Join(hidden, ", ") + ".",
				"So it is not known either whether it replaces their timestamps.",
			},
			Advice: "Give the upstream user the right DescribeConfigs on those topics.",
		})
	}
	return findings
}

func upstreamTopicFindings(t health.UpstreamTopic, route string) (findings []health.Finding) {
	add := func(rule string, severity health.Severity, what, advice string, evidence ...string) {
		what = "Upstream topic " + health.Quote(t.Topic) + " " + what
		findings = append(findings, health.Finding{
			Rule: rule, Subject: route, Severity: severity, What: what, Evidence: evidence, Advice: advice,
		})
	}
	const keepLonger = "Change its settings upstream. " +
		"Then `skerry verify` and `skerry resend` send what it has dropped."
	expired := fmt.Sprintf("It was sent %s older than its retention.", health.Count(t.ExpiredRecords, "record"))
	shortfall := "Upstream, " + t.Shortfall + "."
	switch {
	case t.Shortfall != "" && t.ExpiredRecords > 0:
		add("forward-retention", health.Critical, "deletes records as they arrive", keepLonger, shortfall, expired)
	case t.Shortfall != "":
		add("forward-retention", health.Warning, "keeps less than its source", keepLonger, shortfall)
	case t.ExpiredRecords > 0:
		add("forward-retention", health.Warning, "may delete records as they arrive", keepLonger, expired)
	}
	if t.RedatedRecords == 0 {
		return findings
	}
	redated := fmt.Sprintf("It was sent %s with its own time, and theirs in the header skerry-timestamp.",
		health.Count(t.RedatedRecords, "record"))
	if t.AppendTime {
		add("forward-redated", health.Warning, "replaces every timestamp",
			"Set message.timestamp.type=CreateTime on it, or have its consumers read that header.", redated)
	} else {
		add("forward-redated", health.Warning, "refuses some timestamps",
			"Correct the producers' clocks, or raise message.timestamp.after.max.ms or before.max.ms upstream.",
			redated)
	}
	return findings
}
