package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"skerry/internal/catalog"
	"skerry/internal/catalog/settings"
	"skerry/internal/config"
)

// declareTopics sees to the [[topic]] sections. A topic that cannot be set up, as on a full disk,
// does not keep the broker from serving the others.
func (b *Broker) declareTopics() error {
	b.followDeclarations(b.cfg)
	if err := b.tryDeclaring(b.cfg); err != nil {
		b.log.Error("cannot set up a declared topic, and will keep trying", "error", err)
		b.keepDeclaring()
	}
	b.onReload(func(next *config.Config) (func(), error) {
		return func() {
			b.undeclared.Store(nil)
			b.followDeclarations(next)
		}, reconcileTopics(b.catalog, next, catalog.ValidateOnly)
	}, "topic")
	return nil
}

// followDeclarations has the catalog give a declared topic its settings, whoever creates it.
func (b *Broker) followDeclarations(cfg *config.Config) {
	declared := make(map[string]catalog.Declaration, len(cfg.Topics))
	for _, want := range cfg.Topics {
		declared[want.Name] = catalog.Declaration{Partitions: want.Partitions, Settings: want.Settings}
	}
	b.catalog.Declare(declared)
	b.warnOfExtraPartitions(cfg)
}

// tryDeclaring leaves its failure for doctor.
func (b *Broker) tryDeclaring(cfg *config.Config) error {
	err := reconcileEachTopic(b.catalog, cfg)
	if err != nil {
		b.undeclared.Store(new(err.Error()))
	} else {
		b.undeclared.Store(nil)
	}
	return err
}

// keepDeclaring tries again until it succeeds, since a topic may meanwhile have a shorter retention than is meant.
func (b *Broker) keepDeclaring() {
	const interval = 5 * time.Second
	done := func() bool {
		b.reload.Lock()
		defer b.reload.Unlock()
		return b.reload.closed || b.undeclared.Load() == nil || b.tryDeclaring(b.reload.current) == nil
	}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		for ticks := time.Tick(interval); ctx.Err() == nil; {
			select {
			case <-ctx.Done():
			case <-ticks:
				if done() {
					return
				}
			}
		}
	})
	b.onStop(func() {
		cancel()
		running.Wait()
	})
}

// redeclareTopics is the only part of a reload that writes, and so can fail once all is checked. It comes
// before the rest: a shorter default retention must not reach a topic whose own longer one was not stored.
func (b *Broker) redeclareTopics(current, next *config.Config) error {
	if current.DiskBudget > 0 && (next.DiskBudget == 0 || next.DiskBudget > current.DiskBudget) {
		roomier := storageTuning(current)
		roomier.DiskBudget = next.DiskBudget
		b.store.Tune(roomier)
	}
	if err := reconcileTopics(b.catalog, next, catalog.Commit); err != nil {
		b.store.Tune(storageTuning(current))
		return fmt.Errorf("the [[topic]] sections cannot be stored: %w", err)
	}
	return nil
}

func (b *Broker) warnOfExtraPartitions(cfg *config.Config) {
	for _, want := range cfg.Topics {
		if have := b.catalog.Topic(want.Name); have != nil && want.Partitions > 0 && len(have.Partitions) > want.Partitions {
			b.log.Warn("a topic has more partitions than are declared, and keeps them",
				"topic", want.Name, "partitions", len(have.Partitions), "declared", want.Partitions)
		}
	}
}

// reconcileTopics brings all of the declared topics about, or none.
func reconcileTopics(topics *catalog.Catalog, cfg *config.Config, mode catalog.Mode) error {
	declare := func(d *catalog.Draft, i int) error { return declareTopic(d, topics, cfg, cfg.Topics[i], true) }
	return topicFailures(cfg, topics.EditAtomically(context.Background(), mode, len(cfg.Topics), declare))
}

// reconcileEachTopic does as much as can be done. Settings go first, so that
// a topic gets a longer retention even if there is no room for its new partitions.
func reconcileEachTopic(topics *catalog.Catalog, cfg *config.Config) error {
	errs := make([]error, len(cfg.Topics))
	for _, grow := range []bool{false, true} {
		declare := func(d *catalog.Draft, i int) error {
			if errs[i] != nil {
				return errs[i]
			}
			return declareTopic(d, topics, cfg, cfg.Topics[i], grow)
		}
		errs = topics.Edit(context.Background(), catalog.Commit, len(cfg.Topics), declare)
	}
	return topicFailures(cfg, errs)
}

func declareTopic(d *catalog.Draft, topics *catalog.Catalog, cfg *config.Config, want config.Topic, grow bool) error {
	have := topics.Topic(want.Name)
	if have == nil {
		_, err := d.Create(want.Name, cmp.Or(want.Partitions, int(cfg.Kafka.DefaultPartitions)), want.Settings)
		return err
	}
	// Settings that the file does not name stay: resetting a longer retention would delete records.
	own := settings.Values{}
	maps.Copy(own, have.Settings)
	maps.Copy(own, want.Settings)
	more := 0
	if grow {
		more = max(want.Partitions-len(have.Partitions), 0)
	}
	return d.Reshape(have, own, more)
}

func topicFailures(cfg *config.Config, errs []error) (failures error) {
	for i, err := range errs {
		if err != nil {
			failures = errors.Join(failures, fmt.Errorf("topic %s: %w", cfg.Topics[i].Name, err))
		}
	}
	return failures
}
