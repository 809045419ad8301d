package doctor

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"skerry/internal/base/rebalance"
	"skerry/internal/health"
)

// A group gets a finding once its oldest unread record has used these shares of the topic's retention.
const retentionWarningShare, retentionCriticalShare = 0.75, 0.95

func retentionLoss(f *Facts) (findings []health.Finding) {
	for _, g := range f.Survey.Groups {
		if g.Worst != nil && (g.LostRecords > 0 || health.OrZero(g.RetentionShare) >= retentionWarningShare) {
			findings = append(findings, retentionLossFinding(&g, g.Worst))
		}
	}
	return findings
}

func retentionLossFinding(g *health.Group, p *health.Position) health.Finding {
	at := fmt.Sprint("at offset ", p.Committed)
	if p.Committed < 0 {
		at = "where it has never committed"
	}
	finding := health.Finding{
		Rule: "retention-loss", Subject: g.Name, Severity: health.Warning,
		What: fmt.Sprintf("Group %s is about to lose records to retention", health.Quote(g.Name)),
		Evidence: []string{
			fmt.Sprintf("It is %s behind in partition %d of %s, %s.",
				health.Count(p.Records, "record"), p.Partition, health.Quote(p.Topic), at),
		},
		Advice: fmt.Sprintf("Raise %s on %s to gain time. Then make the consumers faster, or add some.",
			cmp.Or(p.Limit, "retention"), health.Quote(p.Topic)),
	}
	if share := health.OrZero(p.RetentionShare); share > 0 {
		limit := health.Bytes(p.LimitValue)
		if p.Limit == "retention.ms" {
			limit = health.Duration(time.Duration(p.LimitValue) * time.Millisecond)
		}
		finding.Evidence = append(finding.Evidence,
			fmt.Sprintf("Its oldest unread record arrived %s ago, and has used %s of %s (%s).",
				health.Seconds(health.OrZero(p.Seconds)), health.Percent(share), p.Limit, limit))
	}
	if g.LostRecords > 0 {
		finding.What = fmt.Sprintf("Group %s has lost %s, deleted before it read them",
			health.Quote(g.Name), health.Count(g.LostRecords, "record"))
	}
	if g.LostRecords > 0 || health.OrZero(g.RetentionShare) >= retentionCriticalShare {
		finding.Severity = health.Critical
	}
	if g.Members == 0 {
		finding.Evidence = append(finding.Evidence, "The group has no members.")
		finding.Advice = fmt.Sprintf("Start its consumers, and raise %s on %s to gain time. "+
			"If the group is no longer used, remove it with `skerry group delete`.",
			cmp.Or(p.Limit, "retention"), health.Quote(p.Topic))
	}
	return finding
}

const (
	// RebalanceWindow is how far back rebalances count, and a storm has at least LeastStorm rebalances.
	RebalanceWindow = 10 * time.Minute
	LeastStorm      = 3
	// A storm is over once the group has not rebalanced for stormEndsAfter, and for twice its usual interval.
	stormEndsAfter = 2 * time.Minute
)

// A rebalanceSummary counts the causes of a group's recent rebalances.
type rebalanceSummary struct {
	// faults counts the rebalances in which a member was removed or was too slow. rejoins counts the joins that
	// followed a departure.
	faults, rejoins int
	causes          map[rebalance.Cause]int
	culprit         rebalance.Event // the latest event of the most serious kind
}

func summarizeRebalances(rebalances []rebalance.Rebalance) rebalanceSummary {
	c, departed := rebalanceSummary{causes: map[rebalance.Cause]int{}}, 0
	for _, r := range rebalances {
		faulty := false
		for _, e := range r.Events {
			c.causes[e.Cause]++
			switch {
			case isFault(e):
				faulty, departed = true, departed+1
				if e.SlowPoll != "" || c.culprit.SlowPoll == "" {
					c.culprit = e
				}
			case e.Cause == rebalance.Left:
				departed++
			case e.Cause == rebalance.Restarted, e.Cause == rebalance.Joined && departed > 0:
				c.rejoins, departed = c.rejoins+1, max(departed-1, 0)
			}
			if !isFault(c.culprit) {
				c.culprit = e
			}
		}
		if faulty {
			c.faults++
		}
	}
	return c
}

func isFault(e rebalance.Event) bool {
	return e.SlowPoll != "" || slices.Contains([]rebalance.Cause{
		rebalance.SessionExpired, rebalance.MissedRejoin, rebalance.MissedSync, rebalance.MissedRevocation,
		rebalance.NotStored, rebalance.OverLimit,
	}, e.Cause)
}

