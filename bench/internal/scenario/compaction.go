package scenario

import (
	"context"

	"skerry/bench/internal/load"
	"skerry/bench/internal/report"
)

var keyGrowth = growthCase{name: report.Keys, usual: 1_000_000, runLoad: (*site).compactKeys}

// compactKeys writes each key twice, and only then turns compaction on, so that its cost stands alone.
func (s *site) compactKeys(ctx context.Context) error {
	const valueBytes = 16
	c, err := s.newCheckpointer(ctx)
	if err != nil {
		return err
	}
	topic, err := load.CreateTopic(ctx, s.Addr, "keys", 1, nil)
	if err != nil {
		return err
	}
	older, err := topic.WriteKeys(ctx, s.size, valueBytes)
	if err != nil {
		return err
	}
	newer, err := topic.WriteKeys(ctx, s.size, valueBytes)
	if err != nil {
		return err
	}
	if err := c.flush(ctx, newer); err != nil {
		return err
	}
	spent, err := s.measureWork(ctx, func() error {
		// The lag makes the active segment overdue, so that all of the log is compacted.
		err := topic.Alter(ctx, map[string]string{"cleanup.policy": "compact", "max.compaction.lag.ms": "1"})
		if err != nil {
			return err
		}
		if err := s.await(ctx, "compaction", func() (bool, error) { return older.Removed(ctx) }); err != nil {
			return err
		}
		return c.flush(ctx)
	})
	if err != nil {
		return err
	}
	logBytes := float64(older.Bytes + newer.Bytes)
	s.figures[report.FlashPerByte] = float64(spent.flash) / logBytes
	s.recordUplink(report.UplinkPerByte, float64(spent.uplink)/logBytes)
	s.receipts = append(s.receipts, newer)
	return s.readBack(ctx)
}
