package storage

import "time"

// schedule holds the tickers whose periods are among the Options.
type schedule struct{ retention, cleaner, producers *time.Ticker }

func newSchedule(o Options) schedule {
	return schedule{time.NewTicker(o.RetentionInterval), time.NewTicker(o.CleanerInterval), time.NewTicker(o.ProducerInterval)}
}

// Retime puts the durations and the budget among the options into effect, and ignores the rest.
func (s *Store) Retime(next Options) {
	next = next.withDefaults()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.options.CommitDelay, s.options.ProducerExpiry = next.CommitDelay, next.ProducerExpiry
	s.options.DiskBudget = next.DiskBudget
	_ = s.measure() // a round of runSpace reports a failure
	setPeriod(s.schedule.retention, &s.options.RetentionInterval, next.RetentionInterval)
	setPeriod(s.schedule.cleaner, &s.options.CleanerInterval, next.CleanerInterval)
	setPeriod(s.schedule.producers, &s.options.ProducerInterval, next.ProducerInterval)
}

// setPeriod leaves an unchanged ticker alone, or frequent calls would keep it from firing.
func setPeriod(ticker *time.Ticker, period *time.Duration, next time.Duration) {
	if *period != next {
		*period = next
		ticker.Reset(next)
	}
}

// Awaited returns the oldest commit that is being written or waited for, or 0 if there is none.
// While it returns the same one, the store is making no progress.
func (s *Store) Awaited() Seq {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.commits.inFlight) == 0 && len(s.commits.waiters) == 0 {
		return 0
	}
	return s.Durable() + 1
}
