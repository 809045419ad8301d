package scenario

import (
	"context"
	"time"

	"skerry/bench/internal/load"
	"skerry/bench/internal/report"
)

const (
	pacedPerSecond  = 2000
	pacedPartitions = 16
	flashPerSecond  = 200
)

func (b *bench) paced(ctx context.Context) error {
	contenders := b.selected(withFsync...)
	topics, err := b.newTopics(ctx, contenders, pacedPartitions)
	if err != nil {
		return err
	}
	// At this rate the JIT needs longest, and it has not met a waiting fetch yet.
	return b.runTrials(ctx, contenders, 5, func(t *trial) error {
		return t.runPaced(ctx, topics[t.contender], report.PacedP50, report.PacedP99, func(ctx context.Context) error {
			return load.Sleep(ctx, t.scaledDuration(1))
		})
	})
}

// runPaced times records for as long as during runs.
func (t *trial) runPaced(
	ctx context.Context, topic load.Topic, p50, p99 report.Figure, during func(context.Context) error,
) error {
	stream, err := load.OpenStream(ctx, topic)
	if err != nil {
		return err
	}
	defer stream.Close()
	var latencies []time.Duration
	_, err = t.measure(ctx, p99, t.Duration, func() (err error) {
		latencies, err = stream.Run(ctx, pacedPerSecond, during)
		return err
	})
	if err != nil {
		return err
	}
	millis := make(report.Samples, len(latencies))
	for i, latency := range latencies {
		millis[i] = milliseconds(latency)
	}
	t.record(p50, millis.Percentile(50))
	t.record(p99, millis.Percentile(99))
	return nil
}

func (b *bench) flashWear(ctx context.Context) error {
	return b.runTrials(ctx, b.selected(report.Skerry), noWarmUp, func(t *trial) error {
		if err := t.runFlash(ctx, "0s", report.FlashPrompt, report.FlashPromptOwn); err != nil {
			return err
		}
		return t.runFlash(ctx, "50ms", report.FlashDelayed, report.FlashDelayedOwn)
	})
}

// runFlash scales a few seconds' writes to a day. So short a time may hold no
// checkpoint, so the device is also charged with the one at shutdown.
func (t *trial) runFlash(ctx context.Context, commitDelay string, byDevice, byOwnCount report.Figure) error {
	skerry, err := t.launch(ctx, report.Skerry, setting{"storage", "commit_delay", commitDelay})
	if err != nil {
		return err
	}
	t.broker = skerry
	topic, err := t.newTopic(ctx, skerry, report.Skerry, 1)
	if err != nil {
		return err
	}
	stream, err := load.OpenStream(ctx, topic)
	if err != nil {
		return err
	}
	defer stream.Close()
	var (
		latencies []time.Duration
		spent     cost
	)
	written, counted, err := t.deviceWrites(ctx, func() (err error) {
		spent, err = skerry.costOf(ctx, func() (err error) {
			latencies, err = stream.Run(ctx, flashPerSecond, func(ctx context.Context) error {
				return load.Sleep(ctx, t.scaledDuration(1.5))
			})
			return err
		})
		if err != nil {
			return err
		}
		return skerry.Stop()
	})
	if err != nil {
		return err
	}
	days := float64(len(latencies)) / flashPerSecond / (24 * time.Hour).Seconds()
	if counted {
		t.record(byDevice, float64(written)/1e9/days)
	}
	t.record(byOwnCount, float64(spent.storage.BytesWritten)/1e9/days)
	t.discard(skerry)
	return nil
}
