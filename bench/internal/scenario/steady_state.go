package scenario

import (
	"context"
	"fmt"

	"skerry/bench/internal/host"
	"skerry/bench/internal/load"
	"skerry/bench/internal/report"
)

// The growth cases in this file build up state, and then measure what it costs to keep.
var (
	// The larger size is a day of one new producer a second.
	producerGrowth = growthCase{name: report.Producers, usual: 8640, runLoad: (*site).manyProducers}
	// The larger size is the default limit.
	partitionGrowth = growthCase{name: report.Partitions, usual: 5000, runLoad: (*site).smallPartitions}
)

const (
	changeBytes = 100
	// changes is how many small changes are measured.
	changes = 5
	// topicPartitions is the most that one request may create.
	topicPartitions = 10_000
)

// A checkpointer makes a broker take a checkpoint, which it otherwise does once a minute.
// Each record of its topic starts a segment, and that is followed by one.
type checkpointer struct {
	*site
	topic load.Topic
}

func (s *site) newCheckpointer(ctx context.Context) (checkpointer, error) {
	topic, err := load.CreateTopic(ctx, s.Addr, "checkpoints", 1, map[string]string{"internal.segment.bytes": "1024"})
	if err != nil {
		return checkpointer{}, err
	}
	c := checkpointer{s, topic}
	_, err = c.write(ctx)
	return c, err
}

func (c checkpointer) write(ctx context.Context) (*load.Receipt, error) {
	const overHalfASegment = 600
	return c.topic.Touch(ctx, 1, overHalfASegment)
}

// flush returns once a checkpoint and the bucket have what the receipts cover.
func (c checkpointer) flush(ctx context.Context, receipts ...*load.Receipt) error {
	before, err := c.storageCounters(ctx)
	if err != nil {
		return err
	}
	own, err := c.write(ctx)
	if err != nil {
		return err
	}
	err = c.await(ctx, "a checkpoint", func() (bool, error) {
		now, err := c.storageCounters(ctx)
		return now.Checkpoints > before.Checkpoints, err
	})
	if err != nil {
		return err
	}
	return c.awaitUploads(ctx, append(receipts, own)...)
}

func (s *site) manyProducers(ctx context.Context) error {
	c, err := s.newCheckpointer(ctx)
	if err != nil {
		return err
	}
	// Half of the producers share one partition, and the rest are spread out.
	var topics [2]load.Topic
	for i, partitions := range []int{1, 50} {
		if topics[i], err = load.CreateTopic(ctx, s.Addr, fmt.Sprint("cron", i), partitions, nil); err != nil {
			return err
		}
	}
	produce := func(each int) (receipts []*load.Receipt, _ error) {
		for _, topic := range topics {
			receipt, err := topic.ProduceOnceEach(ctx, each, changeBytes)
			if err != nil {
				return nil, err
			}
			receipts = append(receipts, receipt)
		}
		return receipts, nil
	}
	_, err = s.measureWork(ctx, func() (err error) {
		if s.receipts, err = produce(s.size / len(topics)); err != nil {
			return err
		}
		return c.flush(ctx, s.receipts...)
	})
	if err != nil {
		return err
	}
	return s.measureSteadyState(ctx, c, func() ([]*load.Receipt, error) { return produce(1) })
}

func (s *site) smallPartitions(ctx context.Context) error {
	c, err := s.newCheckpointer(ctx)
	if err != nil {
		return err
	}
	// The checkpointer's partition and this one count towards the size.
	busy, err := load.CreateTopic(ctx, s.Addr, "busy", 1, nil)
	if err != nil {
		return err
	}
	quiet := max(s.size-2, 1)
	var before int64
	_, err = s.measureWork(ctx, func() (err error) {
		if before, err = host.Allocated(s.DataDir); err != nil {
			return err
		}
		if err := s.touchNewPartitions(ctx, quiet); err != nil {
			return err
		}
		return c.flush(ctx, s.receipts...)
	})
	if err != nil {
		return err
	}
	after, err := host.Allocated(s.DataDir)
	if err != nil {
		return err
	}
	s.figures[report.DiskEach] = float64(after-before) / 1024 / float64(quiet)
	return s.measureSteadyState(ctx, c, oneRecord(ctx, busy))
}

func (s *site) touchNewPartitions(ctx context.Context, partitions int) error {
	for made := 0; made < partitions; made += topicPartitions {
		count := min(partitions-made, topicPartitions)
		topic, err := load.CreateTopic(ctx, s.Addr, fmt.Sprint("quiet", made), count, nil)
		if err != nil {
			return err
		}
		receipt, err := topic.Touch(ctx, topic.Partitions, 200)
		if err != nil {
			return err
		}
		s.receipts = append(s.receipts, receipt)
	}
	return nil
}

// A smallChange is of the same size however much the broker holds.
type smallChange func() ([]*load.Receipt, error)

func oneRecord(ctx context.Context, topic load.Topic) smallChange {
	return func() ([]*load.Receipt, error) {
		receipt, err := topic.Touch(ctx, 1, changeBytes)
		return []*load.Receipt{receipt}, err
	}
}

// measureSteadyState measures a small change, an idle second and a restart, and then reads everything back.
func (s *site) measureSteadyState(ctx context.Context, c checkpointer, change smallChange) error {
	if err := s.measureChanges(ctx, c, change); err != nil {
		return err
	}
	if err := s.measureIdle(ctx); err != nil {
		return err
	}
	if err := s.restart(ctx); err != nil {
		return err
	}
	s.figures[report.RestartTime] = milliseconds(s.StartedIn)
	return s.readBack(ctx)
}

// measureChanges takes medians, since a merge of small objects falls on one upload in many.
func (s *site) measureChanges(ctx context.Context, c checkpointer, change smallChange) error {
	var cpu, flash, uplink report.Samples
	for len(cpu) == 0 || len(cpu) < changes && !s.bench.SkipWarmUp {
		before, err := s.usage()
		if err != nil {
			return err
		}
		receipts, err := change()
		if err != nil {
			return err
		}
		s.receipts = append(s.receipts, receipts...)
		if err := c.flush(ctx, receipts...); err != nil {
			return err
		}
		after, err := s.usage()
		if err != nil {
			return err
		}
		cpu = append(cpu, milliseconds(after.cpu-before.cpu))
		flash = append(flash, float64(after.flash-before.flash)/1e3)
		uplink = append(uplink, float64(after.uplink-before.uplink)/1e3)
	}
	s.figures[report.ChangeCPU], s.figures[report.ChangeFlash] = cpu.Median(), flash.Median()
	s.recordUplink(report.ChangeUplink, uplink.Median())
	return s.awaitQuiet(ctx)
}

func (s *site) measureIdle(ctx context.Context) error {
	before, err := s.usage()
	if err != nil {
		return err
	}
	if err := load.Sleep(ctx, s.bench.Duration); err != nil {
		return err
	}
	after, err := s.usage()
	if err == nil {
		seconds := s.bench.Duration.Seconds()
		s.figures[report.IdleCPU] = milliseconds(after.cpu-before.cpu) / seconds
		s.figures[report.IdleFlash] = float64(after.flash-before.flash) / 1e3 / seconds
	}
	return err
}
