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
	levelSteps = 3
	levelRise  = 1.03

	// The rate rises by jumps, so a plateau proves nothing early on, or while the
	// JVM's optimising compiler is at work.
	minWarmUpSteps = 9
	compilerThread = "C2 Compiler"
	idleCompiler   = 0.03 // of a core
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
		warm  bool
	)
	for spent < b.WarmUp && !warm {
		step := min(warmUpStep, b.WarmUp-spent)
		compiled := kafka.process().ThreadCPU(compilerThread)
		receipt, err := fill(ctx, topic, smallShape, load.Limit{Duration: step})
		if err != nil {
			return kafka.withLog(err)
		}
		compiling := float64(kafka.process().ThreadCPU(compilerThread)-compiled) / float64(receipt.Elapsed)
		rates = append(rates, perSecond(receipt.Requests, receipt.Elapsed))
		b.logf("kafka %s; JIT busy %.0f%% of the time", report.SmallRate.Describe(rates[len(rates)-1]), 100*compiling)
		spent += step
		warm = isLevel(rates) && compiling < idleCompiler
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
	return latest.Median() <= levelRise*earlier.Median() &&
		latest[levelSteps-1] <= levelRise*slices.Max(rates[:len(rates)-1])
}
