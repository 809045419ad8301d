package doctor

import (
	"fmt"
	"slices"

	"skerry/internal/catalog/topicname"
	"skerry/internal/health"
)

// lossRule returns a rule for some kinds of loss. Each rule has its own maxPerRule, so many losses of one kind do not
// hide another kind.
func lossRule(kinds ...health.LossKind) func(*Facts) []health.Finding {
	return func(f *Facts) (findings []health.Finding) {
		for _, l := range f.Losses {
			if !slices.Contains(kinds, l.Kind) || f.omitsLoss(l) {
				continue
			}
			finding := lossFinding(l)
			finding.Subject, finding.Severity = l.Subject, health.Warning
			if l.Kind == health.DroppedForRoom || l.AgeSeconds >= health.LossWarning.Seconds() {
				finding.Severity = health.Notice
			}
			finding.Evidence = append(finding.Evidence, "That last happened "+health.Seconds(l.AgeSeconds)+" ago.")
			findings = append(findings, finding)
		}
		return findings
	}
}

// omitsLoss is true if the loss is that of a deleted share group, or is still going on and has its own finding.
func (f *Facts) omitsLoss(l health.Loss) bool {
	switch {
	case l.Kind == health.LostByQueue:
		return !slices.ContainsFunc(f.Survey.Queues, func(q health.Queue) bool {
			return health.QueueLoss(q.Name) == l.LossKey
		})
	case l.Kind == health.ExpiredOnArrival && f.Forwarding != nil:
		expiring := func(t health.UpstreamTopic) bool { return t.Topic == l.Topic && t.ExpiredRecords > 0 }
		return slices.ContainsFunc(f.Forwarding.Routes, func(r health.Route) bool {
			return r.Name == l.Subject && slices.ContainsFunc(r.UpstreamTopics, expiring)
		})
	}
	return false
}

func lossFinding(l health.Loss) health.Finding {
	found := func(rule, what, evidence, advice string) health.Finding {
		return health.Finding{Rule: rule, What: what, Evidence: []string{evidence}, Advice: advice}
	}
	records, topic := health.Count(l.Records, "record"), health.Quote(l.Topic)
	switch l.Kind {
	case health.DroppedForRoom:
		return found("records-dropped",
			withHasOrHave(records, uint64(l.Records))+" been dropped to make room on the disk",
			"They were the oldest of topic "+topic+". The broker's log names each range.",
			"The topic has skerry.disk.full.policy=drop_oldest. "+
				"To keep more, give the broker more room, or other topics a shorter retention.")
	case health.LostByGroup:
		return found("group-lost",
			fmt.Sprintf("Group %s has lost %s of topic %s", health.Quote(l.Subject), records, topic),
			"Retention, DeleteRecords or a full disk removed them before the group had committed them, "+
				"and it has gone on from there. The log gives the offsets.",
			"Raise the topic's retention, or keep the group's consumers running.")
	case health.LostByQueue:
		return found("queue-lost", fmt.Sprintf("Share group %s has lost %s", health.Quote(l.Subject), records),
			"Retention or DeleteRecords removed them before the group had finished them, and the log gives the "+
				"offsets. "+
				"Or damage to the disk has cost them.",
			"Raise the topic's retention, add consumers, or delete the group if it is no longer used.")
	case health.StateSkipped:
		return found("state-skipped", "The broker has skipped a record of "+topic+" that it cannot decode",
			skipEffects[l.Topic]+" The log gives the record's offset.",
			"Check the applications that this affects. "+
				"The record's checksum is right, so report it as a bug in Skerry.")
	case health.DeletedUnsent:
		return found("forward-dropped", records+" never reached "+l.Brokers,
			"They were deleted from topic "+topic+
				" before they were forwarded, or were lost with the disk that a restore replaced. "+
				"The log gives each range.",
			"After a restore, turn the topic's uploads on if they are off. Otherwise, if that was not intended, "+
				"set skerry.disk.full.policy=refuse on the topic, and do not delete records that are unsent.")
	case health.DeletedWithTopic:
		return found("forward-dropped", "Up to "+records+" never reached "+l.Brokers,
			"Topic "+topic+" was deleted before the upstream had confirmed them. The log gives each range.",
			"Before you delete a topic, wait until `skerry status` says that nothing waits.")
	case health.ExpiredOnArrival:
		return found("forward-retention", "Upstream topic "+topic+" may have deleted records as they arrived",
			"It was sent "+records+" older than its retention.",
			"Raise its retention upstream. Then `skerry verify` and `skerry resend` send what it has dropped.")
	case health.UpstreamReplaced:
		return found("forward-topic-replaced", "Upstream topic "+topic+" has been deleted and made again",
			resendEvidence(l),
			"If that was not intended, find out who deleted it. To stop filling it, take the topic out of its section.")
	case health.UpstreamTail:
		return found("forward-tail-lost", "Upstream topic "+topic+" has lost records that it had acknowledged",
			resendEvidence(l),
			"Find out whether the upstream was restored or lost a replica, and run `skerry verify`.")
	default:
		return found("forward-positions-lost", l.Brokers+" has lost this site's positions for its topic "+topic,
			"All that the box still has is sent again, and may arrive twice. "+
				"It cannot tell whether older records are there.",
			"Nothing, if `site` or `positions_topic` was changed. "+
				"Otherwise find out whether the upstream was restored, or who deleted the positions topic.")
	}
}

// skipEffects says what a skipped record can cost, for each coordinator's topic.
var skipEffects = map[string]string{
	topicname.Offsets: "A consumer group may have gone back to older offsets, " +
		"or have lost them and started where auto.offset.reset says.",
	topicname.Transactions: "The producers that it may have been about were fenced, and their transactions aborted.",
	topicname.Share: "A share group may deliver records again, " +
		"and may have lost delayed records that their topic no longer has.",
}

func resendEvidence(l health.Loss) string {
	text := "What the box still has is sent again."
	if l.Kind == health.UpstreamTail {
		text = "What the box still has of them is sent again, and some may arrive twice."
	}
	if l.Records > 0 {
		text += " Up to " + health.Count(l.Records, "older record") + " cannot be."
	}
	return text
}
