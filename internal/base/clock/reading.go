package clock

import (
	"math"
	"slices"
)

// A record that seems older than this on arrival has a wrong timestamp, or met a broker with a wrong clock.
const oldestArrival = 10 * year

// A Reading is one moment, from which ages are judged.
type Reading struct {
	// Now is the moment's stamp.
	Now int64

	eras   []era
	last   int64 // of the current era
	steady int64
}

// Exactly returns a Reading of a clock that has never jumped.
func Exactly(stamp int64) Reading {
	return Reading{Now: stamp, eras: []era{{first: stamp}}, last: stamp, steady: stamp}
}

// Age is the time that has passed since the broker made a stamp.
func (r Reading) Age(stamp int64) int64 { return r.steady - (stamp - r.eraOf(stamp).offset) }

// Reached reports whether a deadline has come. The broker must have set it to a stamp plus period.
func (r Reading) Reached(deadline, period int64) bool { return r.Age(deadline-period) >= period }

// RecordAge returns the age of a record, given its producer's timestamp (or -1) and the stamp of its arrival. The age
// is the time since the arrival, plus how old the record certainly was by then. So a timestamp in the future, or from
// a clock that was not set, counts as the time of arrival.
func (r Reading) RecordAge(timestamp, arrived int64) int64 {
	if timestamp < EarliestBelieved(arrived) {
		return r.Age(arrived)
	}
	_, ahead := r.slack(r.eraOf(arrived))
	return r.Age(arrived) + max(arrived-timestamp-ahead, 0)
}

// EarliestBelieved is the earliest timestamp that can be right for a record that arrived at a stamp.
func EarliestBelieved(arrived int64) int64 { return max(earliest, arrived-oldestArrival) }

// slack returns how far the clock may have been behind or ahead during an era, going by the jumps.
func (r Reading) slack(of era) (behind, ahead int64) {
	for _, e := range r.eras {
		behind, ahead = max(behind, e.offset-of.offset), max(ahead, of.offset-e.offset)
	}
	return behind, ahead
}

// eraOf finds the era that holds a stamp, or else the nearest. Where a step back
// has made two overlap, it takes the later, so that nothing seems older than it is.
func (r Reading) eraOf(stamp int64) (found era) {
	nearest := int64(math.MaxInt64)
	for i, e := range slices.Backward(r.eras) {
		if i == len(r.eras)-1 {
			e.last = r.last
		}
		if distance := max(e.first-stamp, stamp-e.last, 0); distance < nearest {
			found, nearest = e, distance
			if distance == 0 {
				break
			}
		}
	}
	return found
}
