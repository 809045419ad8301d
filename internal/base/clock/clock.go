// Package clock is the broker's wall clock, and works out how old a stored time is, even on a box whose clock jumps or
// has not been set.
//
// Code that stores a time takes it from [Clock.Stamp] or [Clock.Now]; such a stored time is called a stamp. Code that
// expires something takes a [Reading], and asks it for the stamp's age. Timers do not need this package, since they
// use the monotonic reading in time.Now.
//
// Age is the time that has really passed, not the difference between two readings of the wall clock. The Clock
// compares the wall clock with the monotonic one whenever it is read, and records each jump, so that a jump ages
// nothing. Its history is a list of eras, each a span of stamps without a jump. Storage persists the history with
// [Clock.Save], and hands it to [Clock.Resume] at the next start.
//
// Only the time for which the broker was stopped cannot be measured. A stop of up to an hour counts at once. A stop of
// up to a year counts once the wall clock has been set and steady for an hour.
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
	// A jump below smallestJump is taken for time that passed.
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
	// wall and stamp are the last reading, and uptime is how long after began it was taken.
	wall, stamp, uptime int64
	changes             uint64
	logged              Doubt
	wasUnset            bool // The clock was unset before the last jump, which therefore set it.
}

// New returns the system's clock, with no history.
func New() *Clock { return Skewed(0) }

// Skewed returns a clock that is off by the given duration from the start. It is for tests.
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

// Stamp returns the time to store for a result of time.Now. Normally that is the wall clock's time, which takes no
// lock. While the wall clock is not set, stamps continue from the last one that was stored before this start.
func (c *Clock) Stamp(t time.Time) int64 {
	if wall := c.Wall(t); wall >= earliest {
		return wall
	}
	return c.Read().Now + time.Until(t).Milliseconds()
}

// Now is the stamp of the present.
func (c *Clock) Now() int64 { return c.Stamp(time.Now()) }

// ForDeadlines returns the time to compare with a deadline that a client has named. It is the wall clock's time, less
// a forward jump that is not trusted yet.
func (c *Clock) ForDeadlines() int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.observe()
	if c.jump > 0 && !c.wasUnset {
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

// Read returns the present moment.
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
	wall, uptime := c.Wall(now), now.Sub(c.began).Milliseconds()
	passed := uptime - c.uptime
	stamp, expected := wall, c.stamp+passed
	if wall < earliest && (c.stamp != c.wall || wall < expected-smallestJump) {
		stamp = max(wall, expected)
	}
	if jump := stamp - expected; max(jump, -jump) >= smallestJump {
		// The jump came at some point since the last reading, so both eras cover that span.
		c.begin(expected, era{first: stamp - passed, offset: c.current().offset + jump})
		c.wasUnset = c.wall < earliest
		c.distrust(stamp, jump)
		c.changes++
		c.log.Warn("the clock jumped; the jump does not count towards retention or expiry", "from", date(expected),
			"to", date(stamp))
	}
	c.wall, c.stamp, c.uptime = wall, stamp, uptime
	if wall >= earliest && c.steady() >= c.trustedFrom {
		c.settle()
	}
	c.logDoubt()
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
	c.jump = 0
	if slices.ContainsFunc(c.eras, func(e era) bool { return e.afterStop }) {
		c.eras = settled(c.eras)
	}
}

// Resume restores the history of the previous process, and must be called before any stamp is made. The argument saved
// is that process's last Save, or empty. lastStamp is the last stamp that it stored after that Save, or 0.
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
		// Either the process ended before it could save a jump, or it was idle for that long. The two cannot be told
		// apart, so the gap is treated as a stop.
		c.begin(last, era{first: lastStamp, offset: c.current().offset + ahead, afterStop: ahead > 0})
		last = lastStamp
	}
	last = max(last, lastStamp)
	c.eras = merged(c.eras)

	now := time.Now()
	c.wall, c.uptime = c.Wall(now), now.Sub(c.began).Milliseconds()
	c.stamp = c.wall
	if c.wall < earliest {
		c.stamp = max(c.wall, last)
	}
	gap := c.stamp - last
	next := era{first: c.stamp, offset: c.current().offset, afterStop: true}
	if c.stamp == last {
		next.first++ // The previous process may have used this stamp.
	}
	jumped := gap > hour || gap < -smallestJump
	if jumped {
		next.offset += gap
	}
	c.begin(last, next)
	switch {
	case jumped && (gap < 0 || gap > year):
		c.distrust(c.stamp, gap)
	case c.trustedFrom <= c.steady(): // Otherwise the probation goes on, so that short uptimes add up.
		c.jump, c.trustedFrom = 0, c.steady()+probation
	}
}

// Changes counts the jumps that the clock has seen since the start. The caller must Save after each one.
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
