package server

import (
	"skerry/internal/base/clock"
	"skerry/internal/health"
)

// Clock is the broker's.
func (b *Broker) Clock() *clock.Clock { return b.node.Store.Clock() }

// NoteLoss stores a loss in the ledger.
func (b *Broker) NoteLoss() {
	b.term.state.Losses.Add(health.LossKey{
		Kind: health.DeletedUnsent, Subject: "1", Brokers: "centre:9092", Topic: "alarms",
	}, 3)
	b.term.state.Losses.SaveNew()
}

// LoseRetention stores a long retention, as a file would that later lost it.
func (b *Broker) LoseRetention() {
	b.term.state.Retention.Configure(b.cfg.Kafka.WithTopicDefaults(map[string]string{"log.retention.ms": "-1"}))
	b.term.state.Retention.Configure(b.cfg.Kafka)
}

// ListenerAddr is the address of a listener, by its place in the configuration.
func (b *Broker) ListenerAddr(i int) string { return b.ports.kafka[i].socket.Addr().String() }
