package idle

import (
	"cmp"
	"math/bits"
	"slices"
	"strings"
	"time"
	"unicode"
)

const (
	// A group that has been used within recentUse probably still is, so it counts as at least an hour old.
	recentUse = time.Minute
	// rankInterval keeps requests from each searching all groups while none can leave.
	rankInterval = time.Second
	// One in queuedShare of the groups that can leave is queued at a time.
	queuedShare = 16
)

// A Queue chooses the groups that leave memory: those that were used for the shortest time, and among them the least
// recently used. So a long-lived group whose consumers are stopped stays in the metrics. The zero Queue is empty.
type Queue struct {
	periods  map[string]*usePeriod
	next     []candidate
	rankedAt time.Time
}

// A usePeriod is the first and the last use of a group.
type usePeriod struct{ first, last time.Time }

type candidate struct {
	id    string
	class int
	last  time.Time
}

// Use notes a change to a group in memory.
func (q *Queue) Use(groupID string, now time.Time) {
	if l := q.periods[groupID]; l != nil {
		l.last = now
		return
	}
	if q.periods == nil {
		q.periods = map[string]*usePeriod{}
	}
	q.periods[strings.Clone(groupID)] = &usePeriod{now, now}
}

// Recover notes a group that has come from the disk. How long it has been in use is not stored, so
// its id has to tell: one made from a random number, the time or a process id has many digits.
func (q *Queue) Recover(groupID string, lastUse time.Time) {
	const generatedDigits, assumedUse = 4, 24 * time.Hour
	q.Use(groupID, lastUse)
	digits := 0
	for _, r := range groupID {
		if unicode.IsDigit(r) {
			digits++
		}
	}
	if digits < generatedDigits {
		q.periods[groupID].first = lastUse.Add(-assumedUse)
	}
}

// Forget notes that a group has left memory.
func (q *Queue) Forget(groupID string) {
	delete(q.periods, groupID)
	q.rankedAt = time.Time{}
}

// Next returns the group that should leave next, among those that can.
func (q *Queue) Next(now time.Time, canLeave func(groupID string) bool) (groupID string, found bool) {
	for {
		if len(q.next) == 0 && now.Sub(q.rankedAt) >= rankInterval {
			q.rank(now, canLeave)
		}
		if len(q.next) == 0 {
			return "", false
		}
		c := q.next[0]
		q.next = q.next[1:]
		if l := q.periods[c.id]; l != nil && l.last.Equal(c.last) && canLeave(c.id) {
			return c.id, true
		}
	}
}

func (q *Queue) rank(now time.Time, canLeave func(groupID string) bool) {
	var all []candidate
	for id, l := range q.periods {
		if !canLeave(id) {
			continue
		}
		// Periods of use within a factor of two count as equal.
		class := bits.Len64(uint64(max(l.last.Sub(l.first), 0) / time.Minute))
		if now.Sub(l.last) < recentUse {
			class = max(class, bits.Len64(uint64(time.Hour/time.Minute)))
		}
		all = append(all, candidate{id, class, l.last})
	}
	slices.SortFunc(all, func(a, b candidate) int { return cmp.Or(a.class-b.class, a.last.Compare(b.last)) })
	q.next, q.rankedAt = slices.Clone(all[:(len(all)+queuedShare-1)/queuedShare]), now
}
