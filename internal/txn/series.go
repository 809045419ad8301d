package txn

import (
	"context"
	"hash/maphash"
	"strings"
	"time"

	"skerry/internal/txn/state"
)

// A stream processor with many tasks can take ids faster than the limit lets them last until they expire. Rather than
// refuse every new producer, the oldest of its ids then go early. All other ids keep their whole time.

const (
	// earliestExpiry is far beyond any transaction's timeout, and leaves a day to go back to a checkpoint.
	earliestExpiry = 24 * time.Hour
	// Ids go early once less than a tenth of the limit is free, and a twentieth is looked at in a round.
	freeShare, roundShare = 10, 20
	// A series is ids that differ only in their digits, and make up a tenth of a round.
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

// thinSeries expires old ids that were used once and are part of a series, if the limit is near.
// It begins at an offset of the log, and returns where to go on.
func (c *Coordinator) thinSeries(ctx context.Context, from int64) (next int64, err error) {
	usage := c.Usage()[0]
	if usage.Limit-usage.Held > usage.Limit/freeShare {
		return from, nil
	}
	now, seed := c.store.Clock().Read(), maphash.MakeSeed()
	stale := func(updatedAt int64) bool { return now.Age(updatedAt) >= earliestExpiry.Milliseconds() }
	seriesOf := func(r *state.Record) uint64 { return maphash.String(seed, withoutDigits(r.ID)) }
	// Ending a transaction may raise the epoch once.
	usedOnce := func(r *state.Record, offset int64) bool { return r.Producer.Epoch <= 1 && c.offsetOf(r.ID) == offset }

	round, weight, weights := usage.Limit/roundShare, 0, map[uint64]int{}
	err = c.scan(ctx, from, func(r *state.Record, offset int64) error {
		if weight >= round || r.Phase != state.Forgotten && !stale(r.UpdatedAt) {
			return errEnough
		}
		if next = offset + 1; usedOnce(r, offset) {
			weight += state.Weight(r.ID)
			weights[seriesOf(r)] += state.Weight(r.ID)
		}
		return nil
	})
	if err != nil || weight < round {
		return from, err
	}
	forgotten := 0
	err = c.scan(ctx, from, func(r *state.Record, offset int64) error {
		if offset >= next {
			return errEnough
		}
		if weights[seriesOf(r)] < round/seriesShare || !usedOnce(r, offset) {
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
		c.log.Warn("near the limit on transactional ids, expired some that were used once, over a day ago", "ids", forgotten)
	}
	if err != nil {
		return from, err
	}
	return next, nil
}
