package scenario

import (
	"context"
	"slices"
	"time"

	"skerry/bench/internal/load"
	"skerry/bench/internal/report"
)

const (
	warmUpStep = 5 * time.Second
	// The rate rises in steps as the JIT works, so an early plateau proves nothing.
	minWarmUpSteps = 9
	levelSteps     = 3
	levelRise      = 1.03
)

// warmKafka runs Small until Kafka's rate is level.
func (b *bench) warmKafka(ctx context.Context) error {
	kafka := b.broker(report.Kafka)
	if kafka == nil {
		return nil
	}
	b.scenario = "warm-up"
	topic, err := b.newTopic(ctx, kafka, report.Kafka, smallShape.Partitions)
	if err != nil {
		return err
	}
	var (
		rates report.Samples
		spent time.Duration
	)
	for ; spent < b.WarmUp && !isLevel(rates); spent += min(warmUpStep, b.WarmUp-spent) {
		receipt, err := fill(ctx, topic, smallShape, load.Limit{Duration: min(warmUpStep, b.WarmUp-spent)})
		if err != nil {
			return kafka.blame(err)
		}
		rates = append(rates, perSecond(receipt.Requests, receipt.Elapsed))
		b.logf("kafka %s", report.SmallRate.Describe(rates[len(rates)-1]))
	}
	if isLevel(rates) {
		b.note("Kafka's rate was level after a warm-up of %s.", spent)
	} else {
		b.note("**Kafka's rate was not yet level after a warm-up of %s.**", spent)
	}
	return b.deleteTopics(ctx)
}

// isLevel reports whether the latest steps were no faster than those before them.
func isLevel(rates report.Samples) bool {
	if len(rates) < minWarmUpSteps {
		return false
	}
	earlier, latest := rates[len(rates)-2*levelSteps:][:levelSteps], rates[len(rates)-levelSteps:]
	return latest.Median() <= levelRise*earlier.Median() && latest[levelSteps-1] <= levelRise*slices.Max(rates[:len(rates)-1])
}
