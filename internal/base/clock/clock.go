// Package clock is the broker's wall clock, and the judge of how old a stored time is.
//
// Timers do not need it: they use the monotonic reading in time.Now. Whatever
// stores a time takes it from Stamp or Now, and whatever expires asks a Reading.
//
// Age is time that has passed, not the difference of two readings. The clock
// notes each jump of the wall clock, and a jump ages nothing. Only the time that
// the broker was stopped cannot be measured. Up to an hour of it counts at once.
// Up to a year counts once the wall clock has been set and steady for an hour.
package clock

import (
	"log/slog"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// All times and spans in this package are in milliseconds.
const (
	minute = 60_000
	hour   = 60 * minute
	day    = 24 * hour
	year   = 366 * day

	// A clock that shows less than earliest has not been set: a box without a
	// battery boots in 1970, or on its firmware's build date. It is 1 January 2025.
	earliest = 1_735_689_600_000
	// A smaller jump than this is taken for time that passed.
	smallestJump = minute
	// probation is how long the clock is distrusted after a jump, and farProbation after one of over a year ahead.
	probation, farProbation = hour, 7 * day
)

// A Clock is safe for concurrent use. It serves one store at a time.
type Clock struct {
	skew atomic.Int64

	mu  sync.Mutex
	log *slog.Logger
	history
	began time.Time // a monotonic origin
	// wall and stamp are the last reading, which was taken ran after began.
	wall, stamp, ran int64
	changes          uint64
	logged           Doubt
	wasUnset         bool // before the last jump, which therefore set it
}

// New returns the system's clock, with no history.
func New() *Clock { return Skewed(0) }

// Skewed returns a clock that is off by so much from the start, for tests.
func Skewed(by time.Duration) *Clock {
	c := &Clock{began: time.Now(), log: slog.New(slog.DiscardHandler)}
	c.Step(by)
	c.wall = c.Wall(c.began)
	c.stamp, c.eras = c.wall, []era{{first: c.wall, last: c.wall}}
	return c
}

// Step sets this clock forward or back, as an operator or NTP does the system's. It is for tests.
func (c *Clock) Step(by time.Duration) { c.skew.Add(by.Milliseconds()) }

// Wall is what the box's clock showed at a result of time.Now, right or wrong.
func (c *Clock) Wall(t time.Time) int64 { return t.UnixMilli() + c.skew.Load() }

// Stamp is the time to store for a result of time.Now. It is the wall clock's,
// at no further cost, unless that is not set: stamps then go on from the last run's.
func (c *Clock) Stamp(t time.Time) int64 {
	if wall := c.Wall(t); wall >= earliest {
		return wall
	}
	return c.Read().Now + time.Until(t).Milliseconds()
}

// Now is the stamp of the present.
func (c *Clock) Now() int64 { return c.Stamp(time.Now()) }

// ForDeadlines is the time against which to hold a deadline that a client has
// named. It is the wall clock's, less a jump ahead that is still on probation.
func (c *Clock) ForDeadlines() int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.observe(); c.jump > 0 && !c.wasUnset {
		return c.wall - c.jump
	}
	return c.wall
}

// Widen relaxes limits on how far a client's timestamp may lie before and after
// the present, by as much as this clock may be wrong. An unset clock sets no limits.
func (c *Clock) Widen(before, after int64) (int64, int64) {
	if c.Wall(time.Now()) < earliest {
		return math.MaxInt64, math.MaxInt64
	}
	r := c.Read()
	behind, ahead := r.slack(r.eras[len(r.eras)-1])
	return before + min(ahead, math.MaxInt64-before), after + min(behind, math.MaxInt64-after)
}

// Read returns the present.
func (c *Clock) Read() Reading {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.observe()
	return Reading{Now: c.stamp, eras: c.eras, last: c.stamp, steady: c.steady()}
}

// At returns the moment of a stamp, which stays that moment if the clock has since jumped.
func (c *Clock) At(stamp int64) Reading {
	r := c.Read()
	r.Now, r.steady = stamp, stamp-r.eraOf(stamp).offset
	return r
}

