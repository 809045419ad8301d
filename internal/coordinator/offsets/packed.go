package offsets

import "math"

// Packed is a group's offsets in neighbouring partitions of one topic, in the form that an idle group stores.
type Packed struct {
	Topic string
	Data  []byte
}

// Pack returns all of a group's offsets.
func (s *Store) Pack(groupID string) (packed []Packed) {
	if g := s.groups[groupID]; g != nil {
		for _, b := range g.blocks {
			data := b.packed
			if data == nil {
				data = appendPacked(nil, b.partitions)
			}
			packed = append(packed, Packed{b.topic, data})
		}
	}
	return packed
}

// All yields the offsets by partition.
func (p Packed) All(yield func(int32, Position) bool) {
	for partition := range unpacking(p.Data).all {
		if !yield(partition.index, partition.Position) {
			return
		}
	}
}

// CanPack reports whether no open transaction has offsets of a group, and its records take at most maxBytes.
func (s *Store) CanPack(groupID string, maxBytes int) bool {
	g := s.groups[groupID]
	return s.staging.byGroup[groupID] == 0 && (g == nil || g.cost <= maxBytes)
}

// Earliest tells when the first of some offsets may expire, whatever the retention is set to.
type Earliest struct {
	// Since is the earliest time that the broker's retention counts from.
	Since int64
	// These are the times of the first to expire among those with a retention of their own.
	CommittedAt, ExpiresAt int64
}

// Never is the Earliest of no offsets.
var Never = Earliest{Since: math.MaxInt64, ExpiresAt: math.MaxInt64}

// With returns the Earliest of both sets of offsets.
func (e Earliest) With(other Earliest) Earliest {
	if other.ExpiresAt < e.ExpiresAt {
		e.CommittedAt, e.ExpiresAt = other.CommittedAt, other.ExpiresAt
	}
	e.Since = min(e.Since, other.Since)
	return e
}

// Earliest covers a group's offsets. It takes idleSince as Expired does.
func (s *Store) Earliest(groupID string, idleSince int64) Earliest {
	earliest := Never
	for _, p := range s.All(groupID) {
		if p.ExpiresAt == NoExpiry {
			earliest.Since = min(earliest.Since, max(p.CommittedAt, idleSince))
		} else {
			earliest = earliest.With(Earliest{Since: Never.Since, CommittedAt: p.CommittedAt, ExpiresAt: p.ExpiresAt})
		}
	}
	return earliest
}

// Reached reports whether one of the offsets may have expired.
func (r *Retention) Reached(e Earliest) bool {
	return e.Since != Never.Since && r.expired(Position{CommittedAt: e.Since, ExpiresAt: NoExpiry}, 0) ||
		e.ExpiresAt != Never.ExpiresAt && r.expired(Position{CommittedAt: e.CommittedAt, ExpiresAt: e.ExpiresAt}, 0)
}
