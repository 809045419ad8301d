// Package coordinator has what the coordinators of groups, transactions and
// share groups have in common: each keeps its state in a compacted internal
// topic of one partition, and answers only once what it saw there is durable.
package coordinator

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/base/loglimit"
	"skerry/internal/catalog"
	"skerry/protocol"
	"skerry/storage"
)

// warningInterval keeps a fault that persists, or a client that retries in a loop, from flooding the log.
const warningInterval = 10 * time.Second

// A Base ties a coordinator to its topic. It is safe for concurrent use.
type Base struct {
	store    *storage.Store
	topics   *catalog.Catalog
	topic    string
	logger   *slog.Logger
	warnings loglimit.Limiter
}

// New returns the Base for one of the catalog's internal topics.
func New(store *storage.Store, topics *catalog.Catalog, topic string, logger *slog.Logger) *Base {
	return &Base{store: store, topics: topics, topic: topic, logger: logger, warnings: loglimit.Limiter{Interval: warningInterval}}
}

// Prepare creates the topic on first use. The caller must hold no lock that a catalog.DeleteHook takes.
func (b *Base) Prepare(ctx context.Context) error {
	if _, err := b.topics.EnsureInternal(ctx, b.topic); err != nil {
		b.Warn("cannot create "+b.topic, "err", err)
		return kerr.CoordinatorNotAvailable
	}
	return nil
}

// StateLog returns the log that holds all records, or nil before Prepare.
func (b *Base) StateLog() *storage.Log { return b.topics.Topic(b.topic).Partition(0) }

// Replay visits every stored batch, in order.
func (b *Base) Replay(visit func(protocol.Batch) error) error {
	log := b.StateLog()
	if log == nil {
		return nil
	}
	if err := log.Scan(log.Bounds().Start, visit); err != nil {
		return fmt.Errorf("read %s: %w", b.topic, err)
	}
	return nil
}

// ApplyRecords calls apply for each record of a batch. One that it cannot read is
// left out, so that it does not keep an unattended broker from starting.
func (b *Base) ApplyRecords(batch protocol.Batch, apply func(key, value []byte) error) error {
	return batch.Records(func(r protocol.Record) bool {
		if err := apply(r.Key, r.Value); err != nil {
			b.Warn("skipped a record in "+b.topic, "offset", r.Offset, "err", err)
		}
		return true
	})
}

// Await returns a verdict once the commit that it rests on is durable.
func (b *Base) Await(ctx context.Context, seq storage.Seq, verdict error) error {
	if b.store.Wait(ctx, seq) != nil {
		return kerr.CoordinatorNotAvailable
	}
	return verdict
}

// Unavailable logs storage's refusal of a change, and returns an error on which clients retry.
func (b *Base) Unavailable(refusal error) error {
	b.Warn("cannot store a change in "+b.topic, "err", refusal)
	return kerr.CoordinatorNotAvailable
}

// Warn logs a problem for which the protocol has no room, unless another has just been logged.
func (b *Base) Warn(message string, args ...any) {
	if b.warnings.Allow() {
		b.logger.Warn(message, args...)
	}
}