func (c *Clock) steady() int64 { return c.stamp - c.current().offset }

// observe compares the wall clock with the monotonic one.
func (c *Clock) observe() {
	now := time.Now()
	wall, ran := c.Wall(now), now.Sub(c.began).Milliseconds()
	passed := ran - c.ran
	stamp, expected := wall, c.stamp+passed
	if wall < earliest && (c.stamp != c.wall || wall < expected-smallestJump) {
		stamp = max(wall, expected)
	}
	if jump := stamp - expected; max(jump, -jump) >= smallestJump {
		// It came at some point since the last reading, so both eras cover that span.
		c.begin(expected, era{first: stamp - passed, offset: c.current().offset + jump})
		c.wasUnset = c.wall < earliest
		c.distrust(stamp, jump)
		c.changes++
		c.log.Warn("the clock jumped; the jump does not count towards retention or expiry", "from", date(expected), "to", date(stamp))
	}
	c.wall, c.stamp, c.ran = wall, stamp, ran
	if wall >= earliest && c.steady() >= c.trustedFrom {
		c.settle()
	}
	c.announce()
}

func (c *Clock) distrust(stamp, jump int64) {
	wait := int64(probation)
	if jump > year && stamp-jump >= earliest {
		wait = farProbation
	}
	c.jump, c.trustedFrom = jump, stamp-c.current().offset+wait
}

// settle counts the time that the broker was stopped, now that the clock is trusted.
func (c *Clock) settle() {
	if c.jump = 0; slices.ContainsFunc(c.eras, func(e era) bool { return e.afterStop }) {
		c.eras = settled(c.eras)
	}
}

// Resume takes over from an earlier run, before any stamp is made. Saved is that
// run's last Save, or empty, and lastStamp is the last one that it stored since, or 0.
func (c *Clock) Resume(saved []byte, lastStamp int64, log *slog.Logger) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.log = log
	if h, ok := decodeHistory(saved); ok {
		c.history = h
		c.resume(lastStamp)
	}
	c.observe()
}

func (c *Clock) resume(lastStamp int64) {
	last := c.current().last
	if ahead := lastStamp - last; lastStamp != 0 && (ahead < -smallestJump || ahead > hour) {
		// The run ended before it could save a jump. Or it was idle for that long, so this is judged as a stop is.
		c.begin(last, era{first: lastStamp, offset: c.current().offset + ahead, afterStop: ahead > 0})
		last = lastStamp
	}
	last = max(last, lastStamp)
	c.eras = merged(c.eras)

	now := time.Now()
	c.wall, c.ran = c.Wall(now), now.Sub(c.began).Milliseconds()
	if c.stamp = c.wall; c.wall < earliest {
		c.stamp = max(c.wall, last)
	}
	gap := c.stamp - last
	next := era{first: c.stamp, offset: c.current().offset, afterStop: true}
	if c.stamp == last {
		next.first++ // that stamp is the last run's
	}
	jumped := gap > hour || gap < -smallestJump
	if jumped {
		next.offset += gap
	}
	c.begin(last, next)
	switch {
	case jumped && (gap < 0 || gap > year):
		c.distrust(c.stamp, gap)
	case c.trustedFrom <= c.steady(): // or else the probation goes on, so that short runs add up
		c.jump, c.trustedFrom = 0, c.steady()+probation
	}
}

// Changes counts the jumps that the clock has seen in this run. After each, it has to be saved.
func (c *Clock) Changes() uint64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.observe()
	return c.changes
}

// Save returns what Resume needs.
func (c *Clock) Save() []byte {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.observe()
	return c.encode(c.stamp)
}

func date(millis int64) string { return time.UnixMilli(millis).UTC().Format(time.RFC3339) }

// IsSet reports whether a time can be from a clock that has been set.
func IsSet(millis int64) bool { return millis >= earliest }
