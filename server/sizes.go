package server

import (
	"fmt"

	"skerry/internal/config"
)

// watchSizes tells of batch sizes that cannot be met, and keeps a reload from bringing any.
func (b *Broker) watchSizes() error {
	if problem := b.sizeProblem(); problem != "" {
		b.log.Error("the largest batches will be refused", "reason", problem)
	}
	startedWith := b.cfg.CheckSizes() // which must not stand in the way of other changes
	b.onReload(func(next *config.Config) (func(), error) {
		if err := next.CheckSizes(); err != nil && (startedWith == nil || err.Error() != startedWith.Error()) {
			return nil, err
		}
		return nil, nil
	})
	return nil
}

// sizeProblem describes the largest batch size that is set, if memory_limit cannot meet it.
func (b *Broker) sizeProblem() string {
	setting, size := "message.max.bytes", b.catalog.Layers().Resolve(nil).Rules.MaxBatchBytes
	for _, t := range b.catalog.Topics() {
		if t.Rules.MaxBatchBytes > size {
			setting, size = fmt.Sprintf("Topic %q: max.message.bytes", t.Name), t.Rules.MaxBatchBytes
		}
	}
	if err := b.plan.Scale.LargestBatch().Check(setting, int64(size)); err != nil {
		return err.Error()
	}
	return ""
}
