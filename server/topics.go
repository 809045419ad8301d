package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"

	"skerry/internal/catalog"
	"skerry/internal/config"
	"skerry/internal/settings"
)

// declareTopics sees to the [[topic]] sections, now and at each reload. A topic that cannot
// be set up, as on a full disk, does not keep the broker from serving the others.
func (b *Broker) declareTopics(cfg *config.Config, topics *catalog.Catalog) {
	apply := func(cfg *config.Config) {
		if err := reconcileTopics(topics, cfg, catalog.Commit); err != nil {
			b.log.Error("cannot set up a declared topic; the next start or reload tries again", "error", err)
		}
		for _, want := range cfg.Topics {
			if have := topics.Topic(want.Name); have != nil && want.Partitions > 0 && len(have.Partitions) > want.Partitions {
				b.log.Warn("a topic has more partitions than are declared, and keeps them",
					"topic", want.Name, "partitions", len(have.Partitions), "declared", want.Partitions)
			}
		}
	}
	apply(cfg)
	b.onReload(func(next *config.Config) (func(), error) {
		return func() { apply(next) }, reconcileTopics(topics, next, catalog.ValidateOnly)
	}, "topic")
}

// reconcileTopics takes two edits, since one may change a topic only once.
func reconcileTopics(topics *catalog.Catalog, cfg *config.Config, mode catalog.Mode) (failures error) {
	createOrSet := func(d *catalog.Draft, want config.Topic, have *catalog.Topic) error {
		if have == nil {
			_, err := d.Create(want.Name, cmp.Or(want.Partitions, int(cfg.Kafka.DefaultPartitions)), want.Settings)
			return err
		}
		// Settings that the file does not name stay: resetting a longer retention would delete records.
		own := settings.Values{}
		maps.Copy(own, have.Settings)
		maps.Copy(own, want.Settings)
		return d.SetTopicSettings(have, own)
	}
	grow := func(d *catalog.Draft, want config.Topic, have *catalog.Topic) error {
		if have == nil || len(have.Partitions) >= want.Partitions {
			return nil
		}
		return d.AddPartitions(have, want.Partitions-len(have.Partitions))
	}
	for _, step := range []func(*catalog.Draft, config.Topic, *catalog.Topic) error{createOrSet, grow} {
		for i, err := range topics.Edit(context.Background(), mode, len(cfg.Topics), func(d *catalog.Draft, i int) error {
			return step(d, cfg.Topics[i], topics.Topic(cfg.Topics[i].Name))
		}) {
			if err != nil {
				failures = errors.Join(failures, fmt.Errorf("topic %s: %w", cfg.Topics[i].Name, err))
			}
		}
	}
	return failures
}
