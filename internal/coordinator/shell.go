package coordinator

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/base/loglimit"
	"skerry/internal/catalog"
	"skerry/protocol"
	"skerry/storage"
)

// warningInterval keeps a fault that persists, or a client that retries in a loop, from flooding the log.
const warningInterval = 10 * time.Second

// A Shell connects one coordinator to its internal topic, and owns its background work. It is safe for concurrent use.
type Shell struct {
	store    *storage.Store
	topics   *catalog.Catalog
	topic    string
	logger   *slog.Logger
	warnings loglimit.Limiter
	latest   atomic.Uint64 // the highest storage.Seq of any write

	skipped skippedRecords

	mu      sync.Mutex // keeps background work from starting while Close cancels ctx
	ctx     context.Context
	cancel  context.CancelFunc
	timers  []*Periodic
	working sync.WaitGroup
}

// NewShell returns the Shell for one of the catalog's internal topics.
func NewShell(store *storage.Store, topics *catalog.Catalog, topic string, logger *slog.Logger) *Shell {
	s := &Shell{store: store, topics: topics, topic: topic, logger: logger}
	s.warnings.Interval = warningInterval
	s.ctx, s.cancel = context.WithCancel(context.Background())
	return s
}

// Prepare creates the topic on first use. That edits the catalog, so the caller must not hold its coordinator's lock.
func (s *Shell) Prepare(ctx context.Context) error {
	if _, err := s.topics.EnsureInternal(ctx, s.topic); err != nil {
		s.Warn("cannot create "+s.topic, "err", err)
		return kerr.CoordinatorNotAvailable
	}
	return nil
}

// Log returns the topic's only partition, or nil before the topic has been created.
func (s *Shell) Log() *storage.Log { return s.topics.Topic(s.topic).Partition(0) }

// Append adds records to a change as one batch, and applies the change.
func (s *Shell) Append(change *storage.Change, records ...protocol.Record) (storage.Seq, error) {
	change.Append(s.Log(), protocol.NewBatch(s.store.Clock().Now(), records...))
	return s.Apply(change)
}

// Apply hands a change to storage, and returns the commit that will make it durable. Storage may block until it has
// room, so the caller must not hold a mutex that heartbeats or monitoring need. See Lock.
func (s *Shell) Apply(change *storage.Change) (storage.Seq, error) {
	seq, err := s.store.Apply(change)
	s.Observe(seq)
	return seq, err
}

// Observe raises Latest for a write to the topic that did not go through Apply.
func (s *Shell) Observe(seq storage.Seq) {
	for {
		latest := s.latest.Load()
		if uint64(seq) <= latest || s.latest.CompareAndSwap(latest, uint64(seq)) {
			return
		}
	}
}

// Latest returns the commit that makes every write so far durable.
func (s *Shell) Latest() storage.Seq { return storage.Seq(s.latest.Load()) }

// Await returns result once the commit seq is durable, so that no client learns of state that a power cut could undo.
func (s *Shell) Await(ctx context.Context, seq storage.Seq, result error) error {
	if s.store.Wait(ctx, seq) != nil {
		return kerr.CoordinatorNotAvailable
	}
	return result
}

// Unavailable logs why storage refused a change, and returns an error on which clients retry.
func (s *Shell) Unavailable(refusal error) error {
	s.Warn("cannot store a change in "+s.topic, "err", refusal)
	return kerr.CoordinatorNotAvailable
}

// Warn logs a problem that a response has no field for, unless another has just been logged.
func (s *Shell) Warn(message string, args ...any) {
	if s.warnings.Allow() {
		s.logger.Warn(message, args...)
	}
}
