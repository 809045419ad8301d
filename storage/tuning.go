package storage

import (
	"cmp"
	"time"
)

// Tuning is the options that can change while a Store is open. A zero interval or expiry is Kafka's default.
type Tuning struct {
	// CommitDelay is how long to gather a commit before starting it.
	CommitDelay time.Duration
	// DiskBudget, if set, is the size in bytes at which the data directory counts as full.
	DiskBudget int64

	// RetentionInterval is the time between checks for expired segments.
	RetentionInterval time.Duration
	// CleanerInterval is the time between checks for logs to compact.
	CleanerInterval time.Duration
	// ProducerExpiry is how long a silent producer's sequence numbers are
	// kept, and ProducerExpiryInterval is the time between checks of that.
	ProducerExpiry, ProducerExpiryInterval time.Duration
}

func (t Tuning) withDefaults() Tuning {
	t.RetentionInterval = cmp.Or(t.RetentionInterval, 5*time.Minute)
	t.CleanerInterval = cmp.Or(t.CleanerInterval, 15*time.Second)
	t.ProducerExpiry = cmp.Or(t.ProducerExpiry, 24*time.Hour)
	t.ProducerExpiryInterval = cmp.Or(t.ProducerExpiryInterval, 10*time.Minute)
	return t
}

// schedule holds the tickers whose periods are part of the Tuning.
type schedule struct{ retention, cleaner, producers *time.Ticker }

func newSchedule(t Tuning) schedule {
	return schedule{time.NewTicker(t.RetentionInterval), time.NewTicker(t.CleanerInterval), time.NewTicker(t.ProducerExpiryInterval)}
}

// Tune replaces the store's Tuning.
func (s *Store) Tune(next Tuning) {
	next = next.withDefaults()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.options.CommitDelay, s.options.ProducerExpiry = next.CommitDelay, next.ProducerExpiry
	s.options.DiskBudget = next.DiskBudget
	_ = s.measure() // a round of runSpace reports a failure
	setPeriod(s.schedule.retention, &s.options.RetentionInterval, next.RetentionInterval)
	setPeriod(s.schedule.cleaner, &s.options.CleanerInterval, next.CleanerInterval)
	setPeriod(s.schedule.producers, &s.options.ProducerExpiryInterval, next.ProducerExpiryInterval)
}

// setPeriod leaves an unchanged ticker alone, or frequent calls would keep it from firing.
func setPeriod(ticker *time.Ticker, period *time.Duration, next time.Duration) {
	if *period != next {
		*period = next
		ticker.Reset(next)
	}
}
