package health

import (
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
	StateSkipped      LossKind = "state_skipped"
	DeletedUnsent     LossKind = "deleted_unsent"
	DeletedWithTopic  LossKind = "deleted_with_topic"
	ExpiredOnArrival  LossKind = "expired_on_arrival"
	UpstreamReplaced  LossKind = "upstream_topic_replaced"
	UpstreamTail      LossKind = "upstream_tail_lost"
	UpstreamPositions LossKind = "upstream_positions_lost"
)

// LossKey identifies a loss. Losses with the same key are added up.
type LossKey struct {
	Kind LossKind `json:"kind"`
	// Subject is the group or the [[forward]] section, and Brokers are that section's.
	Subject string `json:"subject,omitempty"`
	Brokers string `json:"brokers,omitempty"`
	// Topic is the upstream's if the loss was there.
	Topic string `json:"topic,omitempty"`
}

// Loss is a loss of records, which the broker remembers across restarts.
type Loss struct {
	LossKey
	// Records counts the lost offsets. For a loss upstream, it counts only those that the box could not send again.
	Records    int64   `json:"records"`
	AgeSeconds float64 `json:"age_seconds"`
}

// QueueLoss is the key of a share group's losses.
func QueueLoss(group string) LossKey {
	return LossKey{Kind: LostByQueue, Subject: strings.ToValidUTF8(clip.Text(group), "?")}
}

// GroupLoss is the key of a consumer group's losses in a topic.
func GroupLoss(group, topic string) LossKey {
	return LossKey{Kind: LostByGroup, Subject: QueueLoss(group).Subject, Topic: topic}
}
