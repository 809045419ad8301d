package scenario

import (
	"context"

	"skerry/bench/internal/load"
	"skerry/bench/internal/report"
)

// Each scenario in this file alternates between a small and a large size, on brokers of its own.

func (b *bench) manyConnections(ctx context.Context) error {
	many := smallShape
	many.Connections = 1000
	return b.compareSizes(ctx, report.ConnectionsPeak,
		timed{shape: smallShape, multiple: 0.5, rate: report.FewConnectionsRate},
		timed{shape: many, multiple: 0.5, rate: report.ManyConnectionsRate})
}

func (b *bench) manyPartitions(ctx context.Context) error {
	many := wideShape
	many.Partitions = 10_000
	return b.compareSizes(ctx, report.PartitionsPeak,
		timed{shape: wideShape, multiple: 1.5, rate: report.FewPartitionsRate},
		timed{shape: many, multiple: 1.5, rate: report.ManyPartitionsRate})
}

// compareSizes compares two loads and records the peak memory under the second.
func (b *bench) compareSizes(ctx context.Context, peak report.Figure, few, many timed) (err error) {
	contenders := b.selected(report.Skerry)
	if len(contenders) == 0 {
		return nil
	}
	loads := []timed{few, many}
	topics := make([]topic, len(loads))
	for i, l := range loads {
		if topics[i], err = b.launchWithTopic(ctx, l.shape.Partitions); err != nil {
			return err
		}
	}
	err = b.runTrials(ctx, contenders, briefWarmUp, func(t *trial) error {
		for i, l := range loads {
			t.broker = topics[i].broker
			if err := t.runTimed(ctx, topics[i].Topic, l); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	resident, err := topics[1].broker.process().PeakResident()
	if err != nil {
		return err
	}
	b.logf("%s", peak.Describe(mebibytes(resident)))
	b.results.Add(peak, report.Skerry, mebibytes(resident))
	return nil
}

// launchWithTopic starts a Skerry for this scenario alone.
func (b *bench) launchWithTopic(ctx context.Context, partitions int, extra ...setting) (topic, error) {
	skerry, err := b.launch(ctx, report.Skerry, extra...)
	if err != nil {
		return topic{}, err
	}
	created, err := b.newTopic(ctx, skerry, report.Skerry, partitions)
	return topic{created, skerry}, err
}

// A filledBroker is a broker that holds a certain amount of data.
type filledBroker struct {
	bytes           int64
	restart, memory report.Figure
	wide            topic
	archive         *load.Receipt
}

func (b *bench) muchData(ctx context.Context) (err error) {
	contenders := b.selected(report.Skerry)
	if len(contenders) == 0 {
		return nil
	}
	little := b.BulkBytes / 6
	filledBrokers := []*filledBroker{
		{bytes: little, restart: report.LittleDataRestart, memory: report.LittleDataMemory},
		{bytes: 10 * little, restart: report.MuchDataRestart, memory: report.MuchDataMemory},
	}
	for _, s := range filledBrokers {
		b.logf("filling skerry with %s MB", report.Number(float64(s.bytes)/1e6))
		if s.wide, err = b.launchWithTopic(ctx, wideShape.Partitions); err != nil {
			return err
		}
		if s.archive, err = b.writeArchive(ctx, s.wide.broker, s.bytes); err != nil {
			return err
		}
	}
	// The warm-up's restart recovers whatever the filling left in the journal.
	return b.runTrials(ctx, contenders, briefWarmUp, func(t *trial) error {
		for _, s := range filledBrokers {
			if err := t.runFilled(ctx, s); err != nil {
				return err
			}
		}
		return nil
	})
}

func (t *trial) runFilled(ctx context.Context, s *filledBroker) error {
	t.broker = s.wide.broker
	burst, err := t.burstAndRestart(ctx, s.wide.Topic, s.restart)
	if err != nil {
		return err
	}
	if err := t.recordIdleMemory(ctx, t.broker, s.memory); err != nil {
		return err
	}
	if t.round == t.Rounds {
		return readBackAfterRestart(ctx, burst, s.archive)
	}
	return readBackAfterRestart(ctx, burst)
}
