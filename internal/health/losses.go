package health

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"skerry/internal/base/clip"
)

// A loss is a warning for LossWarning after it last grew, and then a notice until LossMemory.
const (
	LossWarning = 24 * time.Hour
	LossMemory  = 7 * 24 * time.Hour
)

// LossKind says how records were lost. Its values are stored.
type LossKind string

// The kinds of loss.
const (
	DroppedForRoom    LossKind = "dropped_for_room"
	LostByGroup       LossKind = "lost_by_group"
	LostByQueue       LossKind = "lost_by_queue"
	DeletedUnsent     LossKind = "deleted_unsent"
	DeletedWithTopic  LossKind = "deleted_with_topic"
	ExpiredOnArrival  LossKind = "expired_on_arrival"
	UpstreamReplaced  LossKind = "upstream_topic_replaced"
	UpstreamTail      LossKind = "upstream_tail_lost"
	UpstreamPositions LossKind = "upstream_positions_lost"
)

// LossKey is what the losses that are added up have in common.
type LossKey struct {
	Kind LossKind `json:"kind"`
	// Subject is the group or the [[forward]] section, and Brokers are that section's.
	Subject string `json:"subject,omitempty"`
	Brokers string `json:"brokers,omitempty"`
	// Topic is the upstream's if the loss was there.
	Topic string `json:"topic,omitempty"`
}

// Loss is one that the broker remembers across restarts.
type Loss struct {
	LossKey
	// Records counts offsets. Of a loss upstream, those are the ones that the box could not send again.
	Records    int64   `json:"records"`
	AgeSeconds float64 `json:"age_seconds"`
}

// lossRule has a rule report the losses of some kinds, so that many of one kind do not hide another.
func lossRule(kinds ...LossKind) func(*Facts) []Finding {
	return func(f *Facts) (findings []Finding) {
		for _, l := range f.Losses {
			if !slices.Contains(kinds, l.Kind) || f.leavesOut(l) {
				continue
			}
			finding := l.describe()
			finding.Subject, finding.Severity = l.Subject, Warning
			if l.Kind == DroppedForRoom || l.AgeSeconds >= LossWarning.Seconds() {
				finding.Severity = Notice
			}
			finding.Evidence = append(finding.Evidence, "That last happened "+Seconds(l.AgeSeconds)+" ago.")
			findings = append(findings, finding)
		}
		return findings
	}
}

// QueueLoss is the key of a share group's losses.
func QueueLoss(group string) LossKey {
	return LossKey{Kind: LostByQueue, Subject: strings.ToValidUTF8(clip.Text(group), "?")}
}

// GroupLoss is the key of a consumer group's losses in a topic.
func GroupLoss(group, topic string) LossKey {
	return LossKey{Kind: LostByGroup, Subject: QueueLoss(group).Subject, Topic: topic}
}

// leavesOut is true of a share group that has been deleted, and of a loss that goes on and has its own finding.
func (f *Facts) leavesOut(l Loss) bool {
	switch {
	case l.Kind == LostByQueue:
		return !slices.ContainsFunc(f.Survey.Queues, func(q Queue) bool { return QueueLoss(q.Name) == l.LossKey })
	case l.Kind == ExpiredOnArrival && f.Forwarding != nil:
		expiring := func(t UpstreamTopic) bool { return t.Topic == l.Topic && t.ExpiredRecords > 0 }
		return slices.ContainsFunc(f.Forwarding.Routes, func(r Route) bool {
			return r.Name == l.Subject && slices.ContainsFunc(r.UpstreamTopics, expiring)
		})
	}
	return false
}

func (l Loss) describe() Finding {
	found := func(rule, what, evidence, advice string) Finding {
		return Finding{Rule: rule, What: what, Evidence: []string{evidence}, Advice: advice}
	}
	records, topic := Count(l.Records, "record"), quote(l.Topic)
	switch l.Kind {
	case DroppedForRoom:
		return found("records-dropped", has(records, uint64(l.Records))+" been dropped to make room on the disk",
			"They were the oldest of topic "+topic+". The broker's log names each range.",
			"The topic has skerry.disk.full.policy=drop_oldest. "+
				"To keep more, give the broker more room, or other topics a shorter retention.")
	case LostByGroup:
		return found("group-lost", fmt.Sprintf("Group %s has lost %s of topic %s", quote(l.Subject), records, topic),
			"Retention, DeleteRecords or a full disk removed them before the group had committed them, "+
				"and it has gone on from there. The log gives the offsets.",
			"Raise the topic's retention, or keep the group's consumers running.")
	case LostByQueue:
		return found("queue-lost", fmt.Sprintf("Share group %s has lost %s", quote(l.Subject), records),
			"Retention or DeleteRecords removed them before the group had finished them, and the log gives the offsets. "+
				"Or damage to the disk has cost them.",
			"Raise the topic's retention, add consumers, or delete the group if it is no longer used.")
	case DeletedUnsent:
		return found("forward-dropped", records+" never reached "+l.Brokers,
			"They were deleted from topic "+topic+" before their turn came, or were lost with the disk that a restore replaced. "+
				"The log gives each range.",
			"After a restore, turn the topic's uploads on if they are off. Otherwise, if that was not meant, "+
				"set skerry.disk.full.policy=refuse on the topic, and do not delete records that are unsent.")
	case DeletedWithTopic:
		return found("forward-dropped", "Up to "+records+" never reached "+l.Brokers,
			"Topic "+topic+" was deleted before the upstream had confirmed them. The log gives each range.",
			"Before you delete a topic, wait until `skerry status` says that nothing waits.")
	case ExpiredOnArrival:
		return found("forward-retention", "Upstream topic "+topic+" may have deleted records as they arrived",
			"It was sent "+records+" older than its retention.",
			"Raise its retention upstream. Then `skerry verify` and `skerry resend` send what it has dropped.")
	case UpstreamReplaced:
		return found("forward-topic-replaced", "Upstream topic "+topic+" has been deleted and made again", l.resent(),
			"If that was not meant, find out who deleted it. To stop filling it, take the topic out of its section.")
	case UpstreamTail:
		return found("forward-tail-lost", "Upstream topic "+topic+" has lost records that it had acknowledged", l.resent(),
			"Find out whether the upstream was restored or lost a replica, and run `skerry verify`.")
	default:
		return found("forward-positions-lost", l.Brokers+" has lost this site's positions for its topic "+topic,
			"All that the box still has is sent again, and may arrive twice. It cannot tell whether older records are there.",
			"Nothing, if `site` or `positions_topic` was changed. "+
				"Otherwise find out whether the upstream was restored, or who deleted the positions topic.")
	}
}

func (l Loss) resent() string {
	text := "What the box still has is sent again."
	if l.Kind == UpstreamTail {
		text = "What the box still has of them is sent again, and some may arrive twice."
	}
	if l.Records > 0 {
		text += " Up to " + Count(l.Records, "older record") + " cannot be."
	}
	return text
}
