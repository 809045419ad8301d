package health

import (
	"fmt"
)

// Forwarding is the state of the [[forward]] sections.
type Forwarding struct {
	Routes []Route `json:"forwards"`
	// SetAside counts the records that an upstream refused, until somebody deletes them.
	SetAside int64    `json:"set_aside_records"`
	Orphans  []Orphan `json:"no_longer_forwarded,omitempty"`
}

// Orphan is a topic that no [[forward]] section sends to its upstream topic any more. Retention keeps its unsent
// records for SecondsLeft.
type Orphan struct {
	Topic         string  `json:"topic"`
	UpstreamTopic string  `json:"upstream_topic"`
	Broker        string  `json:"broker"`
	UnsentRecords int64   `json:"unsent_records"`
	SecondsLeft   float64 `json:"kept_for_seconds"`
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
	// UnconfirmedRecords were deleted before the upstream had confirmed them. The upstream's next response tells
	// whether they are lost.
	UnconfirmedRecords int64 `json:"deleted_unconfirmed_records,omitempty"`
	// UnmatchedRecords counts the records that the filter has seen, for as long as it has matched none.
	UnmatchedRecords int64 `json:"unmatched_records,omitempty"`
	// WithheldTombstones lacked the filter's header. WithheldBacklog were waiting to be sent when the filter changed.
	// Each count ends a day after its last record, or with a restart.
	WithheldTombstones int64 `json:"withheld_tombstones,omitempty"`
	WithheldBacklog    int64 `json:"withheld_backlog_records,omitempty"`

	// The backlog is the records that have not been read yet, of which a filter may send only some. BacklogBytes is
	// their size as stored.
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

	// Proof is the latest check that the upstream really has this box's records, up to the stored positions.
	Proof Proof `json:"proof"`
	// GivenUp names a topic with records that the last verification missed upstream, and that are known to be unsent.
	GivenUp string `json:"given_up,omitempty"`
	// SharedName means that another live box forwards under this site's name.
	SharedName bool `json:"shared_name,omitempty"`
	// Diverged means that the upstream has records of this site that this data directory never had.
	Diverged       bool            `json:"diverged,omitempty"`
	UpstreamTopics []UpstreamTopic `json:"upstream_topics,omitempty"`
}

// UpstreamTopic is a topic on the upstream that may not keep records as they were sent.
type UpstreamTopic struct {
	Topic string `json:"topic"`
	// Shortfall says how the topic keeps less than its source. Hidden means that the upstream user may not read the
	// topic's settings.
	Shortfall string `json:"shortfall,omitempty"`
	Hidden    bool   `json:"hidden,omitempty"`
	// AppendTime means that the upstream replaces every timestamp with its own.
	AppendTime bool `json:"append_time,omitempty"`
	// ExpiredRecords were past its retention when they were sent. RedatedRecords were sent with another timestamp.
	ExpiredRecords int64 `json:"expired_records,omitempty"`
	RedatedRecords int64 `json:"redated_records,omitempty"`
}

// Resent is the result of `skerry resend`.
type Resent struct {
	Sent    int64 `json:"sent_records"`
	Refused int64 `json:"refused_records"`
	// Outdated were given up, since a compacted upstream topic has a newer record of their key.
	Outdated int64 `json:"outdated_records"`
	// Reason is the upstream's reason for the last refusal.
	Reason string `json:"reason,omitempty"`
}

// StuckTopic is a topic that cannot be forwarded, though the route's other topics can.
type StuckTopic struct {
	Topic   string `json:"topic"`
	Problem string `json:"problem"`
}

// Backlog describes the backlog for people.
func (r Route) Backlog() string {
	if r.BacklogRecords == 0 {
		return "nothing waits"
	}
	text := fmt.Sprintf("%s (%s) to send, the oldest %s old",
		Count(r.BacklogRecords, "record"), Bytes(r.BacklogBytes), Seconds(r.BacklogSeconds))
	if r.SecondsUntilDrained != nil {
		text += ", drained in about " + Seconds(*r.SecondsUntilDrained)
	}
	return text
}
