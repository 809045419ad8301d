package scenario

import (
	"context"
	"time"

	"skerry/bench/internal/load"
	"skerry/bench/internal/report"
)

// burstShare of Bulk's size goes to 1,000 partitions just before each kill, so
// that there is something to recover.
const burstShare = 0.005

func (b *bench) start(ctx context.Context) error {
	contenders := b.selected(withoutFsync...)
	if err := b.ensureArchives(ctx, contenders); err != nil {
		return err
	}
	err := b.runTrials(ctx, contenders, noWarmUp, func(t *trial) error { return t.runEmptyStart(ctx) })
	if err != nil {
		return err
	}
	topics, err := b.newTopics(ctx, contenders, wideShape.Partitions)
	if err != nil {
		return err
	}
	for _, topic := range topics {
		b.keep(topic) // no scenario follows
	}
	return b.runTrials(ctx, contenders, noWarmUp, func(t *trial) error {
		burst, err := t.burstAndRestart(ctx, topics[t.contender], report.StartKilled)
		if err != nil {
			return err
		}
		if t.round == t.Rounds {
			return readBackAfterRestart(ctx, burst, t.archives[t.broker])
		}
		return readBackAfterRestart(ctx, burst)
	})
}

func (t *trial) runEmptyStart(ctx context.Context) error {
	if err := t.awaitIdle(ctx); err != nil {
		return err
	}
	fresh, err := t.launch(ctx, t.contender)
	if err != nil {
		return err
	}
	defer t.discard(fresh)
	t.record(report.StartEmpty, milliseconds(fresh.StartedIn))
	return t.recordIdleMemory(ctx, fresh, report.IdleMemory)
}

// idleTime is a second, or less in a short run.
func (t *trial) idleTime() time.Duration { return min(t.Duration/3, time.Second) }

func (t *trial) recordIdleMemory(ctx context.Context, br *broker, f report.Figure) error {
	if err := load.Sleep(ctx, t.idleTime()); err != nil {
		return err
	}
	if err := t.awaitIdle(ctx); err != nil {
		return err
	}
	resident, err := br.process().Resident()
	if err == nil {
		t.record(f, mebibytes(resident))
	}
	return err
}

// burstAndRestart returns the receipt of the burst before the kill.
func (t *trial) burstAndRestart(ctx context.Context, wide load.Topic, f report.Figure) (*load.Receipt, error) {
	if err := t.awaitIdle(ctx); err != nil {
		return nil, err
	}
	burst, err := fill(ctx, wide, wideShape, load.Limit{Bytes: int64(float64(t.BulkBytes) * burstShare)})
	if err != nil {
		return nil, err
	}
	return burst, t.crashAndRestart(ctx, f)
}

func (t *trial) crashAndRestart(ctx context.Context, f report.Figure) error {
	if err := t.recordPeaks(); err != nil { // the kernel's record ends with the process
		return err
	}
	t.broker.Kill()
	if err := t.broker.Restart(ctx); err != nil {
		return err
	}
	t.record(f, milliseconds(t.broker.StartedIn))
	return nil
}

func readBackAfterRestart(ctx context.Context, receipts ...*load.Receipt) error {
	for _, receipt := range receipts {
		if _, err := receipt.Topic.EndOffsets(ctx); err != nil { // waits for leaders
			return err
		}
		if err := receipt.ReadBack(ctx); err != nil {
			return err
		}
	}
	return nil
}
