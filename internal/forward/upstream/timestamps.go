package upstream

import (
	"math"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"skerry/internal/forward/origin"
)

const (
	// maxTimestamp is the last that kgo can send, since it counts in nanoseconds.
	maxTimestamp = math.MaxInt64 / 1_000_000
	// A record that is closer than leastLimit to the upstream's clock is not refused for its distance from it.
	leastLimit = 5 * time.Second
	// limitMemory is how long a limit is believed, since the upstream's operator may lift it.
	limitMemory = 10 * time.Minute
)

// A Clock estimates the upstream's time from the timestamps that it gives to positions. It is safe for concurrent use.
type Clock struct {
	mu       sync.Mutex
	read, at time.Time
}

// IsAppendTime reports whether the upstream has replaced a record's timestamp.
func IsAppendTime(r *kgo.Record) bool { return r.Attrs.TimestampType() == 1 }

// Note takes the time of a record that was read, which the upstream's clock has at least reached.
func (c *Clock) Note(r *kgo.Record) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if IsAppendTime(r) && (c.at.IsZero() || r.Timestamp.After(c.read.Add(time.Since(c.at)))) {
		c.read, c.at = r.Timestamp, time.Now()
	}
}

// Now returns the upstream's time, or the box's own until a position has been read.
func (c *Clock) Now() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.at.IsZero() {
		return time.Now()
	}
	return c.read.Add(time.Since(c.at))
}

// TimestampLimits are how far from its clock an upstream topic is thought to take timestamps. Zero is no limit.
type TimestampLimits struct {
	ahead, behind time.Duration
	learntAt      time.Time
}

// Learn narrows the limits so that they exclude the likeliest of some refused records, and reports whether it could.
// It halves the distance, so that a drifting clock costs few refusals.
func (l *TimestampLimits) Learn(refused []*kgo.Record, now time.Time) bool {
	var ahead, behind time.Duration
	for _, r := range refused {
		// A timestamp of -1 means none, and is never refused.
		if !origin.IsRedated(r) && r.Timestamp.UnixMilli() != -1 {
			ahead, behind = max(ahead, r.Timestamp.Sub(now)), max(behind, now.Sub(r.Timestamp))
		}
	}
	if time.Since(l.learntAt) > limitMemory {
		*l = TimestampLimits{}
	}
	switch {
	case ahead > leastLimit:
		l.ahead = ahead / 2
	case behind > leastLimit:
		l.behind = behind / 2
	default:
		return false
	}
	l.learntAt = time.Now()
	return true
}

// Exclude reports whether a timestamp must be replaced before its record is sent.
func (l *TimestampLimits) Exclude(timestamp int64, now time.Time) bool {
	if timestamp > maxTimestamp || timestamp < -maxTimestamp {
		return true
	}
	if l.learntAt.IsZero() || timestamp == -1 || time.Since(l.learntAt) > limitMemory {
		return false
	}
	at := time.UnixMilli(timestamp)
	return l.ahead > 0 && at.Sub(now) > l.ahead || l.behind > 0 && now.Sub(at) > l.behind
}
