package offsets

import "time"

// A clock that shows a time before earliestPlausible has not been set: a box
// without a battery boots in 1970, or on its firmware's build date.
var earliestPlausible = time.Date(2025, time.January, 1, 0, 0, 0, 0, time.UTC).UnixMilli()

// largestDrift is the most that the wall clock may gain between two readings
// and still be believed.
const largestDrift = time.Hour

// Retention decides when offsets expire. Time that the wall clock skipped does
// not count, so that setting the clock deletes nothing.
type Retention struct {
	Period time.Duration

	// All in Unix milliseconds.
	now     int64
	setAt   int64 // the first plausible reading
	leaptAt int64 // the reading after the last leap from a plausible time

	uptime time.Duration
}

// Advance takes a reading of the wall clock and of a monotonic one.
func (r *Retention) Advance(now time.Time, uptime time.Duration) {
	wall := now.UnixMilli()
	if r.now >= earliestPlausible && wall-r.now > (uptime-r.uptime+largestDrift).Milliseconds() {
		r.leaptAt = wall
	}
	if r.now < earliestPlausible && wall >= earliestPlausible {
		r.setAt = wall
	}
	r.leaptAt, r.setAt = min(r.leaptAt, wall), min(r.setAt, wall)
	r.now, r.uptime = wall, uptime
}

func (r *Retention) expired(p Position, idleSince int64) bool {
	period, since := r.Period.Milliseconds(), r.believe(p.CommittedAt)
	switch {
	case p.ExpiresAt != NoExpiry:
		period = p.ExpiresAt - p.CommittedAt
	case idleSince != 0:
		since = max(since, r.believe(idleSince))
	}
	return r.now-since >= period
}

// Outlived reports whether the period has passed since a time in Unix milliseconds.
func (r *Retention) Outlived(stamp int64) bool {
	return r.now-r.believe(stamp) >= r.Period.Milliseconds()
}

// believe returns the time from which the age of a timestamp can be trusted.
func (r *Retention) believe(stamp int64) int64 {
	if stamp < earliestPlausible {
		stamp = max(stamp, r.setAt)
	}
	return max(stamp, r.leaptAt)
}

// Expired returns the keys of a group's offsets that have outlived their
// retention, and whether any others remain. Retention counts from the commit
// or from idleSince (Unix milliseconds, or 0), whichever is later. Offsets in a
// topic that is in use, and those in an open transaction, never expire.
func (s *Store) Expired(r *Retention, groupID string, idleSince int64, inUse func(topic string) bool) (keys []Key, othersRemain bool) {
	for key, p := range s.All(groupID) {
		if r.expired(p, idleSince) && !inUse(key.Topic) && !s.IsStaged(key) {
			keys = append(keys, key)
		} else {
			othersRemain = true
		}
	}
	return keys, othersRemain || s.staging.byGroup[groupID] > 0
}
