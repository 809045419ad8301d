package scenario

import (
	"context"
	"time"

	"skerry/bench/internal/load"
	"skerry/bench/internal/report"
)

const (
	shareMembers = 20
	// shareBacklogRate sizes the backlog, in records for each second of the run's duration.
	shareBacklogRate = 200_000
	// shareWarmUp is long because Small warms none of the share coordinator's code.
	shareWarmUp = 7
)

var shareShape = load.Shape{
	Connections: 1, InFlight: 5, Partitions: 1, BatchesPerRequest: 1, RecordsPerBatch: 50, ValueBytes: 200,
}

// shareGroup has many members work off the backlog of one partition, for at most the run's duration.
func (b *bench) shareGroup(ctx context.Context) error {
	return b.runTrials(ctx, b.selected(withoutFsync...), shareWarmUp, func(t *trial) error {
		topic, err := b.newTopic(ctx, t.broker, t.contender, shareShape.Partitions)
		if err != nil {
			return err
		}
		workers, err := load.JoinWorkers(ctx, topic, shareMembers)
		if err != nil {
			return err
		}
		defer workers.Close()
		batches := 1 + int64(min(t.scaledDuration(1), t.Duration).
			Seconds()*shareBacklogRate)/int64(shareShape.RecordsPerBatch)
		backlog, err := fill(ctx, topic, shareShape, load.Limit{Requests: batches})
		if err != nil {
			return err
		}
		var accepted int64
		var elapsed time.Duration
		spent, err := t.measure(ctx, report.ShareRate, t.Duration, func() (err error) {
			accepted, elapsed, err = workers.Drain(backlog.Records, t.scaledDuration(1))
			return err
		})
		if err == nil {
			t.record(report.ShareRate, perSecond(accepted, elapsed))
			t.record(report.ShareCPU, float64(spent.cpu)/float64(time.Microsecond)/float64(accepted))
		}
		return err
	})
}
