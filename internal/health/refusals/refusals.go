// Package refusals remembers which clients were refused at a limit, or failed to read or write, so that doctor can name
// them.
//
// A [Tracker] classifies the error codes in responses, so it also notices a limit or a fault that has no rule of its
// own. It keeps only the latest refusal for each API and code, in memory, behind one mutex.
package refusals

import (
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/base/clip"
	"skerry/internal/base/loglimit"
	"skerry/internal/health"
)

const (
	remembered = 24 * time.Hour
	// logInterval is the least time between two lines about one API and code, since clients retry at will.
	logInterval = time.Minute
	maxListed   = 10
)

// Client identifies a refused client. Its ID is empty if it has sent no request.
type Client struct{ ID, Host string }

// Tracker is safe for concurrent use. A nil Tracker remembers nothing.
type Tracker struct {
	log *slog.Logger

	mu     sync.Mutex
	latest map[key]*entry
}

// key holds nothing that a client chose, so the map stays small.
type key struct{ api, code string }

type entry struct {
	health.Refusal
	lines loglimit.Limiter
}

// NewTracker returns a Tracker that also logs each kind of refusal, once a minute at most.
func NewTracker(log *slog.Logger) *Tracker { return &Tracker{log: log, latest: map[key]*entry{}} }

// Answered notes an error code in a response, if it means a limit or a failed read. The message may be nil.
func (t *Tracker) Answered(who Client, api kmsg.Key, code int16, message *string) {
	cause := causeOf(api, code)
	if t == nil || cause == "" {
		return
	}
	kind := kerr.TypedErrorForCode(code)
	refusal := health.Refusal{Cause: cause, API: api.Name(), Code: kind.Message}
	if message != nil && *message != kind.Description {
		refusal.Message = *message
	}
	if refusal, due := t.note(who, refusal); due {
		t.log.Warn("refusing a client", "client_id", refusal.ClientID, "client", who.Host,
			"api", refusal.API, "code", refusal.Code, "message", refusal.Message, "times", refusal.Count)
	}
}

// Closed notes a connection that was closed at a limit. Its caller logs that.
func (t *Tracker) Closed(host, reason string) {
	if t != nil {
		t.note(Client{Host: host}, health.Refusal{Cause: health.AtLimit, Message: reason})
	}
}

func (t *Tracker) note(who Client, r health.Refusal) (noted health.Refusal, logDue bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	e := t.latest[key{r.API, r.Code}]
	if e == nil {
		e = &entry{lines: loglimit.Limiter{Interval: logInterval}}
		t.latest[key{r.API, r.Code}] = e
	}
	r.Time, r.Count, r.ClientID, r.Host = time.Now(), e.Count+1, clip.Text(who.ID), who.Host
	e.Refusal = r
	return r, e.lines.Allow()
}

// Recent returns the latest refusal of each kind within a day, the newest first.
func (t *Tracker) Recent() (recent []health.Refusal) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, e := range t.latest {
		if time.Since(e.Time) < remembered {
			recent = append(recent, e.Refusal)
		}
	}
	slices.SortFunc(recent, func(a, b health.Refusal) int { return b.Time.Compare(a.Time) })
	return recent[:min(len(recent), maxListed)]
}

// causeOf is empty for the codes that are part of the protocol's ordinary flow, or a client's own mistake.
func causeOf(api kmsg.Key, code int16) health.RefusalCause {
	reads := api == kmsg.Fetch || api == kmsg.ShareFetch || api == kmsg.ListOffsets
	switch kerr.TypedErrorForCode(code) {
	case kerr.KafkaStorageError, kerr.UnknownServerError:
		if reads {
			return health.FailedRead
		}
		return health.FailedWrite
	case kerr.CorruptMessage:
		if reads {
			return health.FailedRead
		}
	case kerr.PolicyViolation:
		if api != kmsg.DeleteTopics && api != kmsg.DeleteACLs { // Deleting meets rules, but no bound on state.
			return health.AtLimit
		}
	case kerr.InvalidRequest:
		if api == kmsg.OffsetFetch || api == kmsg.DescribeGroups { // The answer would be too large.
			return health.AtLimit
		}
	case kerr.GroupMaxSizeReached, kerr.InvalidCommitOffsetSize, kerr.OffsetMetadataTooLarge,
		kerr.ThrottlingQuotaExceeded, kerr.ShareSessionLimitReached, kerr.MessageTooLarge, kerr.RecordListTooLarge:
		return health.AtLimit
	case kerr.InvalidReplicationFactor:
		return health.TooManyReplicas
	}
	return ""
}
