package scenario

import (
	"context"
	"errors"
	"runtime"
	"time"

	"skerry/bench/internal/host"
	"skerry/bench/internal/load"
	"skerry/bench/internal/report"
)

// ensureArchives writes Bulk's data where Bulk has not run.
func (b *bench) ensureArchives(ctx context.Context, contenders []report.Contender) error {
	for _, c := range contenders {
		br := b.broker(c)
		if b.archives[br] != nil {
			continue
		}
		b.logf("filling %s", c)
		receipt, err := b.writeArchive(ctx, br, b.BulkBytes)
		if err != nil {
			return err
		}
		if err := receipt.ReadBack(ctx); err != nil {
			return br.withLog(err)
		}
		b.archives[br] = receipt
	}
	return nil
}

func (b *bench) writeArchive(ctx context.Context, br *broker, bytes int64) (*load.Receipt, error) {
	topic, err := b.newTopic(ctx, br, br.owner, bulkShape.Partitions)
	if err != nil {
		return nil, err
	}
	receipt, err := fill(ctx, topic, bulkShape, load.Limit{Bytes: bytes})
	if err != nil {
		return nil, br.withLog(err)
	}
	b.keep(topic)
	return receipt, nil
}

// replay needs no warm-up: reading the archives back took the same path.
func (b *bench) replay(ctx context.Context) error {
	contenders := b.selected(withoutFsync...)
	if err := b.ensureArchives(ctx, contenders); err != nil {
		return err
	}
	return b.runTrials(ctx, contenders, noWarmUp, func(t *trial) error {
		if err := t.runReplay(ctx, host.Evict, report.ColdRate, report.ColdCPU); err != nil {
			return err
		}
		return t.runReplay(ctx, host.Preload, report.CachedRate, report.CachedCPU)
	})
}

func (t *trial) runReplay(ctx context.Context, prepare func(dir string) error, rate, cpu report.Figure) error {
	if err := prepare(t.broker.DataDir); errors.Is(err, host.ErrNotHeld) {
		t.note("A cached replay from %s was partly cold, as %v.", t.contender, err)
	} else if err != nil {
		return err
	}
	archive := t.archives[t.broker]
	spent, err := t.measure(ctx, rate, t.Duration, func() error { return archive.ReadBack(ctx) })
	if err != nil {
		return err
	}
	t.record(rate, perSecond(archive.Bytes, spent.elapsed)/1e6)
	t.record(cpu, secondsPerGB(spent.cpu, archive.Bytes))
	return nil
}

func (b *bench) replayBesideLive(ctx context.Context) error {
	contenders := b.selected(withoutFsync...)
	if err := b.ensureArchives(ctx, contenders); err != nil {
		return err
	}
	topics, err := b.newTopics(ctx, contenders, pacedPartitions)
	if err != nil {
		return err
	}
	// With a thread for each reader, the live clients do not queue behind the
	// replay in this program's scheduler.
	runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + load.Readers)
	defer runtime.SetDefaultGOMAXPROCS()
	return b.runTrials(ctx, contenders, noWarmUp, func(t *trial) error { return t.runLive(ctx, topics[t.contender]) })
}

func (t *trial) runLive(ctx context.Context, live load.Topic) error {
	if err := host.Evict(t.broker.DataDir); err != nil {
		return err
	}
	archive := t.archives[t.broker]
	var elapsed time.Duration
	err := t.runPaced(ctx, live, report.LiveP50, report.LiveP99, func(ctx context.Context) error {
		start := time.Now()
		err := archive.ReadBack(ctx)
		elapsed = time.Since(start)
		return err
	})
	if err != nil {
		return err
	}
	residue, err := host.Cached(t.broker.DataDir)
	if err != nil {
		return err
	}
	t.record(report.LiveReplayRate, perSecond(archive.Bytes, elapsed)/1e6)
	t.record(report.LiveResidue, float64(residue)/1e6)
	return nil
}
