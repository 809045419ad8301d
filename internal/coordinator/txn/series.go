package txn

import (
	"context"
	"hash/maphash"
	"strings"
	"time"

	"skerry/internal/coordinator"
	"skerry/internal/coordinator/txn/state"
)

// A stream processor with many tasks can take ids faster than the limit lets them last until they expire. Rather than
// refuse every new producer, the oldest of its ids then go early. All other ids keep their whole time.

const (
	// earliestExpiry is far beyond any transaction's timeout, and leaves a day to go back to a checkpoint.
	earliestExpiry = 24 * time.Hour
	// Ids expire early once less than a tenth of the limit is free. Each round examines a twentieth of the limit.
	freeShare, roundShare = 10, 20
	// A series is a set of ids that differ only in their hexadecimal digits, and make up at least a tenth of a round.
	seriesShare = 10
)

func withoutDigits(id string) string {
	return strings.Map(func(r rune) rune {
		if strings.ContainsRune("0123456789abcdefABCDEF", r) {
			return -1
		}
		return r
	}, id)
}

// An earlyExpiry is the progress of one round of early expiry. A round may take long to fill, so it remembers what it
// has read.
type earlyExpiry struct {
	from, to int64 // offsets of the log
	weight   int
	seed     maphash.Seed
	bySeries map[uint64]int
}

// skipTo begins a new round at an offset, if that is past the start of this one.
func (t *earlyExpiry) skipTo(offset int64) {
	if offset > t.from {
		*t = earlyExpiry{from: offset}
	}
}

func (t *earlyExpiry) seriesOf(id string) uint64 { return maphash.String(t.seed, withoutDigits(id)) }

// expireSeries expires old ids that were used once and are part of a series, if the limit is near.
func (c *Coordinator) expireSeries(ctx context.Context, t *earlyExpiry) error {
	usage := c.Usage()[0]
	if usage.Limit-usage.Held > usage.Limit/freeShare {
		*t = earlyExpiry{from: t.from}
		return nil
	}
	if t.bySeries == nil {
		t.to, t.seed, t.bySeries = t.from, maphash.MakeSeed(), map[uint64]int{}
	}
	now := c.store.Clock().Read()
	stale := func(updatedAt int64) bool { return now.Age(updatedAt) >= earliestExpiry.Milliseconds() }
	// Ending a transaction may raise the epoch once.
	usedOnce := func(r *state.Record, offset int64) bool { return r.Producer.Epoch <= 1 && c.offsetOf(r.ID) == offset }

	round := usage.Limit / roundShare
	err := c.scan(ctx, t.to, func(r *state.Record, offset int64) error {
		if t.weight >= round || r.Phase != state.Forgotten && !stale(r.UpdatedAt) {
			return coordinator.ErrStopScan
		}
		t.to = offset + 1
		if usedOnce(r, offset) {
			t.weight += state.Weight(r.ID)
			t.bySeries[t.seriesOf(r.ID)] += state.Weight(r.ID)
		}
		return nil
	})
	if err != nil || t.weight < round {
		return err
	}
	forgotten := 0
	err = c.scan(ctx, t.from, func(r *state.Record, offset int64) error {
		if offset >= t.to {
			return coordinator.ErrStopScan
		}
		if t.bySeries[t.seriesOf(r.ID)] < round/seriesShare || !usedOnce(r, offset) {
			return nil
		}
		gone, err := c.expire(r.ID, stale)
		if gone {
			forgotten++
		}
		return err
	})
	if forgotten > 0 {
		c.store.CommitLater()
		c.log.Warn("near the limit on transactional ids, expired some that were used once, over a day ago",
			"ids", forgotten)
	}
	if err == nil {
		t.skipTo(t.to)
	}
	return err
}
