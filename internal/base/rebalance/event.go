// Package rebalance remembers why groups rebalanced. It lives in memory, has no
// clock, and is not safe for concurrent use. Its types are also the JSON that
// the admin port serves.
package rebalance

import "time"

// A Cause is a kind of event that makes a group rebalance.
type Cause string

// The causes.
const (
	Joined              Cause = "joined"
	Rejoined            Cause = "asked for a rebalance"
	Restarted           Cause = "restarted"
	Left                Cause = "left"
	Paused              Cause = "left, keeping its partitions" // a static member that means to return
	SessionExpired      Cause = "session expired"
	MissedRejoin        Cause = "missed the rejoin deadline"
	MissedSync          Cause = "did not collect its assignment"
	MissedRevocation    Cause = "did not give up its partitions in time"
	SubscriptionChanged Cause = "subscription changed"
	AssignorChanged     Cause = "assignor changed"
	TopicsChanged       Cause = "topics or partitions changed"
	Upgraded            Cause = "moved to the consumer protocol"
	Downgraded          Cause = "moved to the classic protocol"
	NotStored           Cause = "assignment could not be stored"
	OverLimit           Cause = "group is over a limit"
)

// An Event began a rebalance or prolonged one.
type Event struct {
	Time  time.Time `json:"time"`
	Cause Cause     `json:"cause"`
	Member
	Reason string `json:"client_reason,omitempty"` // the member's own words
	// SlowPoll is set if the member exceeded max.poll.interval.ms. A later event can show that.
	SlowPoll Evidence `json:"exceeded_max_poll_interval,omitempty"`
}

// A Member is who an event is about. It is zero for an event of the whole group.
type Member struct {
	ID         string `json:"member_id,omitempty"`
	InstanceID string `json:"instance_id,omitempty"`
	ClientID   string `json:"client_id,omitempty"`
	Host       string `json:"host,omitempty"`
	// MaxPollMillis is the rebalance timeout, which consumers take from max.poll.interval.ms.
	MaxPollMillis int64 `json:"max_poll_interval_ms,omitempty"`

	Connection uint64    `json:"-"` // the one that it joined on, or 0
	Since      time.Time `json:"-"` // when it joined
}
