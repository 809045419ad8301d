package clock

import "time"

// Doubt is the reason that the wall clock is distrusted. It is empty if the clock is trusted.
type Doubt string

const (
	// Unset means that the clock shows a time before 2025.
	Unset Doubt = "unset"
	// Jumped means that the clock has lately been stepped, or showed an unlikely time at the start.
	Jumped Doubt = "jumped"
	// Stopped means that, by the clock, the broker was stopped for more than an hour.
	Stopped Doubt = "stopped"
)

// Status says what the wall clock shows, and whether it is trusted.
type Status struct {
	Shows time.Time
	Doubt Doubt
	// Jump is the step that is on probation.
	Jump time.Duration
	// Uncounted is the time stopped that will count towards ages after TrustedIn, if the clock is set and holds steady.
	Uncounted, TrustedIn time.Duration
}

// Status returns the present state.
func (c *Clock) Status() Status {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.observe()
	return c.status()
}

func (c *Clock) status() Status {
	s := Status{Shows: time.UnixMilli(c.wall), Jump: span(c.jump)}
	if wait := c.trustedFrom - c.steady(); wait > 0 && len(c.eras) > 1 {
		counted := settled(c.eras)
		s.Uncounted, s.TrustedIn = span(c.current().offset-counted[len(counted)-1].offset), span(wait)
	}
	switch {
	case c.wall < earliest:
		s.Doubt = Unset
	case c.jump != 0:
		s.Doubt = Jumped
	case s.Uncounted > 0:
		s.Doubt = Stopped
	default:
		s.TrustedIn = 0
	}
	return s
}

// logDoubt logs each change of doubt.
func (c *Clock) logDoubt() {
	s := c.status()
	if s.Doubt == c.logged {
		return
	}
	const meanwhile = "retention and expiry count only the time that the broker runs"
	c.logged = s.Doubt
	switch s.Doubt {
	case Unset:
		c.log.Warn("the clock is not set; until it is, "+meanwhile+", and producers' timestamps are not checked",
			"shows", date(c.wall))
	case Jumped:
		c.log.Warn("the clock is distrusted after a jump; "+meanwhile, "shows", date(c.wall), "jump",
			s.Jump.Round(time.Second), "for", s.TrustedIn.Round(time.Second))
	case Stopped:
		c.log.Info("the clock says that the broker was stopped for long; until it has held steady, "+meanwhile,
			"stopped", s.Uncounted.Round(time.Second), "for", s.TrustedIn.Round(time.Second))
	default:
		c.log.Info("the clock is trusted again", "shows", date(c.wall))
	}
}

// span converts milliseconds to a Duration. It saturates, as a Duration holds only 292 years.
func span(millis int64) time.Duration { return time.UnixMilli(millis).Sub(time.UnixMilli(0)) }
