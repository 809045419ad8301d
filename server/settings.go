package server

import (
	"cmp"
	"slices"
	"time"

	"skerry/internal/catalog/settings"
	"skerry/internal/config"
	"skerry/storage"
)

// storageTuning returns those of storage's options that can change while it runs.
func storageTuning(cfg *config.Config) storage.Tuning {
	return storage.Tuning{
		CommitDelay:            cfg.CommitDelay,
		DiskBudget:             cfg.DiskBudget,
		RetentionInterval:      cfg.Kafka.RetentionCheckInterval,
		CleanerInterval:        max(cfg.Kafka.CleanerBackoff, 10*time.Millisecond),
		ProducerExpiry:         cfg.Kafka.ProducerIDExpiration,
		ProducerExpiryInterval: cfg.Kafka.ProducerIDExpirationCheckInterval,
	}
}

// followSettings has a reload change [kafka], commit_delay, disk_budget and advertise. Storage keeps the descriptors that it was given at the start.
func (b *Broker) followSettings() error {
	keys := []string{"storage.commit_delay", "storage.disk_budget", "listener.advertise"}
	for _, name := range settings.BrokerNames() {
		if !slices.Contains([]string{"node.id", "broker.id"}, name) {
			keys = append(keys, "kafka."+name)
		}
	}
	b.onReload(func(next *config.Config) (func(), error) {
		kafka := next.Kafka.WithIDOf(b.catalog.Layers().Broker)
		return func() {
			b.retention.Configure(kafka)
			b.handlers.Groups.Configure(kafka)
			b.handlers.Transactions.Configure(kafka)
			b.ports.readvertise(next)
			b.store.Tune(storageTuning(next))
			wanted := cmp.Or(kafka.MaxConnections, b.plan.Connections)
			connections := min(wanted, availableDescriptors()-b.descriptors.files)
			if connections < kafka.MaxConnections {
				b.log.Warn("the limit on open files holds max.connections down", "connections", connections)
			}
			b.conns.SetLimits(connections, kafka.ConnectionMaxIdle)
		}, nil
	}, keys...)
	return nil
}