// isStorm is false for normal operation: a group may start, scale, and restart each of its members twice.
func (c *rebalanceSummary) isStorm(g *health.Group) bool {
	const minRejoins, manyRebalances = 5, 20
	return c.faults >= LeastStorm && c.rejoins >= LeastStorm-1 ||
		c.rejoins >= max(minRejoins, 2*g.Members+1) ||
		len(g.Rebalances) >= manyRebalances && c.causes[rebalance.Joined]+c.causes[rebalance.Left] < manyRebalances/4
}

func rebalanceStorms(f *Facts) (findings []health.Finding) {
	for _, g := range f.Survey.Groups {
		n := len(g.Rebalances)
		if n < LeastStorm {
			continue
		}
		first, last := g.Rebalances[0].Started, g.Rebalances[n-1].Started
		c := summarizeRebalances(g.Rebalances)
		if c.isStorm(&g) && f.Time.Sub(last) < max(stormEndsAfter, 2*last.Sub(first)/time.Duration(n-1)) {
			findings = append(findings, c.finding(&g, f.Time.Sub(first)))
		}
	}
	return findings
}

func (c *rebalanceSummary) finding(g *health.Group, span time.Duration) health.Finding {
	causes := slices.SortedFunc(maps.Keys(c.causes), func(a, b rebalance.Cause) int {
		return cmp.Or(c.causes[b]-c.causes[a], cmp.Compare(a, b))
	})
	counted := make([]string, len(causes))
	for i, cause := range causes {
		counted[i] = fmt.Sprintf("%s (%d)", cause, c.causes[cause])
	}
	tally := fmt.Sprintf("It rebalanced %s in %s, for these causes: %s.",
		health.Count(len(g.Rebalances), "time"), health.Duration(span), strings.Join(counted, ", "))
	finding := health.Finding{
		Rule: "rebalance-storm", Subject: g.Name, Severity: health.Warning,
		What: fmt.Sprintf("Group %s is stuck in a rebalance loop", health.Quote(g.Name)), Evidence: []string{tally},
	}
	e := c.culprit
	var did string
	switch {
	case e.SlowPoll != "":
		did = fmt.Sprintf("polls less often than its max.poll.interval.ms of %d (%s)", e.MaxPollMillis, e.SlowPoll)
		finding.Advice = "Have that consumer take less at a time (max.poll.records), or raise its max.poll.interval.ms."
	case e.Cause == rebalance.SessionExpired:
		did = "stopped sending heartbeats"
		finding.Advice = "See whether that consumer crashes, is paused or loses its network. " +
			"If its pauses are expected, raise its session timeout."
	default:
		did = "was the last cause: " + string(e.Cause)
		finding.Advice = "See whether that program restarts in a loop, makes a new consumer for each poll, or keeps " +
			"changing its subscription. `skerry group describe` lists the rebalances."
	}
	if e.ID != "" {
		finding.Evidence = append(finding.Evidence,
			fmt.Sprintf("The client %s at %s %s.", health.Quote(e.ClientID), e.Host, did))
	}
	return finding
}

func idleConsumers(f *Facts) (findings []health.Finding) {
	for _, g := range f.Survey.Groups {
		if g.IdleMembers == 0 || g.AssignedPartitions == 0 || g.Members <= g.AssignedPartitions {
			continue
		}
		findings = append(findings, health.Finding{
			Rule: "idle-consumers", Subject: g.Name, Severity: health.Notice,
			What: fmt.Sprintf("Group %s has more consumers than partitions", health.Quote(g.Name)),
			Evidence: []string{
				fmt.Sprintf("%s share %s, which leaves %d with nothing to read.",
					health.Count(g.Members, "member"), health.Count(g.AssignedPartitions, "partition"), g.IdleMembers),
			},
			Advice: "Unless they are meant as standbys, run fewer consumers or give the topic more partitions. " +
				"More partitions change which one a key goes to.",
		})
	}
	return findings
}

func queues(f *Facts) (findings []health.Finding) {
	for _, q := range f.Survey.Queues {
		add := func(rule, what, evidence, advice string) {
			findings = append(findings, health.Finding{
				Rule: rule, Subject: q.Name, Severity: health.Warning, What: what,
				Evidence: []string{strings.TrimSuffix(evidence, ".") + "."}, Advice: advice,
			})
		}
		if q.LettersBlocked != "" {
			add("dead-letters-waiting", fmt.Sprintf("Share group %s cannot write %s",
				health.Quote(q.Name), health.Count(q.DeadWaiting, "dead letter")),
				"The cause: "+q.LettersBlocked,
				"Fix that, or unset the group's errors.deadletterqueue.topic.name to drop them. "+
					"They are tried again every second, and records to be copied outlive retention meanwhile.")
		}
		if q.Stalled != "" {
			add("queue-stalled",
				fmt.Sprintf("Share group %s cannot release its delayed or timed-out records", health.Quote(q.Name)),
				"The cause: "+q.Stalled, "Fix that. It is tried again every second, and the records wait.")
		}
	}
	return findings
}
