package offsets

import (
	"time"

	"skerry/internal/base/clock"
)

// Retention decides which offsets have expired at one moment.
type Retention struct {
	Period time.Duration
	Now    clock.Reading
}

func (r *Retention) expired(p Position, idleSince int64) bool {
	age := r.Now.Age(p.CommittedAt)
	switch {
	case p.ExpiresAt != NoExpiry:
		return age >= p.ExpiresAt-p.CommittedAt
	case idleSince != 0:
		age = min(age, r.Now.Age(idleSince))
	}
	return age >= r.Period.Milliseconds()
}

// Expired returns the keys of a group's offsets that have outlived their
// retention, and whether any others remain. Retention counts from the commit
// or from idleSince (Unix milliseconds, or 0), whichever is later. Offsets in a
// topic that is in use, and those in an open transaction, never expire.
func (s *Store) Expired(
	r *Retention, groupID string, idleSince int64, inUse func(topic string) bool,
) (keys []Key, othersRemain bool) {
	for key, p := range s.All(groupID) {
		if r.expired(p, idleSince) && !inUse(key.Topic) && !s.IsStaged(key) {
			keys = append(keys, key)
		} else {
			othersRemain = true
		}
	}
	return keys, othersRemain || s.staging.byGroup[groupID] > 0
}
