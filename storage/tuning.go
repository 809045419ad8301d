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
type schedule struct {
	retention, producers *time.Ticker
	cleaners             [laneCount]*time.Ticker
}

func newSchedule(t Tuning) schedule {
	s := schedule{retention: time.NewTicker(t.RetentionInterval), producers: time.NewTicker(t.ProducerExpiryInterval)}
	for lane := range s.cleaners {
		s.cleaners[lane] = time.NewTicker(t.CleanerInterval)
	}
	return s
}

// Tune replaces the store's Tuning.
func (s *Store) Tune(next Tuning) {
	next = next.withDefaults()
	s.mu.Lock()
	defer s.mu.Unlock()
	old := s.options.Tuning
	s.options.Tuning = next
	setPeriod(s.schedule.retention, old.RetentionInterval, next.RetentionInterval)
	for _, ticker := range s.schedule.cleaners {
		setPeriod(ticker, old.CleanerInterval, next.CleanerInterval)
	}
	setPeriod(s.schedule.producers, old.ProducerExpiryInterval, next.ProducerExpiryInterval)
	_ = s.measure() // a round of runSpace reports a failure
}

// setPeriod leaves an unchanged ticker alone, or frequent calls would keep it from firing.
func setPeriod(ticker *time.Ticker, old, next time.Duration) {
	if next != old {
		ticker.Reset(next)
	}
}
