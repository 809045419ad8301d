package scenario

import (
	"context"

	"skerry/bench/internal/load"
	"skerry/bench/internal/report"
)

const (
	transactionalProducers = 16
	transactionValueBytes  = 200
	// transactionWarmUp is long because Small warms none of the coordinator's code.
	transactionWarmUp = 10
)

func (b *bench) transactions(ctx context.Context) error {
	contenders := b.selected(withoutFsync...)
	topics, err := b.newTopics(ctx, contenders, transactionalProducers)
	if err != nil {
		return err
	}
	return b.runTrials(ctx, contenders, transactionWarmUp, func(t *trial) error {
		producers, err := load.ConnectTransactors(ctx, topics[t.contender], transactionValueBytes)
		if err != nil {
			return err
		}
		defer producers.Close()
		var receipt *load.Receipt
		if _, err := t.measure(ctx, report.TransactionRate, t.Duration, func() (err error) {
			receipt, err = producers.Run(t.scaledDuration(1))
			return err
		}); err != nil {
			return err
		}
		t.record(report.TransactionRate, perSecond(receipt.Records, receipt.Elapsed))
		return receipt.ReadBack(ctx)
	})
}
